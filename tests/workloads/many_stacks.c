// Makes a system call at the end of each of very many walks down a tree of calls. As in a real
// program, a few ways are hot and most are rare. Two threads share the work.
//
// Usage: many_stacks CALLS
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DEPTH = 24, STEPS = 64 };

typedef void step(unsigned long long dice, unsigned way, int depth);
static step *const steps[STEPS];
static volatile int sink;

// Once in 32 times a step leaves the usual way, by one of three others.
#define STEP(name) \
    __attribute__((noipa)) static void name(unsigned long long dice, unsigned way, int depth) \
    { \
        dice = dice * 6364136223846793005ULL + 1442695040888963407ULL; \
        way = way * 5 + 1 + (dice >> 59 ? 0 : 1 + (dice >> 40) % 3); \
        if (depth < DEPTH) \
            steps[way % STEPS](dice, way, depth + 1); \
        else \
            syscall(SYS_getppid); \
        sink; \
    }
#define EIGHT(f, x) f(x##0) f(x##1) f(x##2) f(x##3) f(x##4) f(x##5) f(x##6) f(x##7)
#define ALL(f) \
    EIGHT(f, step_a) EIGHT(f, step_b) EIGHT(f, step_c) EIGHT(f, step_d) \
    EIGHT(f, step_e) EIGHT(f, step_f) EIGHT(f, step_g) EIGHT(f, step_h)
#define LISTED(name) name,

ALL(STEP)
static step *const steps[STEPS] = {ALL(LISTED)};
static unsigned long long calls;

static void *work(void *half)
{
    for (unsigned long long i = (size_t)half; i < calls; i += 2)
        steps[0](i * 0x9e3779b97f4a7c15ULL, 0, 0);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t other;
    calls = strtoull(argv[1], NULL, 10);
    pthread_create(&other, NULL, work, (void *)1);
    work(NULL);
    pthread_join(other, NULL);
}

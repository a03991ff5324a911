// What perf's shell tests run as `perf test -w NAME [SECONDS [THREADS]]`. Debian's perf is stripped,
// so the tests that look for a workload's functions would skip. These have the names, the source
// lines and the system calls that the tests look for.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static volatile sig_atomic_t is_over;
static volatile unsigned long turns;

static void ring(int signal)
{
    is_over = 1;
}

#define SPINNER(name)                      \
    static __attribute__((noipa)) void name(void) \
    {                                      \
        while (!is_over)                   \
            turns++;                       \
    }
SPINNER(noploop)
SPINNER(test_loop)

// It is brief, because a test starts two processes for each of its samples.
static __attribute__((noipa)) void brstack(void)
{
    while (turns < 5000000)
        turns++;
}

static void *thfunc(void *unused)
{
    test_loop();
    return NULL;
}

static void *map_and_unmap(void *unused)
{
    while (!is_over)
        munmap(mmap(NULL, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
               1 << 20);
    return NULL;
}

static void inlineloop(void);

int main(int argc, char **argv)
{
    const char *name = argv[1];
    long microseconds = (long)(1e6 * (argc > 2 ? atof(argv[2]) : 1));
    signal(SIGALRM, ring);
    setitimer(ITIMER_REAL,
              &(struct itimerval){.it_value = {microseconds / 1000000, microseconds % 1000000}},
              NULL);
    if (strcmp(name, "noploop") == 0) {
        prctl(PR_SET_NAME, "perf-noploop");
        noploop();
    } else if (strcmp(name, "thloop") == 0) {
        for (int more = argc > 3 ? atoi(argv[3]) - 1 : 1; more > 0; more--)
            pthread_create(&(pthread_t){0}, NULL, thfunc, NULL);
        test_loop();
    } else if (strcmp(name, "brstack") == 0) {
        brstack();
    } else if (strcmp(name, "inlineloop") == 0) {
        inlineloop();
    } else if (strcmp(name, "mmap") == 0) { // in place of `perf bench mem mmap`
        pthread_create(&(pthread_t){0}, NULL, map_and_unmap, NULL);
        map_and_unmap(NULL);
    } else if (strcmp(name, "landlock") == 0) {
        syscall(SYS_landlock_add_rule, 11, 1, &(long[2]){0}, 45);
    } else {
        return 1;
    }
    return 0;
}

#line 20 "inlineloop.c"
static inline __attribute__((always_inline)) void inlined_loop(void)
{
    while (!is_over)
        turns++;
}

#line 30
static __attribute__((noipa)) void inlineloop(void)
{
    inlined_loop();
}

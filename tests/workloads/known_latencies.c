// Functions that take known times.
//
//     known_latencies naps | recursion | jumps | threads | calls COUNT
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEPT __attribute__((noipa))

static jmp_buf escape;
static volatile long sink;

KEPT int nap(int milliseconds)
{
    nanosleep(&(struct timespec){0, milliseconds * 1000000L}, NULL);
    return -milliseconds;
}

KEPT void rare_caller(void)
{
    sink = nap(200);
}

// 80 of 1 ms, 18 of 10 ms and 2 of 200 ms.
KEPT void naps(void)
{
    for (int i = 0; i < 98; i++)
        sink = nap(i < 80 ? 1 : 10);
    rare_caller();
    rare_caller();
}

// Each level takes a millisecond longer than the one that it calls.
KEPT void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    sink = nap(1);
}

// The inner call never returns, and starts 50 ms after the outer one.
KEPT void leap(int depth)
{
    if (depth == 0)
        longjmp(escape, 1);
    if (!setjmp(escape)) {
        sink = nap(50);
        leap(0);
    }
    sink++;
}

KEPT void quick(long number)
{
    sink = number;
}

static void *napper(void *milliseconds)
{
    for (int i = 0; i < 5; i++)
        sink = nap((int)(long)milliseconds);
    return NULL;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "naps";
    if (strcmp(mode, "naps") == 0)
        naps();
    if (strcmp(mode, "recursion") == 0)
        descend(70);
    if (strcmp(mode, "jumps") == 0)
        leap(1);
    if (strcmp(mode, "threads") == 0) {
        pthread_t threads[3];
        for (long i = 0; i < 3; i++)
            pthread_create(&threads[i], NULL, napper, (void *)(3 + 10 * i));
        for (int i = 0; i < 3; i++)
            pthread_join(threads[i], NULL);
    }
    for (long i = argc > 2 ? atol(argv[2]) : 0; i > 0; i--)
        quick(i);
    return 0;
}

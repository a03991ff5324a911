// A process of many sleeping threads. It prints a line once they are there. After SIGUSR1 it spins
// in busy() for a while, runs its arguments as a child, prints another line and sleeps.
//
// Usage: crowd THREADS [COMMAND...]
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t gathered;

__attribute__((noinline)) void *dozes(void *unused)
{
    pthread_barrier_wait(&gathered);
    for (;;)
        pause();
}

__attribute__((noinline)) void busy(void)
{
    struct timespec began, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
    do {
        for (volatile int i = 0; i < 100000; i++)
            continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - began.tv_sec) * 1e9 + (now.tv_nsec - began.tv_nsec) < 1e8);
}

int main(int argc, char **argv)
{
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    int threads = atoi(argv[1]), number;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_barrier_init(&gathered, NULL, threads + 1);
    for (pthread_t thread; threads--;)
        if (pthread_create(&thread, &small, dozes, NULL) != 0)
            return 1;
    pthread_barrier_wait(&gathered);
    dprintf(1, "ready\n");
    sigwait(&go, &number);
    busy();
    if (argc > 2 && fork() == 0)
        _exit(execvp(argv[2], argv + 2));
    wait(NULL);
    dprintf(1, "done\n");
    pause();
}

// Burns CPU time in main → a → b → c, reached in one of the ways that trouble unwinders.
//
// Usage: spin HOW MILLISECONDS [ARGUMENT]...
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile unsigned long sink;
static long budget; // microseconds
static int depth, frame;

static long used(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

KEEP void c(void)
{
    for (long end = used() + budget; used() < end;)
        for (int i = 0; i < 100000; i++)
            sink++;
}

KEEP void b(void)
{
    volatile char held[6000];
    held[0] = held[sizeof held / 2] = held[sizeof held - 1] = 1;
    c();
    sink += held[0];
}

KEEP void a(void)
{
    volatile char held[6000];
    held[0] = held[sizeof held / 2] = held[sizeof held - 1] = 1;
    b();
    sink += held[0];
}

KEEP void recurse(int left)
{
    volatile char *held = alloca(frame);
    held[0] = 1;
    if (left > 1)
        recurse(left - 1);
    else
        a();
    sink += held[0];
}

KEEP int compare(const void *left, const void *right)
{
    a();
    return *(const int *)left - *(const int *)right;
}

KEEP void reads_clock(void)
{
    struct timespec time;
    for (long end = used() + budget; used() < end;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &time);
}

KEEP void handler(int number)
{
    a();
    sink++;
}

KEEP void interrupted(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
    raise(SIGUSR1);
    sink++;
}

KEEP void *in_thread(void *unused)
{
    recurse(depth);
    return (void *)sink;
}

KEEP void coroutine(void)
{
    a();
    sink++;
}

KEEP void switches_stacks(void)
{
    static ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    there.uc_link = &here;
    makecontext(&there, coroutine, 0);
    swapcontext(&here, &there);
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    budget = 1000 * atol(argv[2]);
    depth = argc > 3 ? atoi(argv[3]) : 1;
    frame = argc > 4 ? atoi(argv[4]) : 16;
    pthread_t threads[2];
    if (!strcmp(how, "plain"))
        a();
    if (!strcmp(how, "recursion"))
        recurse(depth);
    if (!strcmp(how, "qsort"))
        qsort((int[]){2, 1}, 2, sizeof(int), compare);
    if (!strcmp(how, "vdso"))
        reads_clock();
    if (!strcmp(how, "signal"))
        interrupted();
    if (!strcmp(how, "coroutine"))
        switches_stacks();
    if (!strcmp(how, "fork") && (fork() ? wait(NULL) < 0 : 1))
        recurse(depth);
    for (int i = 0; i < 2 && !strcmp(how, "threads"); i++)
        pthread_create(&threads[i], NULL, in_thread, NULL);
    for (int i = 0; i < 2 && !strcmp(how, "threads"); i++)
        pthread_join(threads[i], NULL);
    return sink == 1;
}

// Work whose effect on the scheduler, the allocators and locks is known. Modes run in turn:
//
//     spinners MS    two threads on one CPU each use that much of it
//     naps COUNT     a thread sleeps 20 ms that many times
//     pipes COUNT    makes that many pipes, and closes every other one
//     mutex MS       a thread waits that long for a mutex
//     volleys COUNT  two threads on one CPU pass a byte to and fro
//     churn COUNT    makes and closes pipes
//     seeks COUNT    four threads seek in one file, and so contend for the mutex on its position
//     faults COUNT   four threads map, touch and unmap memory, and so contend for mmap_lock
//
// Each mode names its threads. `mutex` prints the mutex's address and the wait that it measured.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static long amount;
static pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t start;
static int court[2][2], shared_file;

static double now_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void become(const char *name, int pinned)
{
    prctl(PR_SET_NAME, name);
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&one);
    for (int cpu = 0; !CPU_COUNT(&one); cpu++)
        if (CPU_ISSET(cpu, &allowed))
            CPU_SET(cpu, &one);
    if (pinned)
        sched_setaffinity(0, sizeof one, &one);
    pthread_barrier_wait(&start);
}

static void *spinners(void *index)
{
    become(index ? "spinner-b" : "spinner-a", 1);
    while (now_ms(CLOCK_THREAD_CPUTIME_ID) < (double)amount)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    return NULL;
}

static void *naps(void *index)
{
    become("napper", 0);
    for (long i = 0; i < amount; i++)
        usleep(20000);
    return NULL;
}

static void *pipes(void *index)
{
    become("piper", 0);
    for (int i = 0, ends[2]; i < amount; i++)
        if (pipe(ends) == 0 && i % 2 == 0)
            close(ends[0]), close(ends[1]);
    return NULL;
}

static void *churn(void *index)
{
    become("churner", 0);
    for (int i = 0, ends[2]; i < amount; i++)
        if (pipe(ends) == 0)
            close(ends[0]), close(ends[1]);
    return NULL;
}

__attribute__((noinline)) static void take_the_mutex(void)
{
    double before = now_ms(CLOCK_MONOTONIC);
    pthread_mutex_lock(&the_mutex);
    printf("mutex %p %.3f\n", (void *)&the_mutex, now_ms(CLOCK_MONOTONIC) - before);
}

static void *mutex(void *index)
{
    if (index)
        pthread_mutex_lock(&the_mutex);
    become(index ? "holder" : "waiter", 0);
    if (index)
        usleep(amount * 1000);
    else
        take_the_mutex();
    pthread_mutex_unlock(&the_mutex);
    return NULL;
}

static void *volleys(void *index)
{
    become(index ? "pong" : "ping", 1);
    char ball = 0;
    int side = index != NULL;
    for (long i = 0; i < amount; i++)
        if ((side && read(court[1][0], &ball, 1) != 1) || write(court[!side][1], &ball, 1) != 1 ||
            (!side && read(court[0][0], &ball, 1) != 1))
            abort();
    return NULL;
}

static void *faults(void *index)
{
    become("faulter", 0);
    for (long i = 0; i < amount; i++) {
        char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *page = 1;
        munmap(page, 4096);
    }
    return NULL;
}

static void *seeks(void *index)
{
    become("seeker", 0);
    for (long i = 0; i < amount; i++)
        lseek(shared_file, i, SEEK_SET);
    return NULL;
}

static const struct mode {
    const char *name;
    void *(*run)(void *index);
    long threads;
} modes[] = {
    {"spinners", spinners, 2}, {"naps", naps, 1},       {"pipes", pipes, 1},
    {"mutex", mutex, 2},       {"volleys", volleys, 2}, {"churn", churn, 1},
    {"faults", faults, 4},     {"seeks", seeks, 4},     {0},
};

int main(int argc, char **argv)
{
    if (pipe(court[0]) || pipe(court[1]) || (shared_file = open(argv[0], O_RDONLY)) < 0)
        return 1;
    for (int word = 1; word + 1 < argc; word += 2) {
        const struct mode *mode = modes;
        while (mode->name && strcmp(mode->name, argv[word]) != 0)
            mode++;
        if (!mode->name)
            return 2;
        amount = atol(argv[word + 1]);
        pthread_t threads[4];
        pthread_barrier_init(&start, NULL, mode->threads);
        for (long i = 0; i < mode->threads; i++)
            pthread_create(&threads[i], NULL, mode->run, i ? &threads[i] : NULL);
        for (long i = 0; i < mode->threads; i++)
            pthread_join(threads[i], NULL);
        pthread_barrier_destroy(&start);
    }
    return 0;
}

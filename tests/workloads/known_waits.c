// A thread called "waiter" that spins, sleeps, and waits for a mutex and for a pipe: 25%, 35%, 25%
// and 15% of its time on an idle machine. It prints the nanoseconds that each really took, and what
// the kernel says it spent on a CPU and waiting for one.
//
// Usage: known_waits ROUNDS [MILLISECONDS_A_ROUND]
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t held, wanted, passed;
static int ends[2], rounds;
static long percent; // of a round, in microseconds
static long long death;
static volatile unsigned long sink;

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

KEEP void spins(void)
{
    for (long long end = now() + 25 * percent * 1000; now() < end;)
        for (int i = 0; i < 10000; i++)
            sink++;
}

KEEP void sleeps(void)
{
    usleep(35 * percent);
    sink++;
}

KEEP void waits_for_mutex(void)
{
    sem_wait(&held);
    sem_post(&wanted);
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    sem_post(&passed);
    sink++;
}

KEEP void waits_for_pipe(void)
{
    char byte;
    sink += read(ends[0], &byte, 1);
}

static void *waiter(void *spent)
{
    pthread_setname_np(pthread_self(), "waiter");
    void (*const phases[])(void) = {spins, sleeps, waits_for_mutex, waits_for_pipe};
    for (int i = 0; i < 4 * rounds; i++) {
        long long start = now();
        phases[i % 4]();
        ((long long *)spent)[i % 4] += now() - start;
    }
    printf("tid %d\n", gettid());
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    long long running, queued;
    if (file && fscanf(file, "%lld %lld", &running, &queued) == 2)
        printf("running %lld\nqueued %lld\n", running, queued);
    death = now();
    return NULL;
}

int main(int argc, char **argv)
{
    rounds = atoi(argv[1]);
    percent = 10 * (argc > 2 ? atoi(argv[2]) : 100);
    long long spent[4] = {0};
    if (pipe(ends) || sem_init(&held, 0, 0) || sem_init(&wanted, 0, 0) || sem_init(&passed, 0, 0))
        return 1;
    pthread_t thread;
    long long birth = now();
    pthread_create(&thread, NULL, waiter, spent);
    for (int i = 0; i < rounds; i++) {
        pthread_mutex_lock(&mutex);
        sem_post(&held);
        sem_wait(&wanted);
        usleep(25 * percent);
        pthread_mutex_unlock(&mutex);
        usleep(15 * percent);
        sink += write(ends[1], "", 1);
        sem_wait(&passed); // or a late waiter would find the mutex taken again, for ever
    }
    pthread_join(thread, NULL);
    printf("lifetime %lld\nspins %lld\nsleeps %lld\nwaits_for_mutex %lld\nwaits_for_pipe %lld\n",
           death - birth, spent[0], spent[1], spent[2], spent[3]);
    return 0;
}

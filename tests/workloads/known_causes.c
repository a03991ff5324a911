// Calls and locks that are slow for known reasons. It prints its own measurements, in nanoseconds.
//
//     known_causes calls | queue | timeout
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define MS 1000000L

static volatile long sink;
static int questions[2], answers[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static long now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

KEPT void doze(long length)
{
    nanosleep(&(struct timespec){0, length}, NULL);
    sink++;
}

KEPT void crunch(long length)
{
    for (long end = now(CLOCK_THREAD_CPUTIME_ID) + length; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 20000; i++)
            sink++;
}

// ---- calls

KEPT void *answer(void *unused)
{
    char byte;
    pthread_setname_np(pthread_self(), "answerer");
    sink = read(questions[0], &byte, 1);
    doze(150 * MS);
    sink = write(answers[1], &byte, 1);
    return NULL;
}

KEPT void ask(void)
{
    char byte = 0;
    sink = write(questions[1], &byte, 1);
    sink = read(answers[0], &byte, 1);
}

KEPT int handle(const char *kind)
{
    if (strcmp(kind, "doze") == 0)
        doze(200 * MS);
    else if (strcmp(kind, "ask") == 0)
        ask();
    else
        crunch(strcmp(kind, "crunch") == 0 ? 120 * MS : MS / 4);
    return (int)strlen(kind);
}

static void *rival(void *unused)
{
    crunch(120 * MS);
    return NULL;
}

// How long this thread has waited for a CPU, or -1.
static long run_delay(void)
{
    long delay = -1;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (file && fscanf(file, "%*d %ld", &delay) != 1)
        delay = -1;
    if (file)
        fclose(file);
    return delay;
}

KEPT void calls(void)
{
    pthread_t thread;
    sink = pipe(questions) + pipe(answers);
    for (int i = 0; i < 40; i++)
        sink = handle("quick");
    sink = handle("doze");
    pthread_create(&thread, NULL, answer, NULL);
    sink = handle("ask");
    pthread_join(thread, NULL);

    cpu_set_t one; // which the last call has to share
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_create(&thread, NULL, rival, NULL);
    long before = run_delay();
    sink = handle("crunch");
    printf("run_delay %ld\n", before < 0 ? -1 : run_delay() - before);
    pthread_join(thread, NULL);
}

// ---- queue: two threads wait for `sleeper`, and then one of them for `worker`

static int waits_for_mutex(pid_t tid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", tid);
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    unsigned long first_argument = 0;
    sink = fscanf(file, "%*d %lx", &first_argument);
    fclose(file);
    return first_argument == (unsigned long)&mutex;
}

KEPT void *worker(void *tid)
{
    *(volatile pid_t *)tid = gettid();
    long start = now(CLOCK_MONOTONIC);
    pthread_mutex_lock(&mutex);
    printf("waited %ld\n", now(CLOCK_MONOTONIC) - start);
    crunch(60 * MS);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

KEPT void sleeper(void)
{
    pthread_t threads[2];
    volatile pid_t tids[2] = {0};
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < 2; i++) {
        pthread_create(&threads[i], NULL, worker, (void *)&tids[i]);
        while (!waits_for_mutex(tids[i]))
            doze(MS);
    }
    doze(150 * MS);
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

// ---- timeout: nobody releases it

KEPT void give_up(void)
{
    pthread_mutex_lock(&mutex);
    long end = now(CLOCK_REALTIME) + 300 * MS;
    sink =
        pthread_mutex_timedlock(&mutex, &(struct timespec){end / (1000 * MS), end % (1000 * MS)});
}

int main(int argc, char **argv)
{
    printf("mutex %p\n", (void *)&mutex);
    if (strcmp(argv[1], "calls") == 0)
        calls();
    else if (strcmp(argv[1], "queue") == 0)
        sleeper();
    else
        give_up();
    return 0;
}

// Programs whose critical paths are known: handoffs SHAPE LONG SHORT, in milliseconds of CPU time.
//
// In each, long_work() decides when the program ends, and short_work() runs beside it in vain.
// It prints its elapsed time in nanoseconds.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline, noclone))
enum {
    ROUNDS = 10
};

static long long_time, short_time;
static volatile long sink;

static long now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(long length)
{
    for (long end = now(CLOCK_THREAD_CPUTIME_ID) + length; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 20000; i++)
            sink++;
}

static NAMED void long_work(int parts)
{
    spin(long_time / parts);
}

static NAMED void short_work(int parts)
{
    spin(short_time / parts);
}

static pthread_t start(void *(*function)(void *), const char *name)
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_setname_np(thread, name);
    return thread;
}

static char get(int fd)
{
    char byte;
    return read(fd, &byte, 1) == 1 ? byte : 0;
}

static NAMED void put(int fd)
{
    if (write(fd, "x", 1) != 1)
        exit(1);
}

// ---- Two children, of which the quick one is waited for first

static void children(void)
{
    pid_t pids[2];
    for (int i = 0; i < 2; i++)
        if (!(pids[i] = fork())) {
            (i ? long_work : short_work)(1);
            _exit(0);
        }
    for (int i = 0; i < 2; i++)
        waitpid(pids[i], NULL, 0);
}

// ---- A pipeline whose first stage is the slow one

// The scheduler often leaves both stages on one CPU, where the quick one does delay the other.
static void take_own_cpu(int is_first)
{
    cpu_set_t allowed, own;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed)) {
            CPU_ZERO(&own);
            CPU_SET(cpu, &own);
            if (is_first)
                break;
        }
    sched_setaffinity(0, sizeof own, &own);
}

static void pipeline(void)
{
    int ends[2];
    if (pipe(ends))
        exit(1);
    pid_t child = fork();
    take_own_cpu(child == 0);
    if (child == 0) {
        for (int i = 0; i < ROUNDS; i++) {
            long_work(ROUNDS);
            put(ends[1]);
        }
        _exit(0);
    }
    close(ends[1]);
    while (get(ends[0]))
        short_work(ROUNDS);
    wait(NULL);
}

// ---- A pool of two threads that get unequal tasks

static sem_t given[2], done;

static NAMED void finish_task(void)
{
    sem_post(&done);
    sink++;
}

static void *slow_worker(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        sem_wait(&given[0]);
        long_work(ROUNDS);
        finish_task();
    }
    return unused;
}

static void *quick_worker(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        sem_wait(&given[1]);
        short_work(ROUNDS);
        finish_task();
    }
    return unused;
}

static void pool(void)
{
    pthread_t threads[] = {start(slow_worker, "slow"), start(quick_worker, "quick")};
    for (int i = 0; i < ROUNDS; i++) {
        for (int each = 0; each < 2; each++)
            sem_post(&given[each]);
        for (int each = 0; each < 2; each++)
            sem_wait(&done);
    }
    for (int each = 0; each < 2; each++)
        pthread_join(threads[each], NULL);
}

// ---- A server on loopback, which tidies up after each answer

static void loopback(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &size))
        exit(1);
    if (!fork()) {
        pthread_setname_np(pthread_self(), "server");
        close(client);
        for (int peer = accept(listener, NULL, NULL); get(peer);) {
            long_work(ROUNDS);
            put(peer);
            short_work(ROUNDS);
        }
        _exit(0);
    }
    if (connect(client, (void *)&address, size))
        exit(1);
    for (int i = 0; i < ROUNDS; i++) {
        put(client);
        get(client);
        usleep(2 * short_time / ROUNDS / 1000);
    }
    close(client);
    wait(NULL);
}

// ---- A thread that is always busy, and holds a lock that the main one needs at its very end

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile int is_wanted;

static void *bystander(void *unused)
{
    pthread_mutex_lock(&mutex);
    sem_post(&done);
    while (!is_wanted)
        short_work(ROUNDS);
    short_work(ROUNDS);
    pthread_mutex_unlock(&mutex);
    for (;;)
        pause();
    return unused;
}

static void lock(void)
{
    start(bystander, "bystander");
    sem_wait(&done);
    long_work(1);
    is_wanted = 1;
    pthread_mutex_lock(&mutex);
}

// ---- Others, which take a count or a length of time

static void naps(void)
{
    usleep(long_time / 1000);
}

static void disk(void)
{
    int fd = open("handoffs.tmp", O_WRONLY | O_CREAT, 0600);
    for (long i = 0; i < long_time / 1000000; i++) {
        put(fd);
        fdatasync(fd);
    }
}

static void outside(void)
{
    while (get(STDIN_FILENO))
        continue;
}

static NAMED void serve_ball(int fd)
{
    put(fd);
    sink++;
}

static void rally(void)
{
    int there[2], back[2];
    if (pipe(there) || pipe(back))
        exit(1);
    if (!fork()) {
        close(there[1]);
        while (get(there[0]))
            serve_ball(back[1]);
        _exit(0);
    }
    for (long i = 0; i < long_time / 1000000; i++) {
        serve_ball(there[1]);
        get(back[0]);
    }
    close(there[1]);
    wait(NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {{"children", children}, {"pipeline", pipeline}, {"pool", pool},
                  {"loopback", loopback}, {"lock", lock},         {"naps", naps},
                  {"disk", disk},         {"outside", outside},   {"rally", rally}};
    long began = now(CLOCK_MONOTONIC);
    long_time = argc > 2 ? atol(argv[2]) * 1000000 : 0;
    short_time = argc > 3 ? atol(argv[3]) * 1000000 : 0;
    sem_init(&done, 0, 0);
    for (int i = 0; i < 2; i++)
        sem_init(&given[i], 0, 0);
    for (size_t i = 0; argc > 1 && i < sizeof shapes / sizeof *shapes; i++)
        if (strcmp(argv[1], shapes[i].name) == 0) {
            shapes[i].run();
            printf("%ld\n", now(CLOCK_MONOTONIC) - began);
            return 0;
        }
    return 2;
}

// Programs that are slow for one known reason each, or for none: planted NAME MILLISECONDS.
//
// Each prints, as JSON on standard error, its elapsed time and how much of that its cause took, by
// its own clocks. Work is measured in CPU time and waits less the time in the run queue, so both
// hold on a busy machine, where the rest of the elapsed time is spent waiting for a CPU.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION static __attribute__((noipa))
#define MS 1000000L

static long length;          // that the cause should take
static atomic_long *planted; // that it took; shared with children

static long read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static long cpu_time(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static long queued_time(void)
{
    char text[100] = "";
    int fd = open("/proc/thread-self/schedstat", O_RDONLY);
    if (read(fd, text, sizeof text - 1) <= 0)
        abort();
    close(fd);
    return atol(strchr(text, ' '));
}

// A clock that stands still while this thread waits for a CPU.
static long own_time(void)
{
    for (;;) {
        long queued = queued_time(), now = read_clock(CLOCK_MONOTONIC);
        if (queued == queued_time())
            return now - queued;
    }
}

// A macro, so that the time is its caller's own. It gives the CPU time that it took.
#define WORK(time)                                       \
    ({                                                   \
        long began = cpu_time(), spent;                  \
        while ((spent = cpu_time() - began) < (time))    \
            for (volatile int i = 0; i < 100000; i++) {} \
        spent;                                           \
    })

static void in_threads(int count, void *(*function)(void *))
{
    pthread_t threads[count];
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, function, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

// ---- Work that is spread evenly

#define STEPS(X) X(a) X(b) X(c) X(d) X(e) X(f) X(g) X(h) X(i) X(j) X(k) X(l) X(m) X(n) X(o) X(p) X(q) X(r) X(s) X(t)
#define DEFINE_STEP(name) FUNCTION void step_##name(long time) { WORK(time); }
#define CALL_STEP(name) step_##name(time / 20);
STEPS(DEFINE_STEP)

FUNCTION void spread(long time)
{
    STEPS(CALL_STEP)
}

FUNCTION void *spread_worker(void *unused)
{
    spread(length);
    return NULL;
}

FUNCTION void even(void)
{
    spread(length);
}

FUNCTION void even_in_a_thread(void)
{
    in_threads(1, spread_worker);
}

FUNCTION void a_little_of_everything(void)
{
    int fd = open("/dev/null", O_WRONLY);
    spread(length);
    usleep(length / 25 / 1000);
    for (long began = cpu_time(); cpu_time() - began < length / 25;)
        if (write(fd, "x", 1) != 1)
            abort();
}

// ---- Computing

FUNCTION void checksum(void)
{
    *planted += WORK(length); // the hot line
}

FUNCTION void hot_loop(void)
{
    spread(length / 3);
    checksum();
}

FUNCTION void *map_part(void *unused)
{
    spread(length / 4);
    return NULL;
}

FUNCTION void merge_parts(void)
{
    *planted += WORK(length);
}

FUNCTION void serial_phase(void)
{
    in_threads(2, map_part);
    merge_parts();
}

FUNCTION void *crunch(void *unused)
{
    WORK(length / 15);
    return NULL;
}

// On one CPU, the thread that ends last has waited for all the work of the others.
FUNCTION void too_many_threads(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    in_threads(16, crunch);
    *planted = read_clock(CLOCK_PROCESS_CPUTIME_ID) * 15 / 16;
}

// ---- Waiting for each other

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t is_held;
static atomic_long wanted_at;

// On a busy machine, the sleep may be partly over before the lock is wanted.
FUNCTION void *refresh_cache(void *unused)
{
    pthread_mutex_lock(&mutex);
    wanted_at = LONG_MAX;
    pthread_barrier_wait(&is_held);
    long began = read_clock(CLOCK_MONOTONIC), ends = began + length / 5;
    usleep(length / 5 / 1000);
    *planted += ends - MIN(MAX(began, wanted_at), ends);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

FUNCTION void handle_request(void)
{
    wanted_at = read_clock(CLOCK_MONOTONIC);
    pthread_mutex_lock(&mutex);
    spread(length / 20);
    pthread_mutex_unlock(&mutex);
}

FUNCTION void lock_over_sleep(void)
{
    pthread_barrier_init(&is_held, NULL, 2);
    for (int round = 0; round < 5; round++) {
        pthread_t holder;
        pthread_create(&holder, NULL, refresh_cache, NULL);
        pthread_barrier_wait(&is_held);
        handle_request();
        pthread_join(holder, NULL);
    }
}

static char block[65536];

FUNCTION void produce(int in, int out)
{
    for (int i = 0; i < 40; i++)
        if (write(out, block, sizeof block) < 0)
            abort();
}

FUNCTION void transform(int in, int out)
{
    for (ssize_t size; (size = read(in, block, sizeof block)) > 0;) {
        *planted += WORK(length / 40 * size / sizeof block);
        if (write(out, block, 1) < 0)
            abort();
    }
}

FUNCTION void consume(int in, int out)
{
    while (read(in, block, sizeof block) > 0) {}
}

FUNCTION void slow_stage(void)
{
    void (*stages[])(int, int) = {produce, transform, consume};
    const char *names[] = {"producer", "transformer", "consumer"};
    for (int stage = 0, in = -1, ends[2]; stage < 3 && !pipe(ends); stage++, in = ends[0]) {
        fcntl(ends[1], F_SETPIPE_SZ, 16 * sizeof block); // so a late producer delays nobody
        if (!fork()) {
            pthread_setname_np(pthread_self(), names[stage]);
            stages[stage](in, ends[1]);
            _exit(0);
        }
        close(ends[1]);
    }
    while (wait(NULL) > 0) {}
}

FUNCTION void answer_query(int connection)
{
    *planted += WORK(length / 10);
    if (write(connection, "a", 1) < 0)
        abort();
}

FUNCTION void ask_server(int connection)
{
    if (write(connection, "q", 1) < 0 || read(connection, block, 1) < 0)
        abort();
}

FUNCTION void slow_server(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &size))
        abort();
    if (!fork()) {
        pthread_setname_np(pthread_self(), "server");
        for (int connection = accept(listener, NULL, NULL); read(connection, block, 1) > 0;)
            answer_query(connection);
        _exit(0);
    }
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(connection, (void *)&address, size))
        abort();
    for (int i = 0; i < 10; i++) {
        ask_server(connection);
        spread(length / 40);
    }
    close(connection);
    wait(NULL);
}

static atomic_int is_ready;

FUNCTION void *prepare(void *unused)
{
    is_ready = 1;
    return NULL;
}

FUNCTION void poll_until_ready(void)
{
    long began = own_time();
    do
        usleep(length / 10 / 1000);
    while (!is_ready);
    *planted += own_time() - began;
}

FUNCTION void polling_sleep(void)
{
    for (int round = 0; round < 10; round++) {
        pthread_t helper;
        is_ready = 0;
        pthread_create(&helper, NULL, prepare, NULL);
        poll_until_ready();
        pthread_join(helper, NULL);
        spread(length / 40);
    }
}

// ---- The allocator and the kernel

FUNCTION void build_list(void)
{
    void *volatile nodes[100];
    for (int i = 0; i < 100; i++)
        nodes[i] = malloc(1100 + i);
    for (int i = 0; i < 100; i++)
        free(nodes[i]);
}

FUNCTION void allocation_churn(void)
{
    spread(length / 4);
    long began = cpu_time();
    while ((*planted = cpu_time() - began) < length)
        for (int i = 0; i < 100; i++)
            build_list();
}

FUNCTION void write_bytes(int fd)
{
    for (int i = 0; i < 1000; i++)
        if (write(fd, "x", 1) != 1)
            abort();
}

FUNCTION void one_byte_writes(void)
{
    int fd = memfd_create("bytes", 0);
    spread(length / 4);
    long began = cpu_time();
    while ((*planted = cpu_time() - began) < length)
        write_bytes(fd);
}

FUNCTION void save_record(int fd)
{
    if (write(fd, block, 100) < 0 || fsync(fd))
        abort();
}

// The current directory must be on a disk.
FUNCTION void sync_each_record(void)
{
    int fd = open("journal", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    spread(length / 4);
    long began = own_time();
    while ((*planted = own_time() - began) < length)
        for (int i = 0; i < 10; i++)
            save_record(fd);
    unlink("journal");
}

FUNCTION void use_fresh_buffer(void)
{
    size_t size = 1 << 20;
    volatile char *buffer =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t at = 0; at < size; at += 4096)
        buffer[at] = 1;
    munmap((void *)buffer, size);
}

FUNCTION void fault_churn(void)
{
    spread(length / 4);
    long began = cpu_time();
    while ((*planted = cpu_time() - began) < length)
        use_fresh_buffer();
}

FUNCTION void process_item(void)
{
    pid_t child = fork();
    if (!child)
        _exit(0);
    siginfo_t end;
    waitid(P_PID, child, &end, WEXITED);
}

static long children_time(void)
{
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 * MS +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

// Parent and child overlap, so their CPU times say too much. This gives the whole loop's time,
// queueing included.
FUNCTION void fork_each_item(void)
{
    spread(length / 4);
    long began = read_clock(CLOCK_MONOTONIC), used = cpu_time();
    while (cpu_time() - used + children_time() < length)
        process_item();
    *planted = read_clock(CLOCK_MONOTONIC) - began;
}

// Run it under a quota. Only the cgroup can tell how long that held it back.
FUNCTION void under_quota(void)
{
    spread(length / 4);
}

int main(int count, char **words)
{
#define PROGRAM(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } programs[] = {
        PROGRAM(even),          PROGRAM(even_in_a_thread), PROGRAM(a_little_of_everything),
        PROGRAM(hot_loop),      PROGRAM(serial_phase),     PROGRAM(too_many_threads),
        PROGRAM(slow_stage),    PROGRAM(slow_server),      PROGRAM(lock_over_sleep),
        PROGRAM(polling_sleep), PROGRAM(one_byte_writes),  PROGRAM(sync_each_record),
        PROGRAM(fault_churn),   PROGRAM(fork_each_item),   PROGRAM(under_quota),
        PROGRAM(allocation_churn),
    };
    planted = mmap(NULL, sizeof *planted, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; count == 3 && i < sizeof programs / sizeof *programs; i++) {
        if (strcmp(words[1], programs[i].name))
            continue;
        length = atol(words[2]) * MS;
        long began = read_clock(CLOCK_MONOTONIC);
        programs[i].run();
        fprintf(stderr, "{\"elapsed\": %ld, \"planted\": %ld}\n",
                read_clock(CLOCK_MONOTONIC) - began, (long)*planted);
        return 0;
    }
    fputs("usage: planted NAME MILLISECONDS\n", stderr);
    return 2;
}

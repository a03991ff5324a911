// Spends CPU time in ways that a profiler can miss or misjudge, and prints the truth in
// nanoseconds, by its own clocks.
//
// Usage: elusive HOW MICROSECONDS ROUNDS
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/bpf.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
// Repeats a statement for so many nanoseconds of CPU time, and adds what that took to a sum.
#define BURN(length, sum, statement)  \
    do {                              \
        long start = used();          \
        do                            \
            statement;                \
        while (used() - start < (length)); \
        sum += used() - start;        \
    } while (0)

static volatile long sink;
static long slice, first_time, second_time;
static int rounds;

static long used(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

KEEP void count(long to)
{
    for (long i = 0; i < to; i++)
        sink++;
}

KEEP void first(void)
{
    BURN(slice, first_time, count(5000));
}

KEEP void *second(void *unused)
{
    BURN(2 * slice, second_time, count(5000));
    return unused;
}

// Each thread lives for less than a period.
static void in_threads(void)
{
    for (int i = 0; i < rounds; i++) {
        pthread_t thread;
        first();
        pthread_create(&thread, NULL, second, NULL);
        pthread_join(thread, NULL);
    }
}

static void *latecomer(void *unused)
{
    BURN(slice, second_time, count(1000000));
    return unused;
}

// Each thread outlives a few readings of its clock.
static void in_latecomers(void)
{
    for (int i = 0; i < rounds; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, latecomer, NULL);
        pthread_join(thread, NULL);
    }
}

static void in_processes(void)
{
    long *sum = mmap(NULL, sizeof *sum, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < rounds; i++) {
        first();
        if (fork() == 0) {
            second(NULL);
            *sum += second_time;
            _exit(0);
        }
        wait(NULL);
    }
    second_time = *sum;
}

// The kernel runs no BPF program while it copies a map's value.
KEEP void look_up(int map)
{
    static char value[1 << 18];
    union bpf_attr request = {.map_fd = map, .key = (long)&(int){0}, .value = (long)value};
    BURN(slice, second_time, syscall(SYS_bpf, BPF_MAP_LOOKUP_ELEM, &request, sizeof request));
}

static void in_bpf(void)
{
    union bpf_attr request = {
        .map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = 1 << 18, .max_entries = 1};
    int map = syscall(SYS_bpf, BPF_MAP_CREATE, &request, sizeof request);
    if (map < 0)
        exit(1);
    for (int i = 0; i < rounds; i++) {
        first();
        look_up(map);
    }
}

// These do equal work, however long the profiler makes it take.
KEEP void small_frame(void)
{
    count(slice);
    sink++;
}

KEEP void big_frame(void)
{
    static int is_filled;
    char held[512 << 10];
    if (!is_filled++)
        memset(held, 1, sizeof held);
    __asm__ volatile("" ::"r"(held) : "memory");
    count(slice);
    sink++;
}

static void in_frames(void)
{
    for (int i = 0; i < rounds; i++) {
        small_frame();
        big_frame();
    }
}

static void handle(int number)
{
    in_frames();
}

// No plan for copying a stack reaches past a signal's frame.
static void in_handler(void)
{
    signal(SIGUSR1, handle);
    raise(SIGUSR1);
}

static void *read_zeros(void *unused)
{
    static char zeros[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    pthread_setname_np(pthread_self(), "reader");
    BURN(slice * rounds, second_time, sink = read(fd, zeros, sizeof zeros));
    return unused;
}

// One thread is in the kernel nearly all the time, and the other never.
static void in_kernel(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, read_zeros, NULL);
    BURN(slice * rounds, first_time, count(1000000));
    pthread_join(thread, NULL);
}

static pid_t deep_tid;
static pthread_barrier_t both;

KEEP void *deep(void *unused)
{
    char held[300 << 10];
    memset(held, 1, sizeof held);
    __asm__ volatile("" ::"r"(held) : "memory");
    deep_tid = gettid();
    pthread_barrier_wait(&both);
    BURN(slice * rounds, first_time, count(100000));
    return unused;
}

KEEP void *shallow(void *found)
{
    if (!deep_tid || (gettid() - deep_tid) % 4096)
        return NULL;
    pthread_barrier_wait(&both);
    BURN(slice * rounds, second_time, count(100000));
    return found;
}

// Two threads whose ids are equal in their low bits.
static void in_namesakes(void)
{
    pthread_t one, other;
    pthread_barrier_init(&both, NULL, 2);
    pthread_create(&one, NULL, deep, NULL);
    for (void *found = NULL; !found; pthread_join(other, &found))
        pthread_create(&other, NULL, shallow, &both);
    pthread_join(one, NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {{"threads", in_threads}, {"processes", in_processes}, {"bpf", in_bpf},
                {"frames", in_frames},   {"kernel", in_kernel},       {"namesakes", in_namesakes},
                {"handler", in_handler}, {"latecomers", in_latecomers}};
    if (argc != 4)
        return 2;
    slice = atol(argv[2]) * 1000;
    rounds = atoi(argv[3]);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            ways[i].run();
    struct timespec all;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &all);
    printf("first %ld\nsecond %ld\nall %ld\n", first_time, second_time,
           all.tv_sec * 1000000000 + all.tv_nsec);
}

// Allocates in known ways. Each word of its command line is an act; with none, it takes them from
// its input, a line each, and answers "done". At its end it prints what it counted itself, a line
// for each function: the name, the bytes and blocks allocated, and the bytes still held.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define ACT __attribute__((noipa)) static void
#define ANONYMOUS(size) mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
#define MIB (1L << 20)

static struct tally {
    const char *name;
    long bytes, blocks, held;
} tallies[32];

static void *volatile sink;

static void note(const char *name, long bytes, long blocks, long held)
{
    struct tally *tally = tallies;
    while (tally->name != name && !__sync_bool_compare_and_swap(&tally->name, NULL, name))
        tally += tally->name != name;
    __sync_fetch_and_add(&tally->bytes, bytes);
    __sync_fetch_and_add(&tally->blocks, blocks);
    __sync_fetch_and_add(&tally->held, held);
}

#define KEEP(block, size) (sink = (block), note(__func__, size, 1, size))
#define DROP(block, size) (free(block), note(__func__, 0, 0, -(size)))
#define CHURN(size) (sink = malloc(size), free(sink), note(__func__, size, 1, 0))

ACT family(void)
{
    void *block;
    KEEP(malloc(100), 100);
    KEEP(malloc(0), 0);
    KEEP(calloc(30, 7), 210);
    KEEP(memalign(64, 1000), 1000);
    KEEP(aligned_alloc(256, 512), 512);
    KEEP(valloc(5000), 5000);
    KEEP(posix_memalign(&block, 128, 333) ? NULL : block, 333);
    KEEP(realloc(sink = NULL, 50), 50);
    KEEP(realloc(sink, 3 * MIB), 3 * MIB); // which the allocator maps
    KEEP(reallocarray(sink, 5, MIB), 5 * MIB);
    note(__func__, 0, 0, -50 - 3 * MIB);
    volatile size_t absurd = -1UL / 4;
    if (realloc(sink, absurd) || errno != ENOMEM || malloc(absurd))
        abort();
    KEEP(malloc(77), 77);
    DROP(sink, 77);
}

ACT mappings(void)
{
    char *start = ANONYMOUS(16 * MIB);
    KEEP(start, 16 * MIB);
    munmap(start + MIB, MIB);
    mmap(start + 4 * MIB, 2 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    note(__func__, 0, 0, -3 * MIB);
    if (mremap(start, MIB, 8 * MIB, 0) != MAP_FAILED) // there is no room
        abort();
    KEEP(ANONYMOUS(MIB), MIB);
    KEEP(mremap(sink, MIB, 64 * MIB, MREMAP_MAYMOVE), 64 * MIB);
    note(__func__, 0, 0, -MIB);
    sink = mmap(0, 1024 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

ACT summit(void)
{
    static void *blocks[3000];
    for (int i = 0; i < 3000; i++)
        KEEP(blocks[i] = malloc(100000), 100000);
    for (int i = 0; i < 3000; i++)
        DROP(blocks[i], 100000);
}

ACT leaker(void)
{
    KEEP(memset(malloc(1000), 1, 1000), 1000);
}

ACT late_leaker(void)
{
    for (int i = 0; i < 1000; i++)
        KEEP(malloc(3000), 3000);
}

ACT cache(void)
{
    for (int i = 0; i < 4000; i++)
        KEEP(malloc(2000), 2000);
}

ACT tiny(void)
{
    for (int i = 0; i < 200; i++)
        CHURN(24 + i % 3 * 8);
}

ACT medium(void)
{
    CHURN(9000);
}

ACT huge(void)
{
    CHURN(40 * MIB);
}

ACT mixed(void)
{
    for (int i = 0; i < 20000; i++) {
        leaker();
        tiny();
        medium();
        if (i % 4000 == 0)
            huge();
    }
}

ACT leak(void)
{
    for (int i = 0; i < 2000; i++)
        leaker();
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

// By the clock, so that the rate is the same on a busy machine.
ACT drip(void)
{
    double began = seconds();
    for (int i = 0; i < 10000; usleep(1000))
        for (; i < 10000 && i < 10000 * (seconds() - began); i++, medium())
            leaker();
}

// Blocks of a megabyte come so fast that they are thinned out.
ACT flood(void)
{
    mallopt(M_MMAP_THRESHOLD, 8 * MIB);
    mallopt(M_TRIM_THRESHOLD, 64 * MIB);
    for (int i = 0; i < 2000000; i++) {
        CHURN(MIB);
        if (i % 50 == 0)
            leaker();
    }
}

static void *passed[64];

// Most blocks are freed by another thread than their own.
__attribute__((noipa)) static void *worker(void *unused)
{
    for (int i = 0; i < 5000; i++) {
        void *old = __atomic_exchange_n(&passed[i % 64], malloc(48), __ATOMIC_ACQ_REL);
        note(__func__, 48, 1, old ? 0 : 48);
        free(old);
    }
    return NULL;
}

ACT threads(void)
{
    pthread_t all[12];
    for (int i = 0; i < 12; i++)
        pthread_create(&all[i], NULL, worker, NULL);
    for (int i = 0; i < 12; i++)
        pthread_join(all[i], NULL);
}

__attribute__((noipa)) static void *forker(void *unused)
{
    for (int i = 0; i < 10; i++) {
        void *inherited = malloc(4444);
        if (fork() == 0) {
            free(inherited);
            sink = malloc(7000);
            _exit(0);
        }
        int status;
        if (wait(&status) < 0 || status)
            abort();
        free(inherited);
        note(__func__, 4444 + 7000, 2, 7000);
    }
    return NULL;
}

ACT forks(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, forker, NULL);
    threads();
    pthread_join(thread, NULL);
}

ACT descend(int depth)
{
    volatile char frame[300];
    frame[0] = 0;
    if (depth)
        descend(depth - 1);
    else
        KEEP(malloc(1234), 1234);
    frame[1] = frame[0];
}

ACT deep(void)
{
    descend(1000);
}

ACT fiber(void)
{
    KEEP(malloc(4321), 4321);
}

// Its stack ends where nothing is mapped.
ACT coroutine(void)
{
    ucontext_t here, there;
    char *stack = ANONYMOUS(MIB);
    munmap(stack + MIB / 16, MIB - MIB / 16);
    getcontext(&there);
    there.uc_stack = (stack_t){stack, 0, MIB / 16};
    there.uc_link = &here;
    makecontext(&there, fiber, 0);
    swapcontext(&here, &there);
    munmap(stack, MIB / 16);
}

ACT bare_loop(int depth, long rounds)
{
    if (depth) {
        bare_loop(depth - 1, rounds);
        sink = NULL;
        return;
    }
    for (long i = 0; i < rounds; i++) {
        sink = malloc(16 + i % 16 * 16);
        free(sink);
    }
}

static void report(void)
{
    for (struct tally *tally = tallies; tally->name; tally++)
        printf("%s %ld %ld %ld\n", tally->name, tally->bytes, tally->blocks, tally->held);
    fflush(stdout);
}

static void act(const char *word)
{
#define NAMED(function) {#function, function}
    static const struct {
        const char *name;
        void (*run)(void);
    } acts[] = {NAMED(family), NAMED(mappings),  NAMED(summit), NAMED(mixed),       NAMED(leak),
                NAMED(cache),  NAMED(threads),   NAMED(forks),  NAMED(late_leaker), NAMED(deep),
                NAMED(drip),   NAMED(coroutine), NAMED(flood),  NAMED(report)};
    for (size_t i = 0; i < sizeof acts / sizeof *acts; i++)
        if (!strcmp(word, acts[i].name))
            acts[i].run();
    if (!strcmp(word, "close"))
        for (int fd = 0; fd < 1024; fd++)
            if (fd != 1)
                close(fd);
    if (!strcmp(word, "crash"))
        *(volatile int *)(sink = NULL) = 1;
    if (!strcmp(word, "kill"))
        raise(SIGKILL);
    if (!strcmp(word, "clock"))
        printf("clock %.9f\n", seconds());
    if (!strcmp(word, "fork") && fork())
        exit(wait(NULL) < 0);
    if (!strncmp(word, "loop=", 5)) {
        double began = seconds();
        bare_loop(8, atol(word + 5));
        printf("seconds %.6f\n", seconds() - began);
    }
#ifndef STATIC
    if (!strncmp(word, "plugin=", 7)) {
        void *plugin = dlopen(word + 7, RTLD_NOW);
        ((void (*)(void))dlsym(plugin, "run"))();
        dlclose(plugin);
    }
#endif
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        act(argv[i]);
    static char word[4096];
    for (; argc == 1 && scanf("%4095s", word) == 1; fflush(stdout)) {
        act(word);
        printf("done\n");
    }
    report();
}

// usage: switches HOW MILLISECONDS
// Spins in c(), under b() and a(), on a stack other than the thread's own.
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

#define KEEP __attribute__((noipa))

static volatile unsigned long sink;
static clock_t deadline;

// It uses the frame pointer's register for something else, so that no chain of them helps.
KEEP void c(void)
{
#ifdef __x86_64__
    __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
#endif
    for (int i = 0; i < 300000; i++)
        sink++;
}

KEEP void b(void)
{
    c();
    sink++;
}

KEEP void a(void)
{
    b();
    sink++;
}

KEEP void handler(int number)
{
    a();
    sink++;
}

KEEP void interrupted(void)
{
    while (clock() < deadline)
        raise(SIGUSR1);
}

KEEP void on_stack(void *stack, size_t size)
{
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = size}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    interrupted();
    sink++;
}

// Built with -fsplit-stack, every few of these get a new segment.
KEEP void recurse(int depth)
{
    volatile char held[9000];
    for (size_t i = 0; i < sizeof held; i += 1000)
        held[i] = 0;
    while (depth == 1 && clock() < deadline)
        a();
    if (depth > 1)
        recurse(depth - 1);
    sink += held[0];
}

// ---- Coroutines

enum { STACK = 32768, COUNT = 64, BLOCK = 64 << 20 };
static ucontext_t home, contexts[COUNT];

KEEP void coroutine(int index)
{
    for (;;) {
        a();
        swapcontext(&contexts[index], &home);
    }
}

KEEP void in_one_block(void)
{
    char *block = memset(malloc(BLOCK), 1, BLOCK / 8);
    for (int i = 0; i < COUNT; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = block + i * STACK, .ss_size = STACK};
        makecontext(&contexts[i], (void (*)(void))coroutine, 1, i);
    }
    for (int i = 0; clock() < deadline; i++)
        swapcontext(&home, &contexts[i % COUNT]);
}

KEEP void bare(void)
{
    while (clock() < deadline)
        a();
    exit(0);
}

KEEP void never_reached(void)
{
    abort();
}

// As the libraries called libco do: over a return address that is null, or that of a function.
KEEP void by_hand(void (*returns_to)(void))
{
#ifdef __x86_64__
    void **top = (void **)((char *)malloc(STACK) + STACK) - 3;
    *top = (void *)returns_to;
    __asm__ volatile("mov %0, %%rsp; jmp *%1" ::"r"(top), "r"(bare) : "memory");
#endif
}

int main(int argc, char **argv)
{
    char local[STACK];
    deadline = atoi(argv[2]) * (CLOCKS_PER_SEC / 1000);
    if (strcmp(argv[1], "heap-handler") == 0)
        on_stack(malloc(STACK), STACK);
    else if (strcmp(argv[1], "local-handler") == 0)
        on_stack(local, STACK);
    else if (strcmp(argv[1], "segments") == 0)
        recurse(12);
    else if (strcmp(argv[1], "block") == 0)
        in_one_block();
    else
        by_hand(strcmp(argv[1], "null") == 0 ? NULL : never_reached);
    return sink == 1;
}

// A server whose workers each call hit() a known number of times.
//
//     forking_server siblings   processes and threads come and go while one worker makes 1,000
//                               calls. With a further word, it first waits for the gate
//     forking_server swarm      forks without a pause until the gate opens, on two threads and over two
//                               generations; then each worker makes one call, and it prints how many
//     forking_server prefork    has one busy worker, and waits
//     forking_server heir       at the gate, forks a worker that outlives it and makes 7 calls
//
// It creates the file `ready`, and the gate is open once the file `gate` exists.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// An emulated machine wants fewer workers, and longer between them.
#ifndef SLOWNESS
#define SLOWNESS 1
#endif
#define SWARM_MAX (1500 / SLOWNESS)

static int *workers, barrier[2];

__attribute__((noinline)) void hit(void)
{
    getsid(0);
    __asm__ volatile("");
}

static int gate_is_open(void)
{
    return access("gate", F_OK) == 0;
}

static void say_ready(void)
{
    close(creat("ready", 0644));
}

static void await_gate(void)
{
    say_ready();
    while (!gate_is_open())
        usleep(1000);
}

static void reap(void)
{
    while (wait(NULL) > 0)
        continue;
}

static void *rest(void *unused)
{
    usleep(1000);
    return unused;
}

// On one CPU relatives keep switching to each other, which is when the kernel swaps their events.
static void siblings(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    if (fork()) { // so that no one here is the first to have the events
        reap();
        return;
    }
    if (!fork()) {
        for (int i = 0; i < 1000; i++) {
            hit();
            if (i % 20 == 0)
                rest(NULL);
        }
        _exit(0);
    }
    for (int i = 0; i < 10; i++) {
        pthread_t thread;
        rest(NULL);
        if (!fork())
            _exit(0);
        rest(NULL);
        if (pthread_create(&thread, NULL, rest, NULL) == 0)
            pthread_join(thread, NULL);
    }
    reap();
}

static void *breed(void *unused)
{
    while (!gate_is_open() && __atomic_load_n(workers, __ATOMIC_RELAXED) < SWARM_MAX) {
        usleep(2000 * SLOWNESS);
        if (fork())
            continue;
        close(barrier[1]);
        usleep(500);
        int is_grandchild = !fork();
        __atomic_add_fetch(workers, 1, __ATOMIC_RELAXED);
        if (read(barrier[0], &(char){0}, 1) == 0)
            hit();
        if (!is_grandchild)
            reap();
        _exit(0);
    }
    return unused;
}

static void swarm(void)
{
    workers = mmap(NULL, sizeof *workers, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_t thread;
    if (pipe(barrier) != 0 || pthread_create(&thread, NULL, breed, NULL) != 0)
        _exit(1);
    say_ready();
    breed(NULL);
    pthread_join(thread, NULL);
    await_gate();
    close(barrier[1]);
    reap();
    printf("%d\n", *workers);
}

static void prefork(void)
{
    if (!fork()) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (say_ready();;)
            hit();
    }
    reap();
}

static void heir(void)
{
    await_gate();
    if (fork())
        return;
    usleep(300000);
    for (int i = 0; i < 7; i++)
        hit();
}

int main(int count, char **words)
{
    if (count > 2)
        await_gate();
    (strcmp(words[1], "siblings") == 0  ? siblings
     : strcmp(words[1], "swarm") == 0   ? swarm
     : strcmp(words[1], "prefork") == 0 ? prefork
                                        : heir)();
}

#include "base/parallel.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum {
    USUAL_WIDTH_MAX = 16 // each shard of a recording has tables of its own
};

static unsigned chosen_width;

void parallel_set_width(unsigned width)
{
    chosen_width = width;
}

unsigned parallel_width(void)
{
    if (chosen_width)
        return chosen_width;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return USUAL_WIDTH_MAX; // more CPUs than the set holds
    int count = CPU_COUNT(&allowed);
    return MIN(count, USUAL_WIDTH_MAX);
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

struct loop {
    void (*work)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
};

static void *run_loop(void *argument)
{
    struct loop *loop = argument;
    for (size_t index; (index = atomic_fetch_add(&loop->next, 1)) < loop->count;)
        loop->work(loop->context, index);
    return NULL;
}

void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context)
{
    struct loop loop = {.work = work, .context = context, .count = count};
    pthread_t helpers[THREADS_MAX];
    size_t width = parallel_width(), started = 0;
    while (started + 1 < MIN(width, count) && thread_start(&helpers[started], run_loop, &loop) == 0)
        started++;
    run_loop(&loop);
    while (started)
        pthread_join(helpers[--started], NULL);
}

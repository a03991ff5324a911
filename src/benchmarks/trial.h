// What the benchmarks share: repeating a trial, and the tasks that take part in one.
#pragma once

#include "base/clock.h"
#include "benchmarks/benchmarks.h"

#include <pthread.h>
#include <sys/types.h>

// Does `amount` of work, and sets the nanoseconds that an operation took.
typedef struct error *trial(void *context, u64 amount, double *cost);

// Appends a result that runs on the first `cpus` of the request's. Takes over the description.
struct bench_result *result_add(bench_results *results, const struct bench_request *request,
                                size_t cpus, char *description);
u64 bench_repeats(const struct bench_request *request);
// Confines this thread to the result's CPUs, warms up with a tenth of the amount, and then runs the
// trial as often as was asked.
MUST_CHECK struct error *result_measure(struct bench_result *result,
                                        const struct bench_request *request, trial *run,
                                        void *context, u64 amount);

// The clock for benchmarks of one thread. It does not advance while other tasks have the CPU.
static inline u64 own_time(void)
{
    return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

// Threads or processes that start their work together.
struct worker_pool {
    bool threaded;
    struct start_gate *gate;
    VEC(struct worker *) workers;
    u64 started;
};

// Returns 0 or an errno.
typedef int worker_job(void *argument);

// Zero-initialise all but `threaded`, and deinitialise it in any case. A `cpu` of -1 is any.
MUST_CHECK struct error *worker_pool_add(struct worker_pool *worker_pool, int cpu, worker_job *job,
                                         void *argument);
// Waits until all are ready, and lets them go.
void worker_pool_start(struct worker_pool *worker_pool);
// Waits for all, and sets the nanoseconds from the start until the last job was done.
MUST_CHECK struct error *worker_pool_finish(struct worker_pool *worker_pool, u64 *elapsed);
void worker_pool_deinit(struct worker_pool *worker_pool);

// For this thread. Returns 0 or an errno.
int run_on_cpus(const int *cpus, size_t count);

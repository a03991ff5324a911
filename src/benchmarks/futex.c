// Looking futexes up in the kernel's table, and waking those that wait on one.
#include "base/clock.h"
#include "base/waiting.h"
#include "benchmarks/trial.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RUNTIME SECOND

enum {
    FUTEXES = 1024,
    WAKE_ROUNDS = 10 // in a run
};

struct futex_load {
    const struct bench_request *request;
    u64 threads, futexes;
    int flags;
    atomic_bool over;
    _Atomic u64 operations;
    _Atomic u32 arriving, waiting; // futexes
};

static struct futex_load futex_load_of(const struct bench_request *request)
{
    return (struct futex_load){request, request->threads ?: request->cpus.count,
                               request->futexes ?: FUTEXES,
                               request->shared ? 0 : FUTEX_PRIVATE_FLAG};
}

static struct error *hire_threads(struct worker_pool *worker_pool, struct futex_load *futex_load,
                                  worker_job *job)
{
    const int_vec *cpus = &futex_load->request->cpus;
    for (u64 i = 0; i < futex_load->threads; i++)
        TRY(worker_pool_add(worker_pool, cpus->items[i % cpus->count], job, futex_load));
    return NULL;
}

// ---- Hashing

// A wait for a value that the futex does not have finds its bucket, locks it, and returns.
static int look_up(void *argument)
{
    struct futex_load *futex_load = argument;
    autofree u32 *futexes = xcalloc(futex_load->futexes, sizeof *futexes);
    u64 done = 0, next = 0;
    do {
        if (syscall(SYS_futex, &futexes[next], FUTEX_WAIT | futex_load->flags, 1, NULL) < 0 &&
            errno != EAGAIN)
            return errno;
        next = next + 1 < futex_load->futexes ? next + 1 : 0;
        done++;
    } while (!atomic_load_explicit(&futex_load->over, memory_order_relaxed));
    futex_load->operations += done;
    return 0;
}

static struct error *run_hashing(void *context, u64 length, double *cost)
{
    struct futex_load *futex_load = context;
    futex_load->over = false;
    futex_load->operations = 0;
    scoped(worker_pool_deinit) struct worker_pool worker_pool = {.threaded = true};
    TRY(hire_threads(&worker_pool, futex_load, look_up));
    worker_pool_start(&worker_pool);
    sleep_for(length);
    futex_load->over = true;
    u64 elapsed;
    TRY(worker_pool_finish(&worker_pool, &elapsed));
    *cost = (double)elapsed * (double)futex_load->threads / (double)futex_load->operations;
    return NULL;
}

struct error *bench_futex_hash(const struct bench_request *request, bench_results *results)
{
    struct futex_load futex_load = futex_load_of(request);
    struct bench_result *result = result_add(
        results, request, futex_load.threads,
        xasprintf("%" PRIu64 " threads, each operating on %" PRIu64 " %s futexes",
                  futex_load.threads, futex_load.futexes, request->shared ? "shared" : "private"));
    return result_measure(result, request, run_hashing, &futex_load,
                          (request->runtime ?: RUNTIME) / bench_repeats(request));
}

// ---- Waking

// A wait that was interrupted starts again, unless the round is over.
static int sleep_on_futex(void *argument)
{
    struct futex_load *futex_load = argument;
    while (syscall(SYS_futex, &futex_load->arriving, FUTEX_WAIT | futex_load->flags, 0, NULL) < 0 &&
           errno == EINTR)
        continue;
    return 0;
}

// Moving a waiter to another futex is the one sure sign that it sleeps. Returns 0 or an errno.
static int gather_sleepers(struct futex_load *futex_load)
{
    for (u64 asleep = 0; asleep < futex_load->threads; sleep_for(100 * MICROSECOND)) {
        long moved =
            syscall(SYS_futex, &futex_load->arriving, FUTEX_CMP_REQUEUE | futex_load->flags, 0,
                    (long)INT32_MAX, &futex_load->waiting, 0);
        if (moved < 0)
            return errno;
        asleep += moved;
    }
    return 0;
}

static struct error *wake_once(struct futex_load *futex_load, u64 *spent)
{
    scoped(worker_pool_deinit) struct worker_pool worker_pool = {.threaded = true};
    futex_load->arriving = 0;
    TRY(hire_threads(&worker_pool, futex_load, sleep_on_futex));
    worker_pool_start(&worker_pool);
    int failure = gather_sleepers(futex_load), wakes = (int)(futex_load->request->wakes ?: 1);
    u64 start = clock_now(), woken = 0, unused;
    for (long more = 1; more > 0 && woken < futex_load->threads; woken += MAX(more, 0))
        more = syscall(SYS_futex, &futex_load->waiting, FUTEX_WAKE | futex_load->flags, wakes);
    *spent += clock_now() - start;

    // Whatever went wrong, none may be left asleep.
    futex_load->arriving = 1;
    syscall(SYS_futex, &futex_load->arriving, FUTEX_WAKE | futex_load->flags, INT32_MAX);
    TRY(worker_pool_finish(&worker_pool, &unused));
    if (failure)
        return error_errno(failure, "cannot requeue futex waiters");
    return woken == futex_load->threads
               ? NULL
               : error_remedy(error_new("the waiting threads were interrupted"), "Run it again.");
}

static struct error *run_waking(void *context, u64 rounds, double *cost)
{
    struct futex_load *futex_load = context;
    u64 spent = 0;
    for (u64 round = 0; round < rounds; round++)
        TRY(wake_once(futex_load, &spent));
    *cost = (double)spent / (double)(rounds * futex_load->threads);
    return NULL;
}

struct error *bench_futex_wake(const struct bench_request *request, bench_results *results)
{
    struct futex_load futex_load = futex_load_of(request);
    struct bench_result *result = result_add(
        results, request, futex_load.threads,
        xasprintf("%" PRIu64 " threads blocked on a %s futex, woken %" PRIu64 " at a time",
                  futex_load.threads, request->shared ? "shared" : "private", request->wakes ?: 1));
    result->operations = futex_load.threads;
    return result_measure(result, request, run_waking, &futex_load, WAKE_ROUNDS);
}

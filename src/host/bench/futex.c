// Looking futexes up in the kernel's table, and waking those that wait on one.
#include "base/clock.h"
#include "host/bench/trial.h"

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

struct contest {
    const struct bench_request *request;
    u64 threads, futexes;
    int flags;
    atomic_bool over;
    _Atomic u64 operations;
    _Atomic u32 arriving, waiting; // futexes
};

static struct contest contest_of(const struct bench_request *request)
{
    return (struct contest){request, request->threads ?: request->cpus.count,
                            request->futexes ?: FUTEXES, request->shared ? 0 : FUTEX_PRIVATE_FLAG};
}

static struct error *hire_threads(struct crew *crew, struct contest *contest, worker_job *job)
{
    const int_vec *cpus = &contest->request->cpus;
    for (u64 i = 0; i < contest->threads; i++)
        TRY(crew_hire(crew, cpus->items[i % cpus->count], job, contest));
    return NULL;
}

static void pause_for(u64 nanoseconds)
{
    struct timespec left = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
    while (nanosleep(&left, &left) != 0)
        continue;
}

// ---- Hashing

// A wait for a value that the futex does not have finds its bucket, locks it, and returns.
static int look_up(void *argument)
{
    struct contest *contest = argument;
    autofree u32 *futexes = xcalloc(contest->futexes, sizeof *futexes);
    u64 done = 0, next = 0;
    do {
        if (syscall(SYS_futex, &futexes[next], FUTEX_WAIT | contest->flags, 1, NULL) < 0 &&
            errno != EAGAIN)
            return errno;
        next = next + 1 < contest->futexes ? next + 1 : 0;
        done++;
    } while (!atomic_load_explicit(&contest->over, memory_order_relaxed));
    contest->operations += done;
    return 0;
}

static struct error *run_hashing(void *context, u64 length, double *cost)
{
    struct contest *contest = context;
    contest->over = false;
    contest->operations = 0;
    scoped(crew_deinit) struct crew crew = {.threaded = true};
    TRY(hire_threads(&crew, contest, look_up));
    crew_start(&crew);
    pause_for(length);
    contest->over = true;
    u64 elapsed;
    TRY(crew_finish(&crew, &elapsed));
    *cost = (double)elapsed * (double)contest->threads / (double)contest->operations;
    return NULL;
}

struct error *bench_futex_hash(const struct bench_request *request, bench_results *results)
{
    struct contest contest = contest_of(request);
    struct bench_result *result = result_add(
        results, request, contest.threads,
        xasprintf("%" PRIu64 " threads, each operating on %" PRIu64 " %s futexes", contest.threads,
                  contest.futexes, request->shared ? "shared" : "private"));
    return result_measure(result, request, run_hashing, &contest,
                          (request->runtime ?: RUNTIME) / bench_repeats(request));
}

// ---- Waking

// A wait that was interrupted starts again, unless the round is over.
static int sleep_on_futex(void *argument)
{
    struct contest *contest = argument;
    while (syscall(SYS_futex, &contest->arriving, FUTEX_WAIT | contest->flags, 0, NULL) < 0 &&
           errno == EINTR)
        continue;
    return 0;
}

// Moving a waiter to another futex is the one sure sign that it sleeps. Returns 0 or an errno.
static int gather_sleepers(struct contest *contest)
{
    for (u64 asleep = 0; asleep < contest->threads; pause_for(100 * MICROSECOND)) {
        long moved = syscall(SYS_futex, &contest->arriving, FUTEX_CMP_REQUEUE | contest->flags, 0,
                             (long)INT32_MAX, &contest->waiting, 0);
        if (moved < 0)
            return errno;
        asleep += moved;
    }
    return 0;
}

static struct error *wake_once(struct contest *contest, u64 *spent)
{
    scoped(crew_deinit) struct crew crew = {.threaded = true};
    contest->arriving = 0;
    TRY(hire_threads(&crew, contest, sleep_on_futex));
    crew_start(&crew);
    int failure = gather_sleepers(contest), wakes = (int)(contest->request->wakes ?: 1);
    u64 start = clock_now(), woken = 0, unused;
    for (long more = 1; more > 0 && woken < contest->threads; woken += MAX(more, 0))
        more = syscall(SYS_futex, &contest->waiting, FUTEX_WAKE | contest->flags, wakes);
    *spent += clock_now() - start;

    // Whatever went wrong, none may be left asleep.
    contest->arriving = 1;
    syscall(SYS_futex, &contest->arriving, FUTEX_WAKE | contest->flags, INT32_MAX);
    TRY(crew_finish(&crew, &unused));
    if (failure)
        return error_errno(failure, "cannot requeue futex waiters");
    return woken == contest->threads
               ? NULL
               : error_remedy(error_new("the waiting threads were interrupted"), "Run it again.");
}

static struct error *run_waking(void *context, u64 rounds, double *cost)
{
    struct contest *contest = context;
    u64 spent = 0;
    for (u64 round = 0; round < rounds; round++)
        TRY(wake_once(contest, &spent));
    *cost = (double)spent / (double)(rounds * contest->threads);
    return NULL;
}

struct error *bench_futex_wake(const struct bench_request *request, bench_results *results)
{
    struct contest contest = contest_of(request);
    struct bench_result *result = result_add(
        results, request, contest.threads,
        xasprintf("%" PRIu64 " threads blocked on a %s futex, woken %" PRIu64 " at a time",
                  contest.threads, request->shared ? "shared" : "private", request->wakes ?: 1));
    result->operations = contest.threads;
    return result_measure(result, request, run_waking, &contest, WAKE_ROUNDS);
}

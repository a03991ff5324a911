#include "base/clock.h"
#include "base/parallel.h"
#include "base/waiting.h"
#include "benchmarks/trial.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// Shared by the whole pool, even if its workers are processes.
struct start_gate {
    sem_t ready, open;
    atomic_bool dismissed;
    atomic_int failure;
    _Atomic u64 last_done;
};

struct worker {
    struct start_gate *gate;
    int cpu;
    worker_job *job;
    void *argument;
    pthread_t thread;
    pid_t pid; // until it is reaped
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct start_gate *gate = worker->gate;
    // The others may depend on this job, so it is done even on the wrong CPU.
    int failure = worker->cpu < 0 ? 0 : run_on_cpus(&worker->cpu, 1);
    sem_post(&gate->ready);
    semaphore_wait(&gate->open);
    if (!gate->dismissed)
        failure = worker->job(worker->argument) ?: failure;
    if (failure)
        gate->failure = failure;
    u64 now = clock_now(), last = gate->last_done;
    while (last < now && !atomic_compare_exchange_weak(&gate->last_done, &last, now))
        continue;
    return NULL;
}

static int start_process(struct worker *worker)
{
    pid_t parent = getpid();
    if ((worker->pid = fork()) != 0)
        return worker->pid < 0 ? errno : 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent)
        work(worker);
    _exit(worker->gate->failure != 0);
}

struct error *worker_pool_add(struct worker_pool *worker_pool, int cpu, worker_job *job,
                              void *argument)
{
    if (!worker_pool->gate) {
        void *shared = mmap(NULL, sizeof *worker_pool->gate, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (shared == MAP_FAILED)
            out_of_memory();
        worker_pool->gate = shared;
        sem_init(&worker_pool->gate->ready, true, 0);
        sem_init(&worker_pool->gate->open, true, 0);
        signal(SIGCHLD, SIG_DFL); // if it were ignored, there would be nothing to wait for
    }
    autofree struct worker *worker =
        xmemdup(&(struct worker){worker_pool->gate, cpu, job, argument}, sizeof *worker);
    int failure =
        worker_pool->threaded ? thread_start(&worker->thread, work, worker) : start_process(worker);
    if (failure)
        return error_remedy(error_errno(failure, "cannot start %s %zu",
                                        worker_pool->threaded ? "thread" : "process",
                                        worker_pool->workers.count + 1),
                            "Raise 'ulimit -u', or run fewer.");
    vec_push(&worker_pool->workers, take(worker));
    return NULL;
}

static bool has_lost_one(const struct worker_pool *worker_pool)
{
    bool lost = false;
    vec_each (worker, &worker_pool->workers) {
        siginfo_t end = {0};
        if (!worker_pool->threaded &&
            waitid(P_PID, (*worker)->pid, &end, WEXITED | WNOHANG | WNOWAIT) == 0)
            lost |= end.si_pid != 0;
    }
    return lost;
}

// A process that is killed first will never be ready. worker_pool_finish() reports it.
void worker_pool_start(struct worker_pool *worker_pool)
{
    for (size_t ready = 0; ready < worker_pool->workers.count;) {
        if (sem_timedwait(&worker_pool->gate->ready, &(struct timespec){time(NULL) + 2}) == 0)
            ready++;
        else if (has_lost_one(worker_pool))
            break;
    }
    worker_pool->started = clock_now();
    for (size_t i = 0; i < worker_pool->workers.count; i++)
        sem_post(&worker_pool->gate->open);
}

// The others would wait for ever for one that has died, so they are ended too. Returns whether all
// ended well.
static bool reap_processes(struct worker_pool *worker_pool)
{
    bool well = true;
    int status;
    for (size_t left = worker_pool->workers.count; left;) {
        pid_t pid = wait(&status);
        if (pid < 0 && errno != EINTR)
            return false;
        vec_each (each, &worker_pool->workers) {
            if ((*each)->pid == pid) {
                (*each)->pid = 0;
                left--;
                well &= status == 0;
            }
        }
        if (well)
            continue;
        vec_each (each, &worker_pool->workers)
            if ((*each)->pid)
                kill((*each)->pid, SIGKILL);
    }
    return well;
}

static bool dismiss(struct worker_pool *worker_pool)
{
    bool well = worker_pool->threaded || reap_processes(worker_pool);
    vec_each (worker, &worker_pool->workers) {
        if (worker_pool->threaded)
            pthread_join((*worker)->thread, NULL);
        free(*worker);
    }
    vec_free(&worker_pool->workers);
    return well;
}

struct error *worker_pool_finish(struct worker_pool *worker_pool, u64 *elapsed)
{
    bool well = dismiss(worker_pool);
    *elapsed = worker_pool->gate->last_done - worker_pool->started;
    if (worker_pool->gate->failure)
        return error_errno(worker_pool->gate->failure, "the benchmark failed");
    return well ? NULL : error_new("one of the processes was killed");
}

void worker_pool_deinit(struct worker_pool *worker_pool)
{
    if (!worker_pool->gate)
        return;
    if (!worker_pool->started) {
        worker_pool->gate->dismissed = true;
        for (size_t i = 0; i < worker_pool->workers.count; i++)
            sem_post(&worker_pool->gate->open);
    }
    dismiss(worker_pool);
    munmap(take(worker_pool->gate), sizeof *worker_pool->gate);
}

#include "base/clock.h"
#include "base/parallel.h"
#include "host/bench/trial.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// Shared by the whole crew, be they processes.
struct gate {
    sem_t ready, open;
    atomic_bool dismissed;
    atomic_int failure;
    _Atomic u64 last_done;
};

struct worker {
    struct gate *gate;
    int cpu;
    worker_job *job;
    void *argument;
    pthread_t thread;
    pid_t pid; // until it is reaped
};

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct gate *gate = worker->gate;
    // The others may depend on this job, so it is done even on the wrong CPU.
    int failure = worker->cpu < 0 ? 0 : run_on_cpus(&worker->cpu, 1);
    sem_post(&gate->ready);
    wait_for(&gate->open);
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

struct error *crew_hire(struct crew *crew, int cpu, worker_job *job, void *argument)
{
    if (!crew->gate) {
        void *shared = mmap(NULL, sizeof *crew->gate, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (shared == MAP_FAILED)
            out_of_memory();
        crew->gate = shared;
        sem_init(&crew->gate->ready, true, 0);
        sem_init(&crew->gate->open, true, 0);
        signal(SIGCHLD, SIG_DFL); // if it were ignored, there would be nothing to wait for
    }
    autofree struct worker *worker =
        xmemdup(&(struct worker){crew->gate, cpu, job, argument}, sizeof *worker);
    int failure =
        crew->threaded ? thread_start(&worker->thread, work, worker) : start_process(worker);
    if (failure)
        return error_remedy(error_errno(failure, "cannot start %s %zu",
                                        crew->threaded ? "thread" : "process",
                                        crew->workers.count + 1),
                            "Ask for fewer, or raise 'ulimit -u'.");
    vec_push(&crew->workers, take(worker));
    return NULL;
}

static bool has_lost_one(const struct crew *crew)
{
    bool lost = false;
    vec_each (worker, &crew->workers) {
        siginfo_t end = {0};
        if (!crew->threaded &&
            waitid(P_PID, (*worker)->pid, &end, WEXITED | WNOHANG | WNOWAIT) == 0)
            lost |= end.si_pid != 0;
    }
    return lost;
}

// A process that is killed first will never be ready. crew_finish() reports it.
void crew_start(struct crew *crew)
{
    for (size_t ready = 0; ready < crew->workers.count;) {
        if (sem_timedwait(&crew->gate->ready, &(struct timespec){time(NULL) + 2}) == 0)
            ready++;
        else if (has_lost_one(crew))
            break;
    }
    crew->started = clock_now();
    for (size_t i = 0; i < crew->workers.count; i++)
        sem_post(&crew->gate->open);
}

// The others would wait for ever for one that has died, so they are ended too. Returns whether all
// ended well.
static bool reap_processes(struct crew *crew)
{
    bool well = true;
    int status;
    for (size_t left = crew->workers.count; left;) {
        pid_t pid = wait(&status);
        if (pid < 0 && errno != EINTR)
            return false;
        vec_each (each, &crew->workers) {
            if ((*each)->pid == pid) {
                (*each)->pid = 0;
                left--;
                well &= status == 0;
            }
        }
        vec_each (each, &crew->workers)
            if (!well && (*each)->pid)
                kill((*each)->pid, SIGKILL);
    }
    return well;
}

static bool dismiss(struct crew *crew)
{
    bool well = crew->threaded || reap_processes(crew);
    vec_each (worker, &crew->workers) {
        if (crew->threaded)
            pthread_join((*worker)->thread, NULL);
        free(*worker);
    }
    vec_free(&crew->workers);
    return well;
}

struct error *crew_finish(struct crew *crew, u64 *elapsed)
{
    bool well = dismiss(crew);
    *elapsed = crew->gate->last_done - crew->started;
    if (crew->gate->failure)
        return error_errno(crew->gate->failure, "the benchmark failed");
    return well ? NULL : error_new("one of the benchmark's processes was killed");
}

void crew_deinit(struct crew *crew)
{
    if (!crew->gate)
        return;
    if (!crew->started) {
        crew->gate->dismissed = true;
        for (size_t i = 0; i < crew->workers.count; i++)
            sem_post(&crew->gate->open);
    }
    dismiss(crew);
    munmap(take(crew->gate), sizeof *crew->gate);
}

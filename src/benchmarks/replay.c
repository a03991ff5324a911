#include "benchmarks/replay.h"

#include "base/clock.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// What the processes share.
struct stage {
    sem_t curtain;
    _Atomic u64 cpu_time;
    sem_t cues[];
};

static void await(sem_t *cue)
{
    while (sem_wait(cue) != 0 && errno == EINTR)
        continue;
}

// What waking and sleeping cost comes out of the next run, as it was part of the recorded one.
// Reading the CPU clock is a system call, so the spinning is done on the other.
static void run_until(u64 cpu_time)
{
    for (u64 used; (used = clock_read(CLOCK_THREAD_CPUTIME_ID)) < cpu_time;)
        for (u64 end = clock_now() + (cpu_time - used); clock_now() < end;)
            continue;
}

static _Noreturn void play(const struct replayed_task *replayed_task, struct stage *stage,
                           sem_t *cue, pid_t director)
{
    char name[16];
    snprintf(name, sizeof name, ":%.14s", replayed_task->name);
    prctl(PR_SET_NAME, name);
    prctl(PR_SET_TIMERSLACK, 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != director)
        _exit(1);
    await(&stage->curtain);
    u64 start = clock_read(CLOCK_THREAD_CPUTIME_ID), due = start;
    vec_each (atom, &replayed_task->atoms) {
        if (atom->kind == ATOM_RUN)
            run_until(due += atom->amount);
        else if (atom->kind == ATOM_SLEEP)
            nanosleep(TIMESPEC(atom->amount), NULL);
        else if (atom->kind == ATOM_WAIT)
            await(cue);
        else
            sem_post(&stage->cues[atom->amount]);
    }
    stage->cpu_time += clock_read(CLOCK_THREAD_CPUTIME_ID) - start;
    _exit(0);
}

// If one is killed, others would wait for it for ever, so then they all end.
static struct error *await_all(int_vec *children, struct error *error)
{
    while (children->count && !error) {
        int status;
        pid_t pid = wait(&status);
        if (pid < 0 && errno != EINTR)
            return error_errno(errno, "cannot wait for the replayed tasks");
        for (size_t i = 0; i < children->count; i++) {
            if (children->items[i] != pid)
                continue;
            children->items[i] = vec_pop(children);
            if (status != 0)
                error = error_new("replayed task %d was killed", pid);
        }
    }
    vec_each (child, children)
        kill(*child, SIGKILL);
    vec_each (child, children)
        waitpid(*child, NULL, 0);
    return error;
}

struct error *replay_script_run(const struct replay_script *replay_script,
                                struct replay_times *result)
{
    size_t count = replay_script->replayed_tasks.count,
           size = sizeof(struct stage) + count * sizeof(sem_t);
    struct stage *stage =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (stage == MAP_FAILED)
        return error_errno(errno, "cannot share memory with the replayed tasks");
    sem_init(&stage->curtain, true, 0);
    for (size_t i = 0; i < count; i++)
        sem_init(&stage->cues[i], true, 0);

    signal(SIGCHLD, SIG_DFL); // if it was inherited as ignored, there would be no one to wait for
    autovec int_vec children = {0};
    struct error *error = NULL;
    pid_t director = getpid();
    for (size_t i = 0; i < count && !error; i++) {
        pid_t pid = fork();
        if (pid == 0)
            play(&replay_script->replayed_tasks.items[i], stage, &stage->cues[i], director);
        if (pid < 0)
            error = error_remedy(error_errno(errno, "cannot start task %zu of %zu", i + 1, count),
                                 "Raise 'ulimit -u', or record fewer tasks.");
        else
            vec_push(&children, pid);
    }
    u64 start = clock_now();
    for (size_t i = 0; i < count && !error; i++)
        sem_post(&stage->curtain);
    error = await_all(&children, error);
    *result = (struct replay_times){clock_now() - start, stage->cpu_time};
    munmap(stage, size);
    return error;
}

void replay_script_deinit(struct replay_script *replay_script)
{
    vec_each (replayed_task, &replay_script->replayed_tasks)
        vec_free(&replayed_task->atoms);
    vec_free(&replay_script->replayed_tasks);
}

#include "benchmarks/replay.h"

#include "base/waiting.h"
#include "benchmarks/trial.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>

// What the processes share.
struct stage {
    _Atomic u64 cpu_time;
    sem_t cues[]; // for each task
};

struct player {
    const struct replayed_task *task;
    struct stage *stage;
    sem_t *cue;
};

// What waking and sleeping cost comes out of the next run, as it was part of the recorded one.
// Reading the CPU clock is a system call, so the spinning is done on the other.
static void run_until(u64 cpu_time)
{
    for (u64 used; (used = own_time()) < cpu_time;)
        for (u64 end = clock_now() + (cpu_time - used); clock_now() < end;)
            continue;
}

static int play(void *argument)
{
    const struct player *player = argument;
    char name[16];
    snprintf(name, sizeof name, ":%.14s", player->task->name);
    prctl(PR_SET_NAME, name);
    prctl(PR_SET_TIMERSLACK, 1);
    u64 start = own_time(), due = start;
    vec_each (atom, &player->task->atoms) {
        if (atom->kind == ATOM_RUN)
            run_until(due += atom->amount);
        else if (atom->kind == ATOM_SLEEP)
            sleep_for(atom->amount);
        else if (atom->kind == ATOM_WAIT)
            semaphore_wait(player->cue);
        else
            sem_post(&player->stage->cues[atom->amount]);
    }
    player->stage->cpu_time += own_time() - start;
    return 0;
}

static struct error *play_all(const struct replay_script *replay_script, struct stage *stage,
                              u64 *elapsed)
{
    scoped(worker_pool_deinit) struct worker_pool worker_pool = {0};
    sem_t *cue = stage->cues;
    vec_each (task, &replay_script->replayed_tasks) {
        sem_init(cue, true, 0);
        struct player player = {task, stage, cue++}; // each process has a copy
        TRY(worker_pool_add(&worker_pool, -1, play, &player));
    }
    worker_pool_start(&worker_pool);
    return worker_pool_finish(&worker_pool, elapsed);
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
    *result = (struct replay_times){0};
    struct error *error = count ? play_all(replay_script, stage, &result->elapsed) : NULL;
    result->cpu_time = stage->cpu_time;
    munmap(stage, size);
    return error;
}

void replay_script_deinit(struct replay_script *replay_script)
{
    vec_each (replayed_task, &replay_script->replayed_tasks)
        vec_free(&replayed_task->atoms);
    vec_free(&replay_script->replayed_tasks);
}

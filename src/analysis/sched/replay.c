#include "analysis/sched/replay.h"

static struct replay_part *part_of(struct replay *replay, const struct sched_task *task)
{
    struct replay_part *part = task_item(&replay->parts, task);
    if (!part->replayed_task) {
        vec_push(&replay->replay_script.replayed_tasks,
                 (struct replayed_task){task->comm, task->tid});
        part->replayed_task = replay->replay_script.replayed_tasks.count;
    }
    return part;
}

static void add_atom(struct replay *replay, const struct sched_task *task, enum atom_kind kind,
                     u64 amount)
{
    struct replay_part *part = part_of(replay, task);
    struct replayed_task *replayed_task =
        &replay->replay_script.replayed_tasks.items[part->replayed_task - 1];
    part->written_until = replay->scheduler.now;
    if (kind == ATOM_RUN && replayed_task->atoms.count &&
        vec_last(&replayed_task->atoms)->kind == ATOM_RUN)
        vec_last(&replayed_task->atoms)->amount += amount;
    else
        vec_push(&replayed_task->atoms, (struct atom){kind, amount});
}

// Writes what is not yet written of the task's present state.
static void catch_up(void *context, struct sched_task *task)
{
    struct replay *replay = context;
    if (!task->tid || task->state == TASK_RUNNABLE)
        return;
    u64 time = replay->scheduler.now - MAX(task->since, part_of(replay, task)->written_until);
    if (time)
        add_atom(replay, task, task->state == TASK_RUNNING ? ATOM_RUN : ATOM_SLEEP, time);
}

static void on_wakeup(void *context, struct sched_task *task, struct sched_task *waker,
                      bool by_interrupt)
{
    struct replay *replay = context;
    if (!task->tid || task->state == TASK_RUNNING || task->state == TASK_RUNNABLE)
        return;
    if (by_interrupt || waker->state != TASK_RUNNING)
        return;
    catch_up(replay, waker);
    add_atom(replay, task, ATOM_WAIT, 0);
    add_atom(replay, waker, ATOM_WAKE, part_of(replay, task)->replayed_task - 1);
}

static void on_end(void *context, struct sched_task *task)
{
    struct replay *replay = context;
    struct replay_part *part = task_item(&replay->parts, task);
    if (part->replayed_task)
        replay->replay_script.replayed_tasks.items[part->replayed_task - 1].name = task->comm;
    *part = (struct replay_part){0};
}

struct error *replay_read(struct replay *replay, struct stream *stream)
{
    static const struct sched_observer observer = {
        .woke = on_wakeup, .spent = catch_up, .ended = on_end};
    replay->scheduler = (struct scheduler){&observer, replay};
    TRY(scheduler_read(&replay->scheduler, stream, NULL));
    // A last sleep only lasts until the recording ends.
    vec_each (replayed_task, &replay->replay_script.replayed_tasks)
        if (replayed_task->atoms.count && vec_last(&replayed_task->atoms)->kind == ATOM_SLEEP)
            replayed_task->atoms.count--;
    if (replay->replay_script.replayed_tasks.count > REPLAYED_TASKS_MAX)
        return error_remedy(error_new("the recording has %zu tasks, and at most %d can be replayed",
                                      replay->replay_script.replayed_tasks.count,
                                      REPLAYED_TASKS_MAX),
                            "Record for a shorter time, or with -p.");
    return NULL;
}

void replay_deinit(struct replay *replay)
{
    replay_script_deinit(&replay->replay_script);
    scheduler_deinit(&replay->scheduler);
    vec_free(&replay->parts);
}

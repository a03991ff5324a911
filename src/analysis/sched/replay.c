#include "analysis/sched/replay.h"

static struct replay_part *part_of(struct replay *replay, const struct sched_task *task)
{
    struct replay_part *part = task_item(&replay->parts, task);
    if (!part->actor) {
        vec_push(&replay->troupe.actors, (struct actor){task->comm, task->tid});
        part->actor = replay->troupe.actors.count;
    }
    return part;
}

static void add_act(struct replay *replay, const struct sched_task *task, enum act_kind kind,
                    u64 amount)
{
    struct replay_part *part = part_of(replay, task);
    struct actor *actor = &replay->troupe.actors.items[part->actor - 1];
    part->written_until = replay->scheduler.now;
    if (kind == ACT_RUN && actor->acts.count && vec_last(&actor->acts)->kind == ACT_RUN)
        vec_last(&actor->acts)->amount += amount;
    else
        vec_push(&actor->acts, (struct act){kind, amount});
}

// Writes what is not yet written of the task's present state.
static void catch_up(void *context, struct sched_task *task)
{
    struct replay *replay = context;
    if (!task->tid || task->state == TASK_RUNNABLE)
        return;
    u64 time = replay->scheduler.now - MAX(task->since, part_of(replay, task)->written_until);
    if (time)
        add_act(replay, task, task->state == TASK_RUNNING ? ACT_RUN : ACT_SLEEP, time);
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
    add_act(replay, task, ACT_WAIT, 0);
    add_act(replay, waker, ACT_WAKE, part_of(replay, task)->actor - 1);
}

static void on_end(void *context, struct sched_task *task)
{
    struct replay *replay = context;
    struct replay_part *part = task_item(&replay->parts, task);
    if (part->actor)
        replay->troupe.actors.items[part->actor - 1].name = task->comm;
    *part = (struct replay_part){0};
}

struct error *replay_read(struct replay *replay, struct stream *stream)
{
    static const struct sched_observer observer = {
        .woke = on_wakeup, .spent = catch_up, .ended = on_end};
    replay->scheduler = (struct scheduler){&observer, replay};
    TRY(scheduler_read(&replay->scheduler, stream, NULL));
    // A last sleep only lasts until the recording ends.
    vec_each (actor, &replay->troupe.actors)
        if (actor->acts.count && vec_last(&actor->acts)->kind == ACT_SLEEP)
            actor->acts.count--;
    if (replay->troupe.actors.count > ACTORS_MOST)
        return error_remedy(error_new("the recording has %zu tasks, and at most %d can be replayed",
                                      replay->troupe.actors.count, ACTORS_MOST),
                            "Record for a shorter time, or with -p.");
    return NULL;
}

void replay_deinit(struct replay *replay)
{
    troupe_deinit(&replay->troupe);
    scheduler_deinit(&replay->scheduler);
    vec_free(&replay->parts);
}

#include "analysis/sched/history.h"

static bool allows(const int_vec *chosen, int number)
{
    return !chosen->count || int_vec_has(chosen, number);
}

static bool selects(const struct history *history, const struct sched_task *task, i32 priority)
{
    priority = task->priority < 0 ? priority : task->priority;
    return allows(&history->filter->pids, task->pid) && allows(&history->filter->tids, task->tid) &&
           (priority < 0 || allows(history->priorities, priority));
}

static bool shows_event(const struct history *history, const struct sched_task *task,
                        const struct sched_task *other)
{
    const struct scheduler *scheduler = &history->scheduler;
    return !history->idle_only && scheduler->now >= history->from &&
           scheduler->now <= history->to && allows(&history->filter->cpus, scheduler->cpu) &&
           (selects(history, task, -1) || selects(history, other, -1));
}

static void add_turn(struct turn_sums *sums, const struct turn *turn, char waited_as)
{
    u64 run = known_or_zero(turn->run);
    sums->least = sums->count++ ? MIN(sums->least, run) : run;
    sums->most = MAX(sums->most, run);
    sums->run += run;
    sums->delay += known_or_zero(turn->delay);
    *(waited_as == 'R'   ? &sums->preempted
      : waited_as == 'D' ? &sums->blocked
                         : &sums->sleep) += known_or_zero(turn->wait);
    series_add(&sums->runs, (double)run);
}

// False if none of the turn is in the span.
static bool cut_to_span(const struct history *history, struct turn *turn)
{
    u64 start = turn->time - known_or_zero(turn->run);
    if (turn->time < history->from || start > history->to)
        return false;
    turn->time = MIN(turn->time, history->to);
    if (turn->run != UNKNOWN_TIME)
        turn->run = turn->time - MAX(start, history->from);
    return true;
}

static void on_switch(void *context, const struct sched_switch *change)
{
    struct history *history = context;
    struct sched_task *task = change->out;
    i32 cpu = history->scheduler.cpu;
    vec_extend(&history->before_idle, (size_t)cpu + 1, 0);
    struct sched_task *before = history->before_idle.items[cpu];
    history->before_idle.items[cpu] = task->tid ? task : NULL;

    struct turn turn = {change, history->scheduler.now, task->wait, task->delay, change->run};
    if (!cut_to_span(history, &turn))
        return;
    history->start = history->start ?: turn.time - known_or_zero(turn.run);
    history->end = turn.time;
    if (!allows(&history->filter->cpus, cpu) || (history->idle_only && task->tid) ||
        !selects(history, history->idle_only && before ? before : task, change->priority))
        return;
    add_turn(task_item(&history->live, task), &turn, task->waited_as);
    if (history->idle_only && before && before->alive)
        add_turn(task_item(&history->live, before), &turn, task->waited_as);
    if (history->on_turn)
        history->on_turn(history->context, &turn);
}

static void on_wakeup(void *context, struct sched_task *task, struct sched_task *waker,
                      bool by_interrupt)
{
    struct history *history = context;
    if (history->on_wakeup && shows_event(history, task, waker))
        history->on_wakeup(history->context, task, waker);
}

static void on_migration(void *context, struct sched_task *task, struct sched_task *mover, i32 from,
                         i32 to)
{
    struct history *history = context;
    if (!shows_event(history, task, mover))
        return;
    task_item(&history->live, task)->migrations++;
    if (history->on_migration)
        history->on_migration(history->context, task, mover, from, to);
}

static void on_loss(void *context, u64 count)
{
    struct history *history = context;
    if (history->on_loss)
        history->on_loss(history->context, count);
}

static void on_end(void *context, struct sched_task *task)
{
    struct history *history = context;
    struct turn_sums *own = task_item(&history->live, task), sums = *own;
    *own = (struct turn_sums){0};
    if (!sums.count)
        return;
    sums.comm = task->comm;
    sums.tid = task->tid;
    sums.pid = task->pid;
    sums.parent = task->parent;
    sums.cpu = task->cpu;
    sums.average = sums.run / sums.count;
    sums.deviation = series_noise(&sums.runs);
    turn_sums_vec *all = task->tid ? &history->tasks : &history->idle;
    vec_push(all, sums);
}

struct error *history_read(struct history *history, struct stream *stream, const int *stop)
{
    static const struct sched_observer observer = {.switched = on_switch,
                                                   .woke = on_wakeup,
                                                   .migrated = on_migration,
                                                   .ended = on_end,
                                                   .lost = on_loss};
    const struct filter *filter = history->filter;
    if (filter->spans.count > 1)
        return error_new("--time takes one span here");
    history->from = filter->spans.count ? filter->spans.items->start : 0;
    history->to = filter->spans.count ? filter->spans.items->end : UINT64_MAX;
    history->scheduler = (struct scheduler){&observer, history};
    return scheduler_read(&history->scheduler, stream, stop);
}

void history_deinit(struct history *history)
{
    vec_free(&history->tasks);
    vec_free(&history->idle);
    vec_free(&history->live);
    vec_free(&history->before_idle);
    scheduler_deinit(&history->scheduler);
}

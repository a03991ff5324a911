#include "analysis/sched/scheduler.h"

#include "analysis/sched/task_table.h"
#include "base/clock.h"
#include "host/cpus.h"

#include <ctype.h>

enum {
    PATCHY_FROM = 10,                  // one missed switch in so many
    IN_INTERRUPT = 0x08 | 0x10 | 0x40, // in common_flags: hard, soft, NMI
};

#define TELL(scheduler, what, ...)                                                                \
    ((scheduler)->observer->what ? (scheduler)->observer->what((scheduler)->context, __VA_ARGS__) \
                                 : (void)0)

// ---- States

// From a time that is 0 if it was not seen, until now.
static u64 measure(struct scheduler *scheduler, const struct sched_task *task, u64 start)
{
    bool spoiled = start && start < scheduler->lost_at;
    scheduler->flaws.dropped_times += spoiled && task->tid;
    return start && !spoiled ? scheduler->now - start : UNKNOWN_TIME;
}

static void change_state(struct scheduler *scheduler, struct sched_task *task,
                         enum task_state state)
{
    if (task->state != TASK_UNSEEN && task->since >= scheduler->lost_at)
        TELL(scheduler, spent, task);
    task->state = state;
    task->since = scheduler->now;
}

// Where it was on a CPU, nothing is known to be now.
static void vacate(struct scheduler *scheduler, const struct sched_task *task)
{
    if (task->cpu >= 0 && scheduler->cpus.items[task->cpu].current == task)
        scheduler->cpus.items[task->cpu].current = NULL;
}

static void lose_track(struct scheduler *scheduler, struct sched_task *task)
{
    vacate(scheduler, task);
    task->state = TASK_UNSEEN;
    task->in_at = task->out_at = task->ready_at = task->early_wakeup = 0;
    task->wait = task->delay = UNKNOWN_TIME;
}

static void end_task(struct scheduler *scheduler, struct sched_task *task)
{
    change_state(scheduler, task, TASK_UNSEEN);
    TELL(scheduler, ended, task);
    vacate(scheduler, task);
    task->alive = false;
    map_remove(&scheduler->by_tid, (u32)task->tid);
    vec_push(&scheduler->free_slots, task->slot);
}

// sched_waking fires before the waker learns whether the task is still on its CPU. Mostly such a
// task then stays there. If it leaves all the same and is not woken again, that wakeup was for this
// sleep. Where wakeups may be missing, only one just before the switch is believed.
static bool was_woken_early(const struct scheduler *scheduler, const struct sched_task *task)
{
    bool is_partial = scheduler->follows_tasks || scheduler->flaws.missed_switches;
    return task->early_wakeup && task->out_at && !task->ready_at &&
           task->early_wakeup >= scheduler->lost_at &&
           task->out_at - task->early_wakeup <= (is_partial ? 20 * MICROSECOND : 10 * MILLISECOND);
}

static void arrive(struct scheduler *scheduler, struct sched_task *task)
{
    struct sched_cpu *cpu = &scheduler->cpus.items[scheduler->cpu];
    if (task->state == TASK_RUNNING)
        lose_track(scheduler, task);
    if (cpu->current)
        lose_track(scheduler, cpu->current);
    if (was_woken_early(scheduler, task)) {
        task->state = TASK_RUNNABLE;
        task->ready_at = task->out_at;
    }
    task->early_wakeup = 0;
    task->wait = measure(scheduler, task, task->out_at);
    task->delay = measure(scheduler, task, task->ready_at);
    task->waited_as = task->out_letter;
    scheduler->flaws.missed_wakeups += task->tid && task->out_at && !task->ready_at;
    change_state(scheduler, task, TASK_RUNNING);
    task->in_at = scheduler->now;
    task->cpu = scheduler->cpu;
    cpu->current = task;
    TELL(scheduler, arrived, task);
    task->has_run = true;
}

// The task is on this CPU. If nothing has been heard of either, it has been there all along.
static bool confirm_running(struct scheduler *scheduler, struct sched_task *task)
{
    struct sched_cpu *cpu = &scheduler->cpus.items[scheduler->cpu];
    task->is_recorded = true;
    if (!cpu->current && task->state == TASK_UNSEEN && !task->has_run) {
        task->state = TASK_RUNNING;
        task->cpu = scheduler->cpu;
        task->has_run = true;
        cpu->current = task;
    }
    return cpu->current == task;
}

// ---- Events

bool scheduler_advance(struct scheduler *scheduler, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    if (unlikely(sample->cpu < 0 || sample->cpu > HIGHEST_CPU || !sample->time ||
                 sample->time > INT64_MAX)) {
        scheduler->stream->quality.damaged_records++;
        return false;
    }
    vec_extend(&scheduler->cpus, (size_t)sample->cpu + 1, 0);
    scheduler->cpu = sample->cpu;
    scheduler->flaws.unordered += sample->time < scheduler->now;
    scheduler->now = MAX(scheduler->now, sample->time);
    if (unlikely(!scheduler->first)) {
        scheduler->first = scheduler->now;
        vec_each (event, &scheduler->stream->header->events)
            scheduler->follows_tasks |= (*event)->attr.context_switch;
    }
    return true;
}

enum {
    SWITCH_OUT_TID,
    SWITCH_OUT_COMM,
    SWITCH_IN_TID,
    SWITCH_IN_COMM,
    SWITCH_STATE,
    SWITCH_OUT_PRIORITY,
    SWITCH_IN_PRIORITY
};

// The bits have changed over the years, so the recorded kernel is asked how it would print them.
static char state_letter(struct scheduler *scheduler, const struct traced *event)
{
    u64 bits = event->values[SWITCH_STATE];
    u32 letter = map_get(&scheduler->letters, bits);
    if (likely(letter != NO_ID))
        return (char)letter;
    autobuffer struct buffer text = {0};
    put_trace_field(&text, event->tracepoint, event->fields[SWITCH_STATE],
                    event->moment->sample.raw, NULL);
    letter = (u8)*buffer_string(&text);
    if (letter > 'z' || !isalpha((int)letter))
        letter = (u8) "RSDTtXZPI"[__builtin_ffs((u8)bits)];
    map_set(&scheduler->letters, bits, letter);
    return (char)letter;
}

// Switch records have the ids of the recorder's PID namespace. Until a task's first switch showed
// its other id, it went by a stand-in.
static void learn_alias(struct scheduler *scheduler, i32 alias, const struct sched_task *task)
{
    struct sched_cpu *cpu = &scheduler->cpus.items[scheduler->cpu];
    struct sched_task *stand_in = cpu->current;
    map_set(&scheduler->aliases, (u32)alias, (u32)task->tid);
    if (stand_in && stand_in->tid == alias) {
        lose_track(scheduler, stand_in);
        stand_in->is_recorded = cpu->has_switched = false;
        end_task(scheduler, stand_in);
    }
}

static i32 real_tid(const struct scheduler *scheduler, i32 tid)
{
    u32 real = map_get(&scheduler->aliases, (u32)tid);
    return real == NO_ID ? tid : (i32)real;
}

static void on_switch(void *context, const struct traced *event)
{
    struct scheduler *scheduler = context;
    if (!scheduler_advance(scheduler, event->moment))
        return;
    struct sched_task *out = named_task(scheduler, event, SWITCH_OUT_TID);
    scheduler_current(scheduler, event, out->tid);
    i32 own_tid = event->moment->sample.tid;
    if (unlikely(scheduler->follows_tasks && own_tid != out->tid && own_tid > 0))
        learn_alias(scheduler, own_tid, out);
    struct sched_cpu *cpu = &scheduler->cpus.items[scheduler->cpu];
    if (!confirm_running(scheduler, out)) {
        scheduler->flaws.missed_switches += cpu->has_switched; // CPUs start at different times
        lose_track(scheduler, out);
    }
    cpu->has_switched = true;
    char letter = state_letter(scheduler, event);
    struct sched_switch change = {
        .moment = event->moment,
        .out = out,
        .in = named_task(scheduler, event, SWITCH_IN_TID),
        .letter = letter,
        .priority = (i32)event->values[SWITCH_OUT_PRIORITY],
        .run = measure(scheduler, out, out->in_at),
    };
    vacate(scheduler, out);
    change_state(scheduler, out,
                 letter == 'R'   ? TASK_RUNNABLE
                 : letter == 'D' ? TASK_BLOCKED
                                 : TASK_SLEEPING);
    out->out_at = scheduler->now;
    out->ready_at = letter == 'R' ? scheduler->now : 0;
    out->out_letter = letter;
    out->has_run = true;
    if (!scheduler->follows_tasks && change.in != out)
        arrive(scheduler, change.in);
    scheduler->switches++;
    TELL(scheduler, switched, &change);
    out->before_migration = 0;
    change.in->priority = (i32)event->values[SWITCH_IN_PRIORITY];
    if (out->tid && (letter == 'X' || letter == 'Z' || letter == 'x'))
        end_task(scheduler, out);
}

// The other events have these first.
enum {
    TASK_TID,
    TASK_COMM,
    CURRENT_TID,
    OWN_FIELD
};

// If the tid's last owner is still thought to be alive, its end was not recorded.
static struct sched_task *newborn(struct scheduler *scheduler, const struct traced *event)
{
    struct sched_task *task = find_task(scheduler, (i32)event->values[TASK_TID]);
    if (task->has_run && task->tid) {
        lose_track(scheduler, task);
        end_task(scheduler, task);
    }
    task = named_task(scheduler, event, TASK_TID);
    if (task->state == TASK_UNSEEN)
        task->since = scheduler->now;
    return task;
}

// A task is also woken when it was only about to sleep, and then nothing changes yet.
static void wake(struct scheduler *scheduler, const struct traced *event, struct sched_task *task)
{
    struct sched_task *waker = scheduler_current(scheduler, event, (i32)event->values[CURRENT_TID]);
    scheduler->wakeups++;
    TELL(scheduler, woke, task, waker, !waker->tid || event->values[OWN_FIELD] & IN_INTERRUPT);
    if (task->state == TASK_RUNNING && task->cpu != scheduler->cpu)
        task->early_wakeup = scheduler->now;
    if (task->state == TASK_RUNNING || task->state == TASK_RUNNABLE)
        return;
    if (task->state == TASK_UNSEEN && !task->has_run && task->since < scheduler->now)
        task->state = TASK_SLEEPING;
    change_state(scheduler, task, TASK_RUNNABLE);
    task->ready_at = scheduler->now;
}

static void on_wakeup(void *scheduler, const struct traced *event)
{
    if (scheduler_advance(scheduler, event->moment))
        wake(scheduler, event, named_task(scheduler, event, TASK_TID));
}

static void on_first_wakeup(void *scheduler, const struct traced *event)
{
    if (scheduler_advance(scheduler, event->moment))
        wake(scheduler, event, newborn(scheduler, event));
}

static void on_fork(void *scheduler, const struct traced *event)
{
    if (scheduler_advance(scheduler, event->moment))
        newborn(scheduler, event);
}

static void on_migration(void *context, const struct traced *event)
{
    struct scheduler *scheduler = context;
    if (!scheduler_advance(scheduler, event->moment))
        return;
    struct sched_task *task = named_task(scheduler, event, TASK_TID);
    struct sched_task *mover = scheduler_current(scheduler, event, (i32)event->values[CURRENT_TID]);
    if (task->ready_at && task->state != TASK_RUNNING)
        task->before_migration = scheduler->now - task->ready_at;
    TELL(scheduler, migrated, task, mover, (i32)event->values[OWN_FIELD],
         (i32)event->values[OWN_FIELD + 1]);
}

static void on_runtime(void *context, const struct traced *event)
{
    struct scheduler *scheduler = context;
    if (!scheduler_advance(scheduler, event->moment))
        return;
    struct sched_task *task = find_task(scheduler, (i32)event->values[TASK_TID]);
    if (!*task->comm)
        named_task(scheduler, event, TASK_TID);
    if (event->values[CURRENT_TID] == event->values[TASK_TID])
        confirm_running(scheduler, task);
    TELL(scheduler, charged, task, event->values[OWN_FIELD]);
}

// A task's own events are closed before its last switch, so this stands for that.
static void on_exit_record(struct scheduler *scheduler, const struct moment *moment, i32 tid)
{
    u32 slot = map_get(&scheduler->by_tid, (u32)tid);
    if (slot == NO_ID || !scheduler_advance(scheduler, moment))
        return;
    struct sched_task *task = scheduler->tasks.items[slot];
    if (task->state == TASK_RUNNING) {
        struct sched_switch change = {
            moment, task, NULL, 'X', task->priority, measure(scheduler, task, task->in_at)};
        if (task->tid == moment->sample.tid)
            adopt(scheduler, task, moment->thread);
        TELL(scheduler, switched, &change);
    }
    end_task(scheduler, task);
}

static void on_record(void *context, const struct moment *moment)
{
    struct scheduler *scheduler = context;
    const struct header *header = scheduler->stream->header;
    const struct record *record = &moment->record;
    struct task_record life;
    if (record->type == PERF_RECORD_FORK && decode_task(header, record, &life) &&
        life.parent_pid >= 0) {
        map_set(&scheduler->parents, (u32)life.tid, life.parent_pid);
    } else if (record->type == PERF_RECORD_EXIT && scheduler->follows_tasks &&
               decode_task(header, record, &life)) {
        on_exit_record(scheduler, moment, real_tid(scheduler, life.tid));
    } else if (record->type == PERF_RECORD_LOST && scheduler_advance(scheduler, moment)) {
        scheduler->lost_at = scheduler->now;
        TELL(scheduler, lost, decode_lost(header, record));
    } else if (record->type == PERF_RECORD_SWITCH_CPU_WIDE &&
               scheduler_advance(scheduler, moment)) {
        scheduler->follows_tasks = false;
    } else if (record->type == PERF_RECORD_SWITCH &&
               !(record->misc & PERF_RECORD_MISC_SWITCH_OUT) &&
               scheduler_advance(scheduler, moment)) {
        // The tracepoint for this fired in the task before, which may not be recorded.
        struct sched_task *task = find_task(scheduler, real_tid(scheduler, moment->sample.tid));
        if (task->tid == moment->sample.tid)
            adopt(scheduler, task, moment->thread);
        task->is_recorded = true;
        arrive(scheduler, task);
    }
}

static const struct trace_handler own_handlers[] = {
    {SWITCH_EVENT,
     on_switch,
     {"prev_pid", "prev_comm", "next_pid", "next_comm", "prev_state", "prev_prio", "next_prio"}},
    {"sched:sched_waking", on_wakeup, {"pid", "comm", "common_pid", "common_flags"}},
    {"sched:sched_wakeup",
     on_wakeup,
     {"pid", "comm", "common_pid", "common_flags"},
     .unless = "sched:sched_waking"},
    {"sched:sched_wakeup_new", on_first_wakeup, {"pid", "comm", "common_pid", "common_flags"}},
    {"sched:sched_process_fork", on_fork, {"child_pid", "child_comm"}},
    {"sched:sched_migrate_task",
     on_migration,
     {"pid", "?comm", "common_pid", "orig_cpu", "dest_cpu"}},
    {"sched:sched_stat_runtime", on_runtime, {"pid", "?comm", "common_pid", "runtime"}},
};

void scheduler_begin(struct scheduler *scheduler, struct stream *stream,
                     const struct trace_handler *more)
{
    for (size_t i = 0; i < ARRAY_SIZE(own_handlers); i++)
        vec_push(&scheduler->table, own_handlers[i]);
    for (; more && more->event; more++)
        vec_push(&scheduler->table, *more);
    vec_push(&scheduler->table, (struct trace_handler){0});
    scheduler->stream = stream;
    scheduler->handlers = (struct handlers){scheduler->table.items, scheduler, .other = on_record};
}

void scheduler_finish(struct scheduler *scheduler)
{
    // Where much is missing, silence does not mean that a task stayed as it was.
    bool is_patchy = scheduler->flaws.missed_switches > scheduler->switches / PATCHY_FROM;
    bool has_all =
        !scheduler->follows_tasks && (!scheduler->flaws.missed_switches || scheduler->lost_at);
    vec_each (task, &scheduler->tasks) {
        if (!(*task)->alive)
            continue;
        (*task)->is_recorded |= has_all;
        if (is_patchy || !(*task)->is_recorded)
            lose_track(scheduler, *task);
        end_task(scheduler, *task);
    }
}

struct error *scheduler_read(struct scheduler *scheduler, struct stream *stream, const int *stop)
{
    scheduler_begin(scheduler, stream, NULL);
    scheduler->handlers.stop = stop;
    TRY(handlers_read(&scheduler->handlers, stream));
    scheduler_finish(scheduler);
    return NULL;
}

void scheduler_deinit(struct scheduler *scheduler)
{
    vec_each (task, &scheduler->tasks)
        free(*task);
    vec_free(&scheduler->tasks);
    vec_free(&scheduler->table);
    handlers_deinit(&scheduler->handlers);
    vec_free(&scheduler->cpus);
    vec_free(&scheduler->free_slots);
    vec_free(&scheduler->used_tids);
    map_deinit(&scheduler->by_tid);
    map_deinit(&scheduler->parents);
    map_deinit(&scheduler->aliases);
    map_deinit(&scheduler->letters);
}

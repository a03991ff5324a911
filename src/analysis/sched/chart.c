#include "analysis/sched/chart.h"

#include "host/cpus.h"

#include <errno.h>

#define OPEN_END UINT64_MAX
#define LEAVES_IDLE UINT32_MAX

const char *const io_calls[IO_FAILED][7] = {
    [IO_READ] = {"read", "pread64", "readv", "preadv"},
    [IO_WRITE] = {"write", "pwrite64", "writev", "pwritev"},
    [IO_SYNC] = {"sync", "sync_file_range", "fsync", "msync", "fdatasync"},
    [IO_RECEIVE] = {"recvfrom", "recvmsg", "recvmmsg"},
    [IO_SEND] = {"sendto", "sendmsg", "sendmmsg"},
    [IO_POLL] = {"epoll_wait", "epoll_pwait", "poll", "ppoll", "select", "pselect6"},
};

static u32 index_of(struct chart *chart, const struct sched_task *task)
{
    u32 *place = task_item(&chart->task_by_slot, task);
    if (!*place) {
        vec_push(&chart->tasks, (struct chart_task){0});
        *place = chart->tasks.count;
    }
    return *place - 1;
}

static struct chart_task *task_of(struct chart *chart, const struct sched_task *task)
{
    u32 index = index_of(chart, task);
    return &chart->tasks.items[index];
}

static struct chart_cpu *cpu_of(struct chart *chart, size_t cpu)
{
    vec_extend(&chart->cpus, cpu + 1, 0);
    return &chart->cpus.items[cpu];
}

static struct bar *open_bar(bar_vec *bars)
{
    return bars->count && vec_last(bars)->end == OPEN_END ? vec_last(bars) : NULL;
}

// ---- Tasks

static void on_spent(void *context, struct sched_task *task)
{
    struct chart *chart = context;
    struct bar bar = {task->since, chart->scheduler.now, task->state, (u32)task->cpu};
    if (!task->tid || bar.start == bar.end)
        return;
    bar_vec *states = &task_of(chart, task)->states;
    vec_push(states, bar);
    if (task->state == TASK_RUNNING) {
        bar_vec *turns = &cpu_of(chart, task->cpu)->turns;
        bar.detail = index_of(chart, task);
        vec_push(turns, bar);
    }
}

static void on_wakeup(void *context, struct sched_task *task, struct sched_task *waker,
                      bool by_interrupt)
{
    struct chart *chart = context;
    if (!task->tid || task->state == TASK_RUNNING || task->state == TASK_RUNNABLE)
        return;
    struct chart_wakeup wakeup = {chart->scheduler.now,
                                  by_interrupt ? NO_ID : index_of(chart, waker)};
    struct chart_task *woken = task_of(chart, task);
    vec_push(&woken->wakeups, wakeup);
}

static void on_end(void *context, struct sched_task *task)
{
    struct chart *chart = context;
    if (!*task_item(&chart->task_by_slot, task))
        return;
    struct chart_task *own = task_of(chart, task);
    own->comm = task->comm;
    own->tid = task->tid;
    own->pid = task->pid;
    own->is_recorded = task->is_recorded || own->calls.count;
    own->calls.count -= open_bar(&own->calls) != NULL;
    chart->task_by_slot.items[task->slot] = 0;
}

// ---- Power

enum {
    POWER_STATE,
    POWER_CPU
};

static struct chart_cpu *powered_cpu(struct scheduler *scheduler, const struct traced *event)
{
    u64 cpu = event->values[POWER_CPU];
    return scheduler_advance(scheduler, event->moment) && cpu <= HIGHEST_CPU
               ? cpu_of(scheduler->context, cpu)
               : NULL;
}

static void change_level(bar_vec *bars, u64 now, u32 level)
{
    if (open_bar(bars))
        vec_last(bars)->end = now;
    if (level != LEAVES_IDLE)
        vec_push(bars, (struct bar){now, OPEN_END, 0, level});
}

static void on_idle(void *context, const struct traced *event)
{
    struct scheduler *scheduler = context;
    struct chart_cpu *cpu = powered_cpu(scheduler, event);
    if (cpu)
        change_level(&cpu->naps, scheduler->now, (u32)event->values[POWER_STATE]);
}

static void on_frequency(void *context, const struct traced *event)
{
    struct scheduler *scheduler = context;
    struct chart_cpu *cpu = powered_cpu(scheduler, event);
    if (cpu)
        change_level(&cpu->frequencies, scheduler->now, (u32)event->values[POWER_STATE]);
}

// ---- I/O

enum {
    CALLER_TID,
    CALL_RESULT
};

static enum io_kind kind_of_call(struct chart *chart, const struct tracepoint *tracepoint)
{
    u32 known = map_get(&chart->kind_by_tracepoint, tracepoint->id);
    for (enum io_kind kind = 0; known == NO_ID && kind < IO_FAILED; kind++)
        for (const char *const *call = io_calls[kind]; *call; call++)
            if (streq(*call, tracepoint->name + strlen(CALL_PREFIX)))
                map_set(&chart->kind_by_tracepoint, tracepoint->id, known = kind);
    return known;
}

static bar_vec *calls_of(struct scheduler *scheduler, const struct traced *event)
{
    if (!scheduler_advance(scheduler, event->moment) || !event->values[CALLER_TID])
        return NULL;
    return &task_of(scheduler->context,
                    scheduler_current(scheduler, event, (i32)event->values[CALLER_TID]))
                ->calls;
}

static void on_call(void *context, const struct traced *event)
{
    struct scheduler *scheduler = context;
    bar_vec *calls = calls_of(scheduler, event);
    if (!calls)
        return;
    calls->count -= open_bar(calls) != NULL; // its end was lost
    vec_push(calls, (struct bar){scheduler->now, OPEN_END,
                                 kind_of_call(scheduler->context, event->tracepoint)});
}

static void on_return(void *context, const struct traced *event)
{
    struct scheduler *scheduler = context;
    const struct chart *chart = scheduler->context;
    bar_vec *calls = calls_of(scheduler, event);
    if (!calls || !open_bar(calls))
        return;
    struct bar call = vec_pop(calls), *last = calls->count ? vec_last(calls) : NULL;
    i64 result = (i64)event->values[CALL_RESULT];
    if ((result == -EAGAIN && chart->skips_eagain) || call.start < scheduler->lost_at)
        return;
    call.end = scheduler->now;
    call.detail = result < 0 ? (u32) - (u64)result : call.kind == IO_POLL ? 0 : (u32)result;
    call.kind = result < 0 ? IO_FAILED : call.kind;
    if (last && result >= 0 && last->kind == call.kind &&
        call.start - last->end <= chart->merge_distance &&
        last->detail <= UINT32_MAX - call.detail) {
        last->end = call.end;
        last->detail += call.detail;
    } else {
        vec_push(calls, call);
    }
}

// ---- Reading

void chart_begin(struct chart *chart, struct stream *stream)
{
    static const struct sched_observer observer = {
        .woke = on_wakeup, .spent = on_spent, .ended = on_end};
    autovec VEC(struct trace_handler) more = {0};
    vec_push(&more, (struct trace_handler){IDLE_EVENT, on_idle, {"state", "cpu_id"}});
    vec_push(&more, (struct trace_handler){FREQUENCY_EVENT, on_frequency, {"state", "cpu_id"}});
    for (enum io_kind kind = 0; kind < IO_FAILED; kind++) {
        for (const char *const *call = io_calls[kind]; *call; call++) {
            char *entry = *vec_push(&chart->event_names, xasprintf(CALL_PREFIX "%s", *call));
            char *exit = *vec_push(&chart->event_names, xasprintf(RETURN_PREFIX "%s", *call));
            vec_push(&more, (struct trace_handler){entry, on_call, {"common_pid"}});
            vec_push(&more, (struct trace_handler){exit, on_return, {"common_pid", "ret"}});
        }
    }
    vec_push(&more, (struct trace_handler){0});
    chart->scheduler = (struct scheduler){&observer, chart};
    scheduler_begin(&chart->scheduler, stream, more.items);
}

void chart_finish(struct chart *chart)
{
    scheduler_finish(&chart->scheduler);
    chart->start = chart->scheduler.first;
    chart->end = chart->scheduler.now;
    vec_extend(&chart->cpus, chart->scheduler.cpus.count, 0);
    vec_each (cpu, &chart->cpus) {
        change_level(&cpu->naps, chart->end, LEAVES_IDLE);
        change_level(&cpu->frequencies, chart->end, LEAVES_IDLE);
    }
}

struct error *chart_read(struct chart *chart, struct stream *stream)
{
    chart_begin(chart, stream);
    TRY(handlers_read(&chart->scheduler.handlers, stream));
    chart_finish(chart);
    return NULL;
}

void chart_deinit(struct chart *chart)
{
    vec_each (task, &chart->tasks) {
        vec_free(&task->states);
        vec_free(&task->calls);
        vec_free(&task->wakeups);
    }
    vec_each (cpu, &chart->cpus) {
        vec_free(&cpu->turns);
        vec_free(&cpu->naps);
        vec_free(&cpu->frequencies);
    }
    vec_free(&chart->tasks);
    vec_free(&chart->cpus);
    vec_free(&chart->task_by_slot);
    map_deinit(&chart->kind_by_tracepoint);
    string_vec_free(&chart->event_names);
    scheduler_deinit(&chart->scheduler);
}

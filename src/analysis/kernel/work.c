#include "analysis/kernel/work.h"

#include "stream/filter.h"

// An interrupt or a softirq has one on each CPU. A work item has one in all, since it may be queued
// on one CPU and run on another.
struct work_state {
    u64 raised, started, delay; // 0 while it is not
    const char *name;
};

static struct work_state *state_of(struct works *works, enum work_kind kind,
                                   const struct traced *event)
{
    u64 key[] = {kind, event->values[0], kind == WORK_ITEM ? 0 : event->moment->sample.cpu};
    u32 id = intern_bytes(&works->keys, key, sizeof key);
    vec_extend(&works->states, id + 1, 0);
    return &works->states.items[id];
}

static void put_name(struct works *works, enum work_kind kind, const struct traced *event)
{
    static const char *const softirqs[] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                           "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};
    const struct kernel_namer *namer = &works->stream->kernel_namer;
    u64 number = event->values[0], start;
    const char *function =
        kind == WORK_ITEM ? namer->find(namer->context, event->values[1], &start) : NULL;
    struct bytes device = kind == WORK_IRQ ? traced_text(event, 1) : bytes_of("", 0);
    if (kind == WORK_IRQ)
        put_format(&works->text, "%.*s:%" PRIu64, (int)device.left, device.at, number);
    else if (kind == WORK_SOFTIRQ)
        put_format(&works->text, "(s)%s:%" PRIu64,
                   number < ARRAY_SIZE(softirqs) ? softirqs[number] : "", number);
    else if (function)
        put_format(&works->text, "(w)%s", function);
    else
        put_format(&works->text, "(w)%#" PRIx64, number);
}

// --name is without the kind and the number.
static bool is_chosen(const struct works *works, const char *name)
{
    if (!works->name)
        return true;
    name += *name == '(' ? strlen("(s)") : 0;
    size_t length = strlen(works->name);
    return starts_with(name, works->name) && (!name[length] || name + length == strrchr(name, ':'));
}

static void on_raise(struct works *works, enum work_kind kind, const struct traced *event)
{
    struct work_state *state = state_of(works, kind, event);
    state->raised = state->raised ?: event->moment->sample.time;
}

static void on_start(struct works *works, enum work_kind kind, const struct traced *event)
{
    struct work_state *state = state_of(works, kind, event);
    u64 now = event->moment->sample.time;
    works->text.size = 0;
    put_name(works, kind, event);
    works->unpaired += state->started && works->kinds & kind;
    *state = (struct work_state){
        0, now, state->raised && state->raised <= now ? now - state->raised : UINT64_MAX,
        intern_text(&works->names, buffer_string(&works->text))};
}

static void add_time(struct work_times *times, u64 start, u64 end)
{
    times->total += end - start;
    times->mean = times->total / ++times->count;
    if (times->count == 1 || end - start > times->longest)
        *times =
            (struct work_times){times->count, times->total, times->mean, end - start, start, end};
}

static void on_end(struct works *works, enum work_kind kind, const struct traced *event)
{
    struct work_state *state = state_of(works, kind, event);
    const struct sample *sample = &event->moment->sample;
    struct work_run run = {
        state->name, sample->cpu, state->started, sample->time, sample->time - state->started,
        state->delay};
    state->started = 0;
    bool is_paired = run.start && run.start <= run.end;
    works->unpaired += !is_paired && works->kinds & kind;
    if (!is_paired || !(works->kinds & kind) || !is_chosen(works, run.name))
        return;
    u32 id = map_intern(&works->by_place, pair_key(intern(&works->names, run.name), run.cpu),
                        works->list.count);
    if (id == works->list.count)
        vec_push(&works->list, (struct kernel_work){run.name, run.cpu});
    add_time(&works->list.items[id].run, run.start, run.end);
    if (run.delay != UINT64_MAX)
        add_time(&works->list.items[id].delay, run.start - run.delay, run.start);
    works->first = MIN(works->first ?: run.start, run.start);
    works->last = run.end;
    if (works->on_run)
        works->on_run(works->context, &run);
}

#define HANDLER(step, kind)                                                 \
    static void on_##step##_##kind(void *works, const struct traced *event) \
    {                                                                       \
        on_##step(works, kind, event);                                      \
    }
HANDLER(start, WORK_IRQ)
HANDLER(end, WORK_IRQ)
HANDLER(raise, WORK_SOFTIRQ)
HANDLER(start, WORK_SOFTIRQ)
HANDLER(end, WORK_SOFTIRQ)
HANDLER(raise, WORK_ITEM)
HANDLER(start, WORK_ITEM)
HANDLER(end, WORK_ITEM)

// What was under way may have ended, and begun again, among the records that were lost.
static void on_other(void *context, const struct moment *moment)
{
    struct works *works = context;
    if (moment->record.type == PERF_RECORD_LOST)
        vec_each (state, &works->states)
            *state = (struct work_state){0};
}

struct error *works_read(struct works *works, struct stream *stream, const struct filter *filter)
{
    static const struct trace_handler table[] = {
        {"irq:irq_handler_entry", on_start_WORK_IRQ, {"irq", "name"}},
        {"irq:irq_handler_exit", on_end_WORK_IRQ, {"irq"}},
        {"irq:softirq_raise", on_raise_WORK_SOFTIRQ, {"vec"}},
        {"irq:softirq_entry", on_start_WORK_SOFTIRQ, {"vec"}},
        {"irq:softirq_exit", on_end_WORK_SOFTIRQ, {"vec"}},
        {"workqueue:workqueue_activate_work", on_raise_WORK_ITEM, {"work"}},
        {"workqueue:workqueue_execute_start", on_start_WORK_ITEM, {"work", "function"}},
        {"workqueue:workqueue_execute_end", on_end_WORK_ITEM, {"work"}},
        {0},
    };
    works->stream = stream;
    scoped(handlers_deinit) struct handlers handlers = {table, works, filter, on_other};
    return handlers_read(&handlers, stream);
}

void works_deinit(struct works *works)
{
    vec_free(&works->list);
    interner_deinit(&works->names);
    interner_deinit(&works->keys);
    map_deinit(&works->by_place);
    vec_free(&works->states);
    buffer_free(&works->text);
}

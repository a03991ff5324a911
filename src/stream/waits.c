// Follows each thread from state to state. Getting ready for that is in waits_start.c.
#include "stream/waits.h"

#include "base/clock.h"
#include "capture/drain.h"
#include "stream/rewrite.h"

// A killed recorder loses this much of a wait that goes on.
#define SETTLE_EVERY SECOND
// A thread that is woken on its way to sleep leaves its CPU within this time, if at all.
#define EARLY_WAKEUP_MAX MILLISECOND

enum {
    PERIODS_UNCHARGED_MAX = 16, // a thread that has run for longer is not being sampled
    SAMPLE_HEAD_MAX = 256,
};

// ---- Writing

// The clock's samples may have other fields, which are empty here.
static void put_last_fields(struct buffer *out, u64 type)
{
    const u64 earlier = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                        PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
                        PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;
    if (type & PERF_SAMPLE_RAW)
        put_bytes(out, (u32[]){sizeof(u32), 0}, sizeof(u64));
    for (int count = __builtin_popcountll(type & ~earlier); count; count--)
        put_u64(out, 0);
}

static void write_time(struct waits *waits, const struct waiter *waiter, u64 length,
                       enum thread_state state, const struct waker *waker)
{
    const struct recorded_event *event = waits->stream->header->events.items[waits->events[state]];
    bool has_stack = state != STATE_RUNNING && waiter->chain.size;
    struct step place = has_stack ? waiter->place : (struct step){0};
    u64 type = event->attr.sample_type;
    struct buffer *out = &waits->stream->own_records;
    size_t start = record_begin(out, PERF_RECORD_SAMPLE,
                                place.in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
    put_u64(out, event->ids.items[0]);
    put_u64(out, place.address);
    put_bytes(out, (i32[]){waiter->pid, waiter->tid}, sizeof(u64));
    put_u64(out, waits->now);
    if (type & PERF_SAMPLE_ADDR)
        put_u64(out, 0);
    put_bytes(out, (i32[]){waiter->cpu, 0}, sizeof(u64));
    put_u64(out, length);
    if (has_stack)
        put_bytes(out, waiter->chain.data, waiter->chain.size);
    else if (type & PERF_SAMPLE_CALLCHAIN)
        put_u64(out, 0);
    put_last_fields(out, type);
    if (event_has_wakers(event))
        encode_waker(out, start, waker);
    record_end(out, start);
}

// ---- Time

// `waker` is for a thread that sleeps.
static void advance(struct waits *waits, struct waiter *waiter, struct waker *waker)
{
    u64 length = waits->counting ? waits->now - waiter->since : 0;
    bool sleeps_on = waiter->state == STATE_SLEEPING && waker->kind == WAKER_PENDING;
    waiter->since = waits->now;
    waker->earlier = waiter->slept;
    waiter->slept = sleeps_on ? waiter->slept + length : 0;
    if (waiter->state == STATE_RUNNING)
        waiter->uncharged += waits->request.wall ? length : 0;
    else if (length || (waker->earlier && !sleeps_on))
        write_time(waits, waiter, length, waiter->state, waker);
}

static void change(struct waits *waits, struct waiter *waiter, enum thread_state state)
{
    advance(waits, waiter, &(struct waker){WAKER_UNKNOWN});
    waiter->state = state;
    if (state == STATE_RUNNING)
        waiter->chain.size = 0;
}

static u64 clock_period(const struct waits *waits)
{
    const struct perf_event_attr *attr = &waits->stream->header->events.items[0]->attr;
    return attr->freq ? SECOND / attr->sample_freq : attr->sample_period;
}

static void settle(struct waits *waits, struct waiter *waiter, bool ends)
{
    advance(waits, waiter, &(struct waker){ends ? WAKER_NONE : WAKER_PENDING});
    if (waiter->uncharged &&
        (ends || waiter->uncharged / PERIODS_UNCHARGED_MAX > clock_period(waits))) {
        waiter->unsampled += waiter->uncharged;
        waiter->uncharged = 0;
    }
    if (waiter->unsampled)
        write_time(waits, waiter, waiter->unsampled, STATE_RUNNING, NULL);
    waiter->unsampled = 0;
}

static void settle_all(struct waits *waits, bool ends)
{
    vec_each (waiter, &waits->waiters)
        settle(waits, waiter, ends);
    waits->settled = waits->now;
}

static void pass_time(struct waits *waits, u64 time)
{
    u64_vec *toggles = &waits->toggles;
    while (toggles->count && toggles->items[0] <= time) {
        waits->now = MAX(waits->now, toggles->items[0]);
        settle_all(waits, true);
        waits->counting = !waits->counting;
        memmove(toggles->items, toggles->items + 1, --toggles->count * sizeof(u64));
    }
    waits->now = MAX(waits->now, time);
}

void waits_toggle(struct waits *waits, bool counting, u64 time)
{
    if (counting != (waits->counting ^ (waits->toggles.count % 2)))
        vec_push(&waits->toggles, time);
}

void waits_settle(struct waits *waits, u64 time, bool ends)
{
    pass_time(waits, time);
    if (ends || waits->now - waits->settled >= SETTLE_EVERY)
        settle_all(waits, ends);
}

// ---- Threads

static struct waiter *find(const struct waits *waits, u32 tid)
{
    u32 index = map_get(&waits->by_tid, tid);
    return index == NO_ID ? NULL : &waits->waiters.items[index];
}

static void end(struct waits *waits, struct waiter *waiter)
{
    settle(waits, waiter, true);
    buffer_free(&waiter->chain);
    map_set(&waits->by_tid, (u32)vec_last(&waits->waiters)->tid, waiter - waits->waiters.items);
    map_remove(&waits->by_tid, (u32)waiter->tid);
    *waiter = vec_pop(&waits->waiters);
}

struct waiter *waits_begin(struct waits *waits, i32 pid, i32 tid, enum thread_state state)
{
    struct waiter *namesake = find(waits, tid);
    if (namesake)
        end(waits, namesake);
    map_set(&waits->by_tid, (u32)tid, waits->waiters.count);
    return vec_push(&waits->waiters,
                    (struct waiter){.pid = pid, .tid = tid, .state = state, .since = waits->now});
}

// The thread that made a record, or NULL for the idle task and one that has reported its exit.
static struct waiter *maker(struct waits *waits, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    if (sample->tid <= 0 || moment->thread->exited)
        return NULL;
    struct waiter *waiter =
        find(waits, sample->tid) ?: waits_begin(waits, sample->pid, sample->tid, STATE_RUNNING);
    waiter->cpu = sample->cpu;
    return waiter;
}

// If it was thought to be waiting, records were lost, and it may have been anywhere since.
static struct waiter *runner(struct waits *waits, const struct moment *moment)
{
    struct waiter *waiter = maker(waits, moment);
    if (waiter && waiter->state != STATE_RUNNING)
        waiter->chain.size = 0;
    if (waiter) {
        advance(waits, waiter, &(struct waker){WAKER_UNKNOWN});
        waiter->state = STATE_RUNNING;
    }
    return waiter;
}

// ---- Records

// A wait belongs to the innermost user frame, since the kernel's is always the scheduler.
void waits_note_stop(struct waits *waits, struct waiter *waiter, const struct moment *moment)
{
    const step_vec *steps = &waits->callchain.steps;
    size_t user = 0;
    while (user < steps->count && steps->items[user].in_kernel)
        user++;
    waiter->place = steps->items[user < steps->count ? user : 0];
    waiter->chain.size = 0;
    if (waiter->place.address)
        rewrite_chain(&waiter->chain, moment, &waits->callchain, RECORD_MAX - SAMPLE_HEAD_MAX);
}

static void take_stop(struct waits *waits, const struct moment *moment)
{
    struct waiter *waiter = runner(waits, moment);
    if (!waiter)
        return;
    stream_callchain(waits->stream, moment, &waits->callchain);
    waits_note_stop(waits, waiter, moment);
}

static void take_wakeup(struct waits *waits, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    struct wakeup wakeup = {0};
    memcpy(&wakeup, sample->raw.at, MIN(sample->raw.left, sizeof wakeup));
    struct waiter *waiter = find(waits, wakeup.tid);
    if (waiter && waiter->state == STATE_RUNNING)
        waiter->woken_at = waits->now;
    if (!waiter || waiter->state != STATE_SLEEPING)
        return;
    struct waker waker = event_has_stacks(sample->event)
                             ? wakeups_find_waker(&waits->wakeups, waits->stream, moment, &wakeup)
                             : (struct waker){WAKER_UNKNOWN};
    advance(waits, waiter, &waker);
    waiter->state = STATE_RUNNABLE;
}

// Where the timer cannot fire, as in the kernel without privileges, a sample says nothing about the
// long gap before it.
static void take_tick(struct waits *waits, struct moment *moment)
{
    struct waiter *waiter = runner(waits, moment);
    if (!waiter)
        return;
    struct sample *sample = &moment->sample;
    bool is_blind = sample->event->attr.exclude_kernel || sample->event->attr.exclude_user;
    if (!is_blind || waiter->uncharged < sample->period + sample->period / 2)
        sample->period = waiter->uncharged;
    // The time that it took to copy a large stack is not that function's.
    const struct stack_copy *copy = drain_stack_copy(&moment->record);
    sample->period -= copy ? MIN(copy_excess_cost(copy, clock_period(waits)), sample->period) : 0;
    waiter->unsampled += waiter->uncharged - sample->period;
    waiter->uncharged = 0;
}

static void take_switch(struct waits *waits, const struct moment *moment)
{
    u16 misc = moment->record.misc;
    bool leaves = misc & PERF_RECORD_MISC_SWITCH_OUT;
    struct waiter *waiter = leaves ? runner(waits, moment) : maker(waits, moment);
    if (!waiter)
        return;
    // One that comes back without having been woken was woken before it left, or not seen to leave.
    bool woke_early = waiter->woken_at + EARLY_WAKEUP_MAX > waiter->since && !waiter->slept;
    if (!leaves && (waiter->state == STATE_RUNNING || woke_early))
        waiter->state = STATE_RUNNABLE;
    waiter->woken_at = leaves ? waiter->woken_at : 0;
    change(waits, waiter,
           !leaves                                      ? STATE_RUNNING
           : misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? STATE_RUNNABLE
                                                        : STATE_SLEEPING);
}

static void take_task(struct waits *waits, const struct moment *moment)
{
    struct task_record task;
    if (!decode_task(waits->stream->header, &moment->record, &task) || task.tid <= 0)
        return;
    struct waiter *leaver = find(waits, task.tid);
    if (moment->record.type == PERF_RECORD_EXIT && leaver)
        end(waits, leaver);
    else if (moment->record.type == PERF_RECORD_FORK && waits->follows_forks)
        waits_begin(waits, task.pid, task.tid, STATE_RUNNABLE)->cpu = moment->sample.cpu;
}

// A thread that calls exec takes its leader's id, and reports no exit under its own.
static void take_exec(struct waits *waits, const struct moment *moment)
{
    if (!find(waits, moment->sample.tid))
        for (size_t i = waits->waiters.count; i-- > 0;)
            if (waits->waiters.items[i].pid == moment->sample.pid)
                end(waits, &waits->waiters.items[i]);
    runner(waits, moment);
}

static bool take_sample(struct waits *waits, struct moment *moment)
{
    u32 event = moment->sample.event->index;
    if (event == waits->events[STATE_RUNNING])
        take_tick(waits, moment);
    else if (event == waits->events[STATE_SLEEPING])
        take_stop(waits, moment);
    else if (event == waits->events[STATE_RUNNABLE])
        take_wakeup(waits, moment);
    return event >= waits->events[STATE_SLEEPING];
}

bool waits_absorb(struct waits *waits, struct moment *moment)
{
    if (!moment->thread || !moment->sample.time)
        return false;
    pass_time(waits, moment->sample.time);
    switch (moment->record.type) {
    case PERF_RECORD_SAMPLE:
        return take_sample(waits, moment);
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        take_switch(waits, moment);
        return !waits->keeps_switches;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        take_task(waits, moment);
        return false;
    case PERF_RECORD_COMM:
        if (moment->record.misc & PERF_RECORD_MISC_COMM_EXEC)
            take_exec(waits, moment);
        return false;
    default:
        return false;
    }
}

void waits_deinit(struct waits *waits)
{
    vec_each (waiter, &waits->waiters)
        buffer_free(&waiter->chain);
    vec_free(&waits->waiters);
    map_deinit(&waits->by_tid);
    bpf_close(&waits->sleepers);
    wakeups_deinit(&waits->wakeups);
    vec_free(&waits->callchain.steps);
    vec_free(&waits->toggles);
}

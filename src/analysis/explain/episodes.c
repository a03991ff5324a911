#include "analysis/explain/episodes.h"

#include "base/clock.h"
#include "events/event.h"

#define PERIOD_MAX (UINT64_C(1) << 50) // two weeks; only damage makes a longer one
#define STALL_MIN (5 * MILLISECOND)

enum {
    STALL_PERIODS_MIN = 10,
    DEPTH_MAX = 256, // of the frames that are kept, from the innermost
};

static u32 find_thread(struct episodes *episodes, i32 pid, i32 tid, const char *comm)
{
    u32 id = map_intern(&episodes->thread_by_tid, (u32)tid, episodes->threads.count);
    if (id == episodes->threads.count)
        vec_push(&episodes->threads,
                 (struct episode_thread){pid, tid, intern_text(&episodes->names, comm),
                                         .last_sleep = NO_ID});
    return id;
}

static u32 see_thread(struct episodes *episodes, const struct thread *seen)
{
    u32 id = find_thread(episodes, seen->pid, seen->tid, seen->comm);
    struct episode_thread *thread = &episodes->threads.items[id];
    if (!streq(thread->comm, seen->comm))
        thread->comm = intern_text(&episodes->names, seen->comm);
    thread->is_new |= seen->process->started != 0;
    return id;
}

static stack_id intern_callchain(struct episodes *episodes)
{
    struct callchain whole = {episodes->callchain.steps}; // where it was cut does not matter
    return stacks_intern_callchain(&episodes->stacks, &whole,
                                   (struct stack_cut){.depth_max = DEPTH_MAX});
}

static void add_waker(struct episodes *episodes, struct episode *sleep, const struct waker *waker)
{
    sleep->waker_kind = waker->kind;
    sleep->in_iowait = waker->in_iowait;
    if (waker->kind == WAKER_OUTSIDE)
        sleep->waker = intern(&episodes->names, waker->comm);
    if (waker->kind != WAKER_THREAD)
        return;
    sleep->waker = find_thread(episodes, waker->pid, waker->tid, waker->comm);
    stream_waker_callchain(episodes->stream, waker, &episodes->callchain);
    sleep->waker_stack = intern_callchain(episodes);
}

// A long sleep is recorded in parts, which are joined again here.
static bool continues_sleep(struct episodes *episodes, struct episode *part)
{
    struct episode_thread *thread = &episodes->threads.items[part->thread];
    struct episode *last =
        thread->last_sleep == NO_ID ? NULL : &episodes->list.items[thread->last_sleep];
    if (!last || last->end != episode_start(part) || last->waker_kind > WAKER_PENDING) {
        thread->last_sleep = episodes->list.count;
        return false;
    }
    part->length += last->length;
    *last = *part;
    return true;
}

// A virtual machine's host may stop it for a long while, which the next sample knows nothing about.
// Samples of very deep stacks stand for many periods too, but rightly. So do those of a thread that
// runs in turns too brief for the clock to meet.
static bool follows_a_stall(const struct episodes *episodes, u32 thread,
                            const struct sample *sample)
{
    u32 sleep = episodes->threads.items[thread].last_sleep;
    if (sleep != NO_ID && episodes->list.items[sleep].end + sample->period / 2 > sample->time)
        return false;
    const struct perf_event_attr *attr = &sample->event->attr;
    u64 period = attr->freq ? SECOND / MAX(attr->sample_freq, 1) : attr->sample_period;
    return attr_state(attr) == STATE_RUNNING && sample->period > STALL_MIN &&
           sample->period / STALL_PERIODS_MIN > period && !episodes->stream->quality.facts.skipped;
}

static void add_sample(struct episodes *episodes, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    if (!sample->period || sample->period > PERIOD_MAX)
        return;
    struct waker waker = {WAKER_UNKNOWN};
    bool has_waker = episodes->has_waits && moment_waker(moment, &waker);
    struct sample whole = *sample;
    whole.period += waker.earlier;
    const struct path_stretch *stretch =
        episodes->stream->path ? critical_path_lookup(episodes->stream->path, &whole) : NULL;
    struct episode episode = {
        .end = sample->time,
        .length = sample->period,
        .on_path = stretch ? stretch->share : 0,
        .stack = EMPTY_STACK,
        .waker_stack = EMPTY_STACK,
        .thread = see_thread(episodes, moment->thread),
        .waker = NO_ID,
        .cpu = sample->cpu,
        .state = episodes->has_waits ? attr_state(&sample->event->attr) : STATE_RUNNING,
    };
    if (sample->ip && !(stretch && stretch->loses_stack) &&
        !follows_a_stall(episodes, episode.thread, sample)) {
        stream_callchain(episodes->stream, moment, &episodes->callchain);
        episode.stack = intern_callchain(episodes);
    }
    if (has_waker)
        add_waker(episodes, &episode, &waker);
    if (episode.state != STATE_SLEEPING || !continues_sleep(episodes, &episode))
        vec_push(&episodes->list, episode);
}

static void see_task(struct episodes *episodes, const struct record *record)
{
    struct task_record task;
    if (!decode_task(episodes->stream->header, record, &task))
        return;
    u32 id = map_get(&episodes->thread_by_tid, (u32)task.tid);
    if (id != NO_ID && record->type == PERF_RECORD_FORK)
        map_remove(&episodes->thread_by_tid, (u32)task.tid);
    else if (id != NO_ID)
        episodes->threads.items[id].has_exited = true;
}

// A pipe describes its events before their samples, but after its sinks have begun.
static void choose_clock(struct episodes *episodes)
{
    vec_each (each, &episodes->stream->header->events) {
        const struct perf_event_attr *attr = &(*each)->attr;
        if (attr_is_clock(attr) || attr_is_cycles(attr)) {
            episodes->clock = *each;
            episodes->has_waits = attr_state(attr) == STATE_RUNNING;
            return;
        }
    }
}

// A hybrid CPU has an event for each type of core.
static bool is_wanted(const struct episodes *episodes, const struct recorded_event *event)
{
    return episodes->has_waits
               ? attr_state(&event->attr) != STATE_NONE
               : event == episodes->clock ||
                     (attr_is_cycles(&event->attr) && attr_is_cycles(&episodes->clock->attr));
}

static struct error *take_records(struct sink *sink, const struct moment *moments, size_t count)
{
    struct episodes *episodes = container_of(sink, struct episodes, sink);
    if (!episodes->clock)
        choose_clock(episodes);
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        u32 type = moment->record.type;
        if (type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT)
            see_task(episodes, &moment->record);
        else if (moment->kind != MOMENT_OTHER && episodes->clock &&
                 is_wanted(episodes, moment->sample.event))
            add_sample(episodes, moment);
    }
    return NULL;
}

struct error *episodes_load(struct episodes *episodes, struct stream *stream)
{
    *episodes = (struct episodes){
        .sink = {.records = take_records, .takes = TAKES_OTHER_RECORDS | TAKES_STAND_INS},
        .stream = stream,
    };
    stream->frames.detail.lines = true;
    TRY(stream_run(stream, NULL, &episodes->sink));
    frames_resolve(&stream->frames);
    return NULL;
}

void episodes_deinit(struct episodes *episodes)
{
    vec_free(&episodes->list);
    vec_free(&episodes->threads);
    stacks_deinit(&episodes->stacks);
    interner_deinit(&episodes->names);
    map_deinit(&episodes->thread_by_tid);
    vec_free(&episodes->callchain.steps);
}

// The Trace Event Format. A thread's stacks become nested slices; its states get a thread of their
// own beside it, since the slices of one thread must nest.
#include "base/clock.h"
#include "views/export/formats.h"
#include "views/json.h"
#include "views/text/quality.h"

// Above any pid. Multiples of it keep apart the ids of recordings, and those of state tracks.
#define ID_STEP INT64_C(10000000)

struct chrome_exporter {
    struct output *out;
    struct json json;
    const struct timeline *timeline;
    u32 sliced;         // the measure whose stacks are drawn, or NO_ID
    u32_vec open, path; // routines
    u64 flows;
};

enum chrome_lane {
    LANE_STACKS,
    LANE_STATES
};

static void exporter_deinit(struct chrome_exporter *exporter)
{
    vec_free(&exporter->open);
    vec_free(&exporter->path);
}

static void write_microseconds(struct json *json, const char *key, u64 time)
{
    json_fixed(json, key, time, 3);
}

static struct json *open_event(struct chrome_exporter *exporter, const struct track *track,
                               enum chrome_lane lane, const char *phase, const char *name, u64 time)
{
    struct json *json = &exporter->json;
    i64 first_id = track->origin * ID_STEP * 2;
    output_drain(exporter->out);
    json_open(json, NULL, '{');
    json_string(json, "ph", phase);
    json_string(json, "name", name);
    json_i64(json, "pid", first_id + track->pid);
    json_i64(json, "tid", first_id + lane * ID_STEP + track->tid);
    if (*phase != 'M')
        write_microseconds(json, "ts",
                           time - exporter->timeline->origins.items[track->origin].start);
    return json;
}

static void close_with(struct json *json, const char *argument, const char *value)
{
    json_open(json, "args", '{');
    json_string(json, argument, value);
    json_close(json, '}');
    json_close(json, '}');
}

static void write_names(struct chrome_exporter *exporter, const struct track *track)
{
    autobuffer struct buffer process = {0};
    put_with_origin(&process, exporter->timeline, track, track->process_name);
    close_with(open_event(exporter, track, LANE_STACKS, "M", "process_name", 0), "name",
               buffer_string(&process));
    close_with(open_event(exporter, track, LANE_STACKS, "M", "thread_name", 0), "name",
               track->comm);
    autofree char *states = xasprintf("%s %d states", track->comm, track->tid);
    if (track->spans.count)
        close_with(open_event(exporter, track, LANE_STATES, "M", "thread_name", 0), "name", states);
}

// ---- Stacks

static void write_edge(struct chrome_exporter *exporter, const struct track *track,
                       const char *phase, u32 id, u64 time)
{
    const struct routine *routine = &exporter->timeline->routines.list.items[id];
    struct json *json = open_event(exporter, track, LANE_STACKS, phase, routine->name, time);
    if (*phase == 'B')
        json_string(json, "cat", routine->image->name);
    json_close(json, '}');
}

// Ends the slices that the stack does not share, and begins the rest of it.
static void move_to(struct chrome_exporter *exporter, const struct track *track, u32 stack,
                    u64 time)
{
    u32_vec *open = &exporter->open, *path = &exporter->path;
    stack_path(&exporter->timeline->routines.stacks, stack, path);
    size_t shared = 0;
    while (shared < MIN(open->count, path->count) && open->items[shared] == path->items[shared])
        shared++;
    while (open->count > shared)
        write_edge(exporter, track, "E", vec_pop(open), time);
    while (open->count < path->count)
        write_edge(exporter, track, "B", *vec_push(open, path->items[open->count]), time);
}

// The time before a sample that it stands for.
static u64 sample_length(const struct recorded_event *event, const struct timed_sample *sample)
{
    return event_is_time(event)                          ? sample->period
           : event->attr.freq && event->attr.sample_freq ? SECOND / event->attr.sample_freq
                                                         : MILLISECOND;
}

static void write_stacks(struct chrome_exporter *exporter, const struct track *track)
{
    const struct timeline *timeline = exporter->timeline;
    u64 reached = timeline->origins.items[track->origin].start;
    vec_each (sample, &track->samples) {
        const struct tally *tally = timeline_tally(timeline, sample);
        if (timeline_measure(timeline, tally) != exporter->sliced || sample->time == reached)
            continue;
        const struct recorded_event *event = timeline_event(timeline, tally);
        u64 length = sample_length(event, sample), gap = sample->time - reached;
        // A timer is often a little late. That is no pause.
        u64 slack = attr_state(&event->attr) > STATE_RUNNING ? 0 : length / 2;
        if (gap > length && gap - length > slack) {
            move_to(exporter, track, EMPTY_STACK, reached);
            reached = sample->time - length;
        }
        move_to(exporter, track, timeline_stack(timeline, tally), reached);
        reached = sample->time;
    }
    move_to(exporter, track, EMPTY_STACK, reached);
}

static void write_instants(struct chrome_exporter *exporter, const struct track *track)
{
    const struct timeline *timeline = exporter->timeline;
    vec_each (sample, &track->samples) {
        const struct tally *tally = timeline_tally(timeline, sample);
        if (timeline_measure(timeline, tally) == exporter->sliced)
            continue;
        u32 routine = timeline->routines.stacks.nodes.items[timeline_stack(timeline, tally)].top;
        struct json *json = open_event(exporter, track, LANE_STACKS, "i",
                                       timeline_event(timeline, tally)->name, sample->time);
        json_string(json, "s", "t");
        close_with(json, "function", timeline->routines.list.items[routine].name);
    }
}

// A time is best; a tracepoint will not do.
static u32 choose_sliced(const struct timeline *timeline)
{
    u32 chosen = NO_ID;
    vec_each (event, &timeline->profile.recording->stream.header->events) {
        u32 index = (*event)->index;
        if (!timeline->profile.totals.items[index].selected.samples)
            continue;
        if (event_is_time(*event))
            return timeline->measures.by_event.items[index];
        if (chosen == NO_ID && (*event)->attr.type != PERF_TYPE_TRACEPOINT)
            chosen = timeline->measures.by_event.items[index];
    }
    return chosen;
}

// ---- States

static void write_flow(struct chrome_exporter *exporter, const struct track *track,
                       const char *phase, u64 time)
{
    struct json *json = open_event(exporter, track, LANE_STATES, phase, "wakeup", time);
    json_string(json, "cat", "wakeup");
    json_u64(json, "id", exporter->flows);
    json_string(json, "bp", "e"); // it belongs to the slice around it
    json_close(json, '}');
}

static void write_states(struct chrome_exporter *exporter, const struct track *track)
{
    vec_each (span, &track->spans) {
        struct json *json = open_event(exporter, track, LANE_STATES, "X",
                                       span_state_names[span->state], span->start);
        write_microseconds(json, "dur", span->end - span->start);
        json_string(json, "cat", "state");
        if (span->cpu >= 0) {
            json_open(json, "args", '{');
            json_i64(json, "cpu", span->cpu);
            json_close(json, '}');
        }
        json_close(json, '}');
    }
    vec_each (wakeup, &track->wakeups) {
        if (wakeup->waker == NO_ID)
            continue;
        exporter->flows++;
        write_flow(exporter, &exporter->timeline->tracks.items[wakeup->waker], "s", wakeup->time);
        write_flow(exporter, track, "f", wakeup->time);
    }
}

void export_chrome(struct output *out, const struct timeline *timeline)
{
    scoped(exporter_deinit) struct chrome_exporter exporter = {
        out, {&out->text}, timeline, choose_sliced(timeline)};
    struct json *json = &exporter.json;
    json_open(json, NULL, '{');
    json_open(json, "traceEvents", '[');
    vec_each (track, &timeline->tracks) {
        write_names(&exporter, track);
        write_stacks(&exporter, track);
        write_instants(&exporter, track);
        write_states(&exporter, track);
    }
    json_close(json, ']');
    json_string(json, "displayTimeUnit", "ms");
    json_open(json, "otherData", '{');
    json_string(json, "version", "stethos " STETHOS_VERSION);
    write_quality(json, "quality", recording_quality(timeline->profile.recording));
    json_close(json, '}');
    json_close(json, '}');
}

#include "profile/timeline.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "perfdata/features.h"
#include "perfdata/heap.h"
#include "stream/heap_history.h"
#include "stream/summary.h"
#include "stream/wakers.h"

const char *const span_state_names[] = {"running", "waiting for CPU", "sleeping", "blocked on I/O"};

u32 timeline_track(struct timeline *timeline, struct stream *stream, i32 pid, i32 tid,
                   const char *comm)
{
    struct recording *recording = recording_of(stream);
    if (!timeline->origins.count || vec_last(&timeline->origins)->recording != recording) {
        const char *host = feature_string(recording->stream.header, FEATURE_HOSTNAME);
        vec_push(&timeline->origins,
                 (struct origin){recording, host, UINT64_MAX,
                                 .step = stream->summary ? stream->summary->step : 0});
        map_clear(&timeline->track_by_thread);
        bool is_first = recording == timeline->profile.recording;
        timeline->first_tally = is_first ? 0 : timeline->profile.tallies.count;
    }
    u32 id = map_intern(&timeline->track_by_thread, pair_key(pid, tid), timeline->tracks.count);
    if (id == timeline->tracks.count)
        vec_push(&timeline->tracks, (struct track){timeline->origins.count - 1, pid, tid, ""});
    struct track *track = &timeline->tracks.items[id];
    if (comm && !streq(comm, track->comm))
        track->comm = intern_text(&timeline->profile.texts, comm);
    return id;
}

static struct error *begin(struct sink *sink, struct stream *stream)
{
    container_of(sink, struct timeline, then.sink)->stream = stream;
    return NULL;
}

u32 intern_waker(struct interner *wakers, u32 origin, const struct moment *moment)
{
    struct waker waker;
    if (!moment_waker(moment, &waker) || waker.kind == WAKER_PENDING)
        return NO_ID;
    autobuffer struct buffer entry = {0};
    put_bytes(&entry, &(struct timeline_waker){origin, waker.pid, waker.tid},
              sizeof(struct timeline_waker));
    put_waker(&entry, &waker);
    return intern_bytes(wakers, entry.data, entry.size);
}

static struct error *take_sample(struct sink *sink, const struct moment *moment, size_t count)
{
    struct timeline *timeline = container_of(sink, struct timeline, then.sink);
    const struct sample *sample = &moment->sample;
    u32 id =
        timeline_track(timeline, timeline->stream, sample->pid, sample->tid, moment->thread->comm);
    struct track *track = &timeline->tracks.items[id];
    u64 time = sample->event->attr.sample_type & PERF_SAMPLE_TIME ? sample->time : 0;
    bool is_of_heap = attr_heap_event(&sample->event->attr);
    u32 repeats = is_of_heap ? MIN(sample->address - 1, UINT32_MAX) : sample->repeats; // blocks
    track->is_unordered |= moment_is_stand_in(moment) || is_of_heap;
    if (track->samples.count && !track->is_unordered)
        time = MAX(time, vec_last(&track->samples)->time);
    vec_push(&track->samples,
             (struct timed_sample){time, sample->period,
                                   timeline->first_tally + timeline->then.tally, repeats});
    u32 waker = intern_waker(&timeline->wakers, track->origin, moment);
    if (waker != NO_ID)
        vec_push(&track->sleeps, (struct track_sleep){time, waker});
    const struct summary *summary = timeline->stream->summary;
    if (summary && !track->process_name) {
        const char *service = summary_label(summary, sample, LABEL_SERVICE);
        track->process_name = *service ? service : track->comm;
    }
    return NULL;
}

struct profile_request timeline_request(struct timeline *timeline)
{
    timeline->then.sink = (struct sink){begin, take_sample, .splitting = &timeline_splitting};
    return (struct profile_request){.stacks = true, .then = &timeline->then};
}

void track_add_span(struct track *track, struct state_span span)
{
    struct state_span *last = track->spans.count ? vec_last(&track->spans) : NULL;
    span.start = last ? MAX(span.start, last->end) : span.start;
    if (span.start >= span.end)
        return;
    if (last && last->end == span.start && last->state == span.state && last->cpu == span.cpu)
        last->end = span.end;
    else
        vec_push(&track->spans, span);
}

// From its first sample to its last, a thread runs whenever it does not wait. But where a filter
// may have dropped waits, it is known to have run only for the periods of the samples that stay.
static void derive_spans(const struct timeline *timeline, struct track *track)
{
    const struct filter *filter = timeline->profile.stream->filter;
    bool has_gaps = filter && (filter->dsos.count || filter->symbols.count ||
                               filter->critical_path || shape_needs_stacks(&filter->shape));
    u64 since = UINT64_MAX;
    vec_each (sample, &track->samples) {
        const struct tally *tally = timeline_tally(timeline, sample);
        enum thread_state state = profile_context(&timeline->profile, tally->context)->state;
        if (state == STATE_NONE)
            continue;
        u64 start = timeline_sample_start(timeline, sample);
        enum span_state waiting = state == STATE_SLEEPING ? SPAN_SLEEPING : SPAN_RUNNABLE;
        if (has_gaps)
            since = state == STATE_RUNNING ? start - MIN(sample->period, start) : start;
        track_add_span(track, (struct state_span){since, start, SPAN_RUNNING, -1});
        track_add_span(track, (struct state_span){start, sample->time, waiting, -1});
        since = sample->time;
    }
}

static void cover(struct origin *origin, u64 start, u64 end)
{
    origin->start = MIN(origin->start, start);
    origin->end = MAX(origin->end, end);
}

// A heap is still of interest while nothing is allocated.
static void cover_heap(struct origin *origin)
{
    const struct stream *stream = &origin->recording->stream;
    struct heap_history heap;
    if (stream_shows_a_stretch(stream) || !heap_history_of(stream->header, &heap))
        return;
    for (struct heap_level level; get_heap_level(&heap.levels, HEAP_SERIES_LIVE, &level);)
        cover(origin, level.time, level.time);
}

// A process has the name of its main thread, or else that of its first.
static void name_processes(struct timeline *timeline)
{
    scoped(map_deinit) struct map leaders = {0};
    vec_each (track, &timeline->tracks) {
        u64 key = pair_key(track->origin, track->pid);
        if (track->tid == track->pid || map_get(&leaders, key) == NO_ID)
            map_set(&leaders, key, track - timeline->tracks.items);
    }
    vec_each (track, &timeline->tracks)
        track->process_name =
            track->process_name
                ?: timeline->tracks.items[map_get(&leaders, pair_key(track->origin, track->pid))]
                       .comm;
}

static int compare_samples(const void *a, const void *b)
{
    const struct timed_sample *left = a, *right = b;
    return COMPARE(left->time, right->time) ?: COMPARE(left->tally, right->tally);
}

// Only the stand-ins at the end are out of order, so they are sorted and merged in from there.
static void order_samples(struct track *track)
{
    struct timed_sample *samples = track->samples.items;
    size_t count = track->samples.count, head = 1;
    while (head < count && samples[head - 1].time <= samples[head].time)
        head++;
    if (head >= count)
        return;
    size_t left = count - head;
    autofree struct timed_sample *tail = xmemdup(samples + head, left * sizeof *samples);
    qsort(tail, left, sizeof *tail, compare_samples);
    while (left)
        samples[--count] = head && compare_samples(&samples[head - 1], &tail[left - 1]) > 0
                               ? samples[--head]
                               : tail[--left];
}

static void finish_track(void *context, size_t index)
{
    const struct timeline *timeline = context;
    struct track *track = &timeline->tracks.items[index];
    if (track->is_unordered)
        order_samples(track);
    if (!track->spans.count && !timeline->origins.items[track->origin].step &&
        header_states(timeline->profile.header))
        derive_spans(timeline, track);
}

static void cover_sample(const struct timeline *timeline, struct origin *origin,
                         const struct timed_sample *sample)
{
    cover(origin, timeline_sample_start(timeline, sample) - MIN(origin->step / 2, sample->time),
          sample->time + origin->step / 2);
}

void timeline_finish(struct timeline *timeline)
{
    if (timeline->matches_builds && timeline->origins.count > 1) {
        vec_each (origin, &timeline->origins)
            builds_add_profile(&timeline->builds, origin > timeline->origins.items,
                               &timeline->profile, origin->recording);
        builds_match(&timeline->builds, true);
    }
    routines_init(&timeline->routines, &timeline->profile, &timeline->builds);
    measures_init(&timeline->measures, timeline->profile.recording->stream.header, false);
    name_processes(timeline);
    parallel_for(timeline->tracks.count, finish_track, timeline);
    bool may_wait = header_states(timeline->profile.header); // and so start before the first sample
    vec_each (track, &timeline->tracks) {
        struct origin *origin = &timeline->origins.items[track->origin];
        for (size_t i = 0; i < (may_wait ? track->samples.count : MIN(track->samples.count, 1));
             i++)
            cover_sample(timeline, origin, &track->samples.items[i]);
        if (track->samples.count)
            cover_sample(timeline, origin, vec_last(&track->samples));
        vec_each (span, &track->spans)
            cover(origin, span->start, span->end);
        vec_each (wakeup, &track->wakeups)
            cover(origin, wakeup->time, wakeup->time);
    }
    vec_each (origin, &timeline->origins) {
        cover_heap(origin);
        origin->start = MIN(origin->start, origin->end);
    }
}

void timeline_deinit(struct timeline *timeline)
{
    vec_each (track, &timeline->tracks) {
        vec_free(&track->samples);
        vec_free(&track->spans);
        vec_free(&track->wakeups);
        vec_free(&track->sleeps);
    }
    vec_free(&timeline->tracks);
    vec_free(&timeline->origins);
    interner_deinit(&timeline->wakers);
    map_deinit(&timeline->track_by_thread);
    measures_deinit(&timeline->measures);
    routines_deinit(&timeline->routines);
    builds_deinit(&timeline->builds);
    profile_deinit(&timeline->profile);
}

struct weight timeline_total(const struct timeline *timeline, u32 measure)
{
    struct weight total = {0};
    for (size_t event = 0; event < timeline->measures.by_event.count; event++)
        if (timeline->measures.by_event.items[event] == measure)
            weight_add(&total, timeline->profile.totals.items[event].selected);
    return total;
}

bool track_has_measure(const struct timeline *timeline, const struct track *track, u32 measure)
{
    vec_each (sample, &track->samples)
        if (timeline_measure(timeline, timeline_tally(timeline, sample)) == measure)
            return true;
    return false;
}

void put_with_origin(struct buffer *out, const struct timeline *timeline, const struct track *track,
                     const char *name)
{
    const struct origin *origin = &timeline->origins.items[track->origin];
    put_text(out, name);
    if (timeline->origins.count > 1)
        put_format(out, "%s%s (%s)", *origin->host ? " on " : "", origin->host,
                   path_base(origin->recording->reader.input.name));
}

const char *timeline_title(const struct timeline *timeline)
{
    const struct track *busiest = timeline->tracks.items;
    u64 most = 0;
    vec_each (track, &timeline->tracks) {
        u64 samples = 0;
        vec_each (sample, &track->samples)
            samples += (u64)sample->repeats + 1;
        if (track->tid && (!busiest->tid || samples > most)) {
            busiest = track;
            most = samples;
        }
    }
    return busiest->process_name;
}

u64 recording_date(const struct recording *recording, u64 start, u64 end)
{
    u64 offset, written = (u64)recording->stream.images.recorded_at * SECOND;
    if (feature_wall_clock_offset(recording->stream.header, &offset))
        return start + offset;
    return written - MIN(written, end - start);
}

u64 timeline_date(const struct timeline *timeline)
{
    const struct origin *origin = timeline->origins.items;
    return recording_date(origin->recording, origin->start, origin->end);
}

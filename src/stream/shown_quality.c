// Works out the quality of what a stream has shown.
#include "stream/stream.h"

#include "base/clock.h"
#include "events/event.h"
#include "perfdata/states.h"
#include "stream/heap_history.h"
#include "symbols/jit/doubt.h"

static bool is_wait(const struct stream *stream, u32 event)
{
    return attr_state(&stream->header->events.items[event]->attr) > STATE_RUNNING;
}

// ---- Names

// A recorder may hear of compiled code only after it has resolved the frames there.
static bool is_named(struct stream *stream, const struct frame *frame)
{
    const struct function *function = frame_function(&stream->frames, frame);
    if (function)
        return !function->symbol.nameless;
    return frame->image->jit &&
           (frame_jit_code(frame) ||
            (stream->images.live && jit_timed_code(frame->image->jit, frame->offset)));
}

// Finds the busiest runtime, and the busiest that did not name its code.
static void judge_runtimes(const struct jits *jits, struct quality *quality)
{
    u64 most = quality->samples / RUNTIME_SHARE_MIN, most_mute = most;
    quality->runtime = quality->mute_runtime = NULL;
    vec_each (each, &jits->list) {
        const struct jit *jit = *each;
        if (!jit->runtime || jit->is_read)
            continue;
        if (jit->samples > most) {
            most = jit->samples;
            quality->runtime = jit->runtime;
        }
        if (jit->samples > most_mute &&
            (jit->hit || (jit->runtime->interprets && !jit->has_code)) && !jit_has_names(jit)) {
            most_mute = jit->samples;
            quality->mute_runtime = jit->runtime;
        }
    }
}

// A wait's frame is nearly always a named system call, so waits count only if nothing else does.
static void count_unnamed(struct stream *stream, const struct frame_hits *hits, u64 *by_image,
                          const struct map *doubted, struct quality *quality)
{
    if (!hits->samples || hits->frame >= stream->frames.resolved ||
        shown_event(&stream->shown, hits->event)->is_hidden ||
        (is_wait(stream, hits->event) && quality->waits < quality->samples))
        return;
    const struct frame *frame = &stream->frames.list.items[hits->frame];
    if (map_get(doubted, hits->frame) != NO_ID)
        quality->ambiguous += hits->samples;
    if (is_named(stream, frame))
        return;
    quality->unnamed += hits->samples;
    by_image[frame->image->id] += hits->samples;
    if (by_image[frame->image->id] > quality->most_unnamed_samples) {
        quality->most_unnamed = frame->image;
        quality->most_unnamed_samples = by_image[frame->image->id];
    }
}

static void judge_names(struct stream *stream, struct quality *quality)
{
    autofree u64 *by_image = xcalloc(stream->images.list.count, sizeof *by_image);
    if (quality->most_unnamed) // among the frames that have been forgotten
        by_image[quality->most_unnamed->id] = quality->most_unnamed_samples;
    quality->knows_unnamed = stream->shown.hits.count <= stream->frames.resolved &&
                             !stream->frames.defers_kernel && !stream->skips_frames &&
                             !stream->summary;
    scoped(map_deinit) struct map doubted = {0};
    if (stream->tasks.jits.list.count)
        frames_find_jit_doubts(&stream->frames, &doubted);
    vec_each (hits, &stream->shown.hits)
        count_unnamed(stream, hits, by_image, &doubted, quality);
    vec_each (hits, &stream->shown.other_hits)
        count_unnamed(stream, hits, by_image, &doubted, quality);
    judge_runtimes(&stream->tasks.jits, quality);
}

// ---- Counts

// Samples for each second of CPU time, or 0 if that is unknown or every event is a sample.
static u64 rate_of(const struct recorder_facts *facts, const struct recorded_event *event)
{
    if (!event->attr.freq && event->attr.sample_period == 1)
        return 0;
    double rate = event->index < RATED_EVENTS_MAX ? (double)facts->rates[event->index] : 0;
    if (!rate && event->index == 0 && facts->running)
        rate = (double)facts->samples * SECOND / (double)facts->running;
    // The counters leave out some of the time that is charged, and that tickers sample.
    if (facts->charged > facts->running)
        rate *= (double)facts->running / (double)facts->charged;
    return (u64)(rate + 0.5);
}

static void add_event(const struct stream *stream, const struct recorded_event *event,
                      const struct shown_event *shown, struct quality *quality)
{
    quality->samples += shown->samples;
    quality->stacks += shown->stacks;
    quality->truncated += shown->truncated;
    quality->lost_samples += shown->lost;
    if (is_wait(stream, event->index)) {
        quality->waits += shown->samples;
        quality->waited += shown->period;
        quality->waited_stackless += shown->stackless;
        return;
    }
    if (attr_is_clock(&event->attr) || attr_is_cycles(&event->attr)) {
        quality->unsampled += shown->unsampled;
        quality->charged +=
            shown->unsampled || !quality->charged ? shown->unsampled + shown->period : 0;
    }
    if (!shown->samples)
        return;
    if (!quality->event_count)
        quality->asked_rate = event->attr.freq ? event->attr.sample_freq : 0;
    if (quality->event_count < RATED_EVENTS_MAX)
        quality->events[quality->event_count] =
            (struct event_quality){event->name, shown->samples, rate_of(&quality->facts, event)};
    quality->event_count++;
}

static void count_shown(struct stream *stream, struct quality *quality)
{
    bool hides_events = false;
    quality->samples = quality->lost_samples = 0;
    vec_each (each, &stream->header->events) {
        const struct shown_event *shown = shown_event(&stream->shown, (*each)->index);
        hides_events |= shown->is_hidden && shown->samples;
        if (!shown->is_hidden)
            add_event(stream, *each, shown, quality);
    }
    // Losses are reported as they happen, but of all events together; and at the end, by event.
    if (stream_shows_a_stretch(stream))
        quality->lost_samples = 0;
    else if (hides_events && stream->quality.lost_samples)
        quality->lost_records = 0;
    else if (!hides_events)
        quality->lost_samples = stream->quality.lost_samples;
}

const struct quality *stream_quality(struct stream *stream)
{
    struct quality *quality = &stream->shown_quality;
    *quality = stream->quality;
    if (!stream->skips_frames)
        count_shown(stream, quality);
    if (stream->images.live) {
        quality->unsampled = quality->facts.unsampled;
        quality->charged = quality->facts.charged;
    }
    judge_names(stream, quality);
    struct heap_history heap;
    bool has_notices = heap_history_of(stream->header, &heap) && *heap.notices;
    quality->unread_runtime = has_notices ? heap.notices : stream->languages.notice;
    return quality;
}

// Splits the gathering of a timeline's samples among the shards of a recording (stream/shards.h).
#include "base/parallel.h"
#include "profile/timeline.h"
#include "stream/shards.h"

// The samples of one thread in one piece.
struct track_segment {
    i32 pid, tid;
    const char *comm;
    VEC(struct timed_sample) samples;
    VEC(struct track_sleep) sleeps;

    // From the join on.
    const u32_vec *new_tallies, *new_wakers;
    u32 track;
    size_t place;   // among its samples
    u64 not_before; // the time of the one before
};

struct timeline_size {
    size_t segments, wakers;
};

struct timeline_part {
    struct tally_sink then;
    VEC(struct track_segment) segments;
    struct map by_thread; // in the piece under way
    struct interner wakers;
    VEC(struct timeline_size) piece_ends;
    size_t joined;
    u32_vec new_wakers;
};

static struct timeline_part *part_of(struct sink *sink)
{
    return container_of(sink, struct timeline_part, then.sink);
}

static struct error *take_sample(struct sink *sink, const struct moment *moment, size_t count)
{
    struct timeline_part *part = part_of(sink);
    const struct sample *sample = &moment->sample;
    u32 id = map_intern(&part->by_thread, pair_key(sample->pid, sample->tid), part->segments.count);
    if (id == part->segments.count)
        vec_push(&part->segments, (struct track_segment){sample->pid, sample->tid});
    struct track_segment *segment = &part->segments.items[id];
    segment->comm = moment->thread->comm;
    u64 time = sample->event->attr.sample_type & PERF_SAMPLE_TIME ? sample->time : 0;
    if (segment->samples.count)
        time = MAX(time, vec_last(&segment->samples)->time);
    vec_push(&segment->samples, (struct timed_sample){time, sample->period, part->then.tally});
    u32 waker = intern_waker(&part->wakers, 0, moment);
    if (waker != NO_ID)
        vec_push(&segment->sleeps, (struct track_sleep){time, waker});
    return NULL;
}

static struct sink *split(struct sink *whole, struct stream *stream)
{
    struct timeline_part *part = xcalloc(1, sizeof *part);
    part->then.sink.records = take_sample;
    return &part->then.sink;
}

static void end_piece(struct sink *sink)
{
    struct timeline_part *part = part_of(sink);
    vec_push(&part->piece_ends,
             (struct timeline_size){part->segments.count, part->wakers.entries.count});
    map_clear(&part->by_thread);
}

// Only lists the segments, which are then copied on every core.
static void join_piece(struct sink *whole, struct sink *sink, const struct shard *shard)
{
    struct timeline *timeline = container_of(whole, struct timeline, then.sink);
    struct timeline_part *part = part_of(sink);
    size_t first = part->joined ? part->piece_ends.items[part->joined - 1].segments : 0;
    struct timeline_size end = part->piece_ends.items[part->joined++];
    for (size_t id = first; id < end.segments; id++) {
        struct track_segment *segment = &part->segments.items[id];
        segment->track =
            timeline_track(timeline, timeline->stream, segment->pid, segment->tid, segment->comm);
        segment->new_tallies = part->then.new_tallies;
        segment->new_wakers = &part->new_wakers;
        vec_push(&timeline->segments, segment);
    }
    while (part->new_wakers.count < end.wakers) {
        const struct interned *entry = &part->wakers.entries.items[part->new_wakers.count];
        autofree struct timeline_waker *waker = xmemdup(entry->data, entry->size);
        waker->origin = timeline->origins.count - 1;
        vec_push(&part->new_wakers, intern_bytes(&timeline->wakers, waker, entry->size));
    }
}

static void copy_segment(void *context, size_t index)
{
    struct timeline *timeline = context;
    struct track_segment *segment = timeline->segments.items[index];
    struct timed_sample *to = timeline->tracks.items[segment->track].samples.items + segment->place;
    vec_each (sample, &segment->samples)
        *to++ = (struct timed_sample){MAX(sample->time, segment->not_before), sample->period,
                                      timeline->first_tally +
                                          segment->new_tallies->items[sample->tally]};
    vec_free(&segment->samples);
}

static void end_join(struct sink *whole)
{
    struct timeline *timeline = container_of(whole, struct timeline, then.sink);
    autofree u64 *latest = xcalloc(timeline->tracks.count, sizeof *latest);
    vec_each (each, &timeline->segments) {
        struct track_segment *segment = *each;
        struct track *track = &timeline->tracks.items[segment->track];
        segment->place = track->samples.count;
        segment->not_before = latest[segment->track];
        track->samples.count += segment->samples.count;
        vec_each (sleep, &segment->sleeps)
            vec_push(&track->sleeps,
                     (struct track_sleep){MAX(sleep->end, segment->not_before),
                                          segment->new_wakers->items[sleep->waker]});
        latest[segment->track] = MAX(segment->not_before, vec_last(&segment->samples)->time);
    }
    vec_each (track, &timeline->tracks)
        vec_reserve(&track->samples, track->samples.count);
    parallel_for(timeline->segments.count, copy_segment, timeline);
    vec_free(&timeline->segments);
}

static void destroy(struct sink *sink)
{
    autofree struct timeline_part *part = part_of(sink);
    vec_each (segment, &part->segments) {
        vec_free(&segment->samples);
        vec_free(&segment->sleeps);
    }
    interner_deinit(&part->wakers);
    vec_free(&part->new_wakers);
    vec_free(&part->segments);
    map_deinit(&part->by_thread);
    vec_free(&part->piece_ends);
}

const struct splitting timeline_splitting = {split, NULL, end_piece, join_piece, end_join, destroy};

// Counts the samples that a command shows, by event, so that the quality line describes just those.
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct shown_event {
    u64 samples, period;
    u64 stackless;         // the part of that period which has no address: see perfdata/states.h
    u64 unsampled;         // the period of the stand-ins: see stream/unsampled.h
    u64 stacks, truncated; // of the samples whose stacks were looked at
    u64 lost;              // by the recorder's final count
    bool is_hidden;        // the command has chosen other events
};

struct frame_hits {
    u32 event, frame;
    u64 samples;
};

// Zero-initialise it.
struct shown {
    VEC(struct shown_event) events;
    // A frame is mostly hit by one event. The first is here, at the frame's id; others are apart.
    VEC(struct frame_hits) hits, other_hits;
    struct map other_by_key;
};

static inline struct shown_event *shown_event(struct shown *shown, u32 event)
{
    vec_extend(&shown->events, (size_t)event + 1, 0);
    return &shown->events.items[event];
}

static inline void shown_add_hits(struct shown *shown, u32 event, frame_id frame, u64 samples)
{
    vec_extend(&shown->hits, (size_t)frame + 1, 0);
    struct frame_hits *hits = &shown->hits.items[frame];
    if (unlikely(hits->samples && hits->event != event)) {
        u32 index =
            map_intern(&shown->other_by_key, pair_key(event, frame), shown->other_hits.count);
        vec_extend(&shown->other_hits, (size_t)index + 1, 0);
        hits = &shown->other_hits.items[index];
    }
    *hits = (struct frame_hits){event, frame, hits->samples + samples};
}

static inline void shown_drop_hits(struct shown *shown)
{
    vec_free(&shown->hits);
    vec_free(&shown->other_hits);
    map_deinit(&shown->other_by_key);
}

static inline void shown_deinit(struct shown *shown)
{
    vec_free(&shown->events);
    shown_drop_hits(shown);
}

// All that a recording says about itself: its events and its feature sections.
// The reader fills one in; the writer takes one. Zero-initialise it.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/map.h"
#include "base/vec.h"
#include "perfdata/format.h"

struct recorded_event {
    struct perf_event_attr attr;
    char *name;  // NULL if the file gives none
    u64_vec ids; // one for each descriptor that was open
    u32 index;
    u32 leader;       // the index of the first event of its group; its own if it is in none
    char *group_name; // on a leader, or NULL
};

struct feature_section {
    bool present;
    struct buffer data;
};

enum {
    NEAR_IDS = 512
};

struct header {
    VEC(struct recorded_event *) events; // each stays where it is as more are added
    struct map event_by_id;
    struct near_id {
        u64 id;
        const struct recorded_event *event;
    } near_ids[NEAR_IDS]; // by their low bits; the kernel gives out ids in turn, so few collide
    struct feature_section features[FEATURE_COUNT];
    bool swap; // written in the other byte order
    bool piped;
    struct file_section data;
};

struct recorded_event *header_add_event(struct header *header, const struct perf_event_attr *attr,
                                        const char *name);
void header_add_id(struct header *header, struct recorded_event *event, u64 id);
// Adds the events of another header, with their ids.
void header_copy_events(struct header *header, const struct header *model);
// The event that an id stands for, or NULL.
struct recorded_event *header_find_event(const struct header *header, u64 id);
// The event that reports mappings, or else the first.
const struct recorded_event *header_tracking_event(const struct header *header);
// The sample_type bits that any event has.
u64 header_sample_types(const struct header *header);
void header_deinit(struct header *header);

// Marks a feature as present and returns its contents, emptied, for the caller to fill.
struct buffer *header_set_feature(struct header *header, enum feature feature);
// A feature's contents, already overrun if it is absent.
struct bytes header_feature(const struct header *header, enum feature feature);

// Reads an attr that takes `size` bytes, whatever size and byte order its writer had.
struct perf_event_attr get_stored_attr(struct bytes *bytes, size_t size);
// The shortest size that holds the attrs of all events. Older readers refuse longer ones.
u32 header_attr_size(const struct header *header);
void put_stored_attr(struct buffer *out, const struct perf_event_attr *attr, u32 size);

// Whether it is there only to report tasks and mappings.
static inline bool event_is_dummy(const struct recorded_event *event)
{
    return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY;
}

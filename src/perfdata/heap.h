// The events of a recording of heaps: see docs/heap.md. They are marked in `config1`, as the states
// of threads are.
//
// A sample is written once its fate is known, which may be long after its blocks were allocated.
// Its weight field says how long, and decoding moves its time back by that. Its address field has
// the number of blocks.
#pragma once

#include "base/base.h"

#include <linux/perf_event.h>

enum heap_event {
    HEAP_NONE, // any other event
    HEAP_LIVE,
    HEAP_PEAK,
    HEAP_ALLOCATED,
    HEAP_COUNT, // whose periods are blocks; the others' are bytes
    HEAP_EVENT_END,
};

#define HEAP_MARK UINT64_C(0x7061656800) // "heap", after the byte that says which

static inline enum heap_event attr_heap_event(const struct perf_event_attr *attr)
{
    u64 event = attr->config1 - HEAP_MARK;
    return attr->type == PERF_TYPE_SOFTWARE && event < HEAP_EVENT_END ? event : HEAP_NONE;
}

static inline bool attr_counts_bytes(const struct perf_event_attr *attr)
{
    return attr_heap_event(attr) && attr_heap_event(attr) != HEAP_COUNT;
}

static inline const char *heap_event_name(enum heap_event event)
{
    static const char *const names[] = {"", "heap-live", "heap-peak", "heap-allocated",
                                        "heap-count"};
    return names[event];
}

// For text, which has only the name.
static inline enum heap_event heap_event_named(const char *name)
{
    enum heap_event event = HEAP_EVENT_END - 1;
    while (event && !streq(name, heap_event_name(event)))
        event--;
    return event;
}

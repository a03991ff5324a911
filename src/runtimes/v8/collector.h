// Tells since when an isolate has had no full collection. Only those move or free code, bytecode
// and functions, so without one, what is read after a sample is what the sample ran.
//
// V8's own count is out of reach. But each such collection stamps two bits of it on the live arrays
// of descriptors, and flags every page for as long as it marks. We watch one array and its page.
#pragma once

#include "runtimes/v8/heap.h"

// Zero-initialise it.
struct v8_collector {
    u64 quiet_since; // by the samples' clock; 0 until a collection is seen
    bool is_busy;    // there may have been several within the time that samples wait
    u64 round;       // for the caller

    u64 descriptors; // or 0
    u64 seen_at, collected_at, busy_at;
    struct v8_signs {
        u64 map;
        u32 stamp;
        bool is_marking;
    } signs;
};

// Looks again. `closure`, which may be stale, is one of the isolate's.
void v8_watch_collector(struct v8_collector *collector, struct v8_heap *heap, u64 closure, u64 now);

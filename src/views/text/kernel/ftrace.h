// The histogram of `ftrace latency`, in perf's layout.
#pragma once

#include "base/buffer.h"

enum {
    CALL_BUCKET_COUNT = 22 // below 1, twenty powers of two, and beyond
};

// Fill in `unit`, the nanoseconds that times are counted in, and zero the rest.
struct call_times {
    u64 unit, count, total, least, most;
    u64 buckets[CALL_BUCKET_COUNT];
};

void call_times_add(void *times, u64 nanoseconds);
// There must be at least one.
void put_call_times(struct buffer *text, const struct call_times *times, bool hides_empty);

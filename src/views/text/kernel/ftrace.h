// The histogram of `ftrace latency`, in perf's layout.
#pragma once

#include "base/buffer.h"

enum {
    CALL_STEPS_USUAL = 20, // the buckets between the first and the last
    CALL_STEPS_MAX = 1000,
};

// Fill in the first two lines and zero the rest.
struct call_times {
    u64 unit;           // the nanoseconds that times are counted in
    u64 step, from, to; // of buckets that are equally wide; without a step, they double

    u64 count, total, least, most;
    u64 buckets[CALL_STEPS_MAX + 2];
};

// `context` is a `struct call_times`.
void call_times_add(void *context, u64 nanoseconds);
// There must be at least one.
void put_call_times(struct buffer *text, const struct call_times *times, bool hides_empty);

// A set of times. Zero-initialise it, add intervals in any order, close it, and then ask.
#pragma once

#include "base/vec.h"

struct tagged_interval {
    u64 start, end;
    u64 before; // the length of all earlier ones
    u32 tag;    // where intervals overlap, that of the one which began first
};

typedef VEC(struct tagged_interval) interval_set;

// An empty interval is ignored.
void intervals_add(interval_set *set, u64 start, u64 end, u32 tag);
void intervals_close(interval_set *set);

// How much of the time from `start` to `end` is in the set.
u64 intervals_within(const interval_set *set, u64 start, u64 end);
// The last interval that begins before `time`, or NULL.
const struct tagged_interval *intervals_before(const interval_set *set, u64 time);
// Fills `overlaps` with the times that two or more intervals of an unclosed set have in common.
void intervals_find_overlaps(interval_set *set, interval_set *overlaps);

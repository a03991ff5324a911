// The files of a store, for its writer and its reader.
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "base/vec.h"

#define STORE_MARKER "stethos-store"
// A segment's intervals start within this long of the time in its name.
#define SEGMENT_SPAN HOUR

struct store_segment {
    char name[64];
    u64 start; // since 1970, in whole seconds
};

typedef VEC(struct store_segment) store_segment_vec;

// `number` tells apart those that start in the same second.
struct store_segment segment_named(u64 start, u64 number);
// Oldest first. Files with other names are none of the store's business.
MUST_CHECK struct error *segments_list(store_segment_vec *segments, const char *store);

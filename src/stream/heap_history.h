// What a recording of heaps holds besides its samples: what its recorder had to say, and how much
// memory there was over time. It is a feature of the header, and is known only at the end.
#pragma once

#include "perfdata/header.h"

#define FEATURE_HEAP ((enum feature)201)
#define HEAP_NOTICE "Heap: " // starts each line of the notices

enum heap_series {
    HEAP_SERIES_LIVE,
    HEAP_SERIES_RESIDENT,
    HEAP_SERIES_COUNT,
};

struct heap_level {
    u64 time, bytes;
};

struct heap_history {
    const char *notices; // lines, or ""
    bool is_exact;       // every allocation was taken
    struct bytes levels; // for get_heap_level()
};

// The history lies in the header. False if that has none.
MUST_CHECK bool heap_history_of(const struct header *header, struct heap_history *history);
// Reads the next level of one series. They come in time order. False after the last.
MUST_CHECK bool get_heap_level(struct bytes *levels, enum heap_series series,
                               struct heap_level *level);

void put_heap_level(struct buffer *levels, enum heap_series series, struct heap_level level);
// The contents of a CHUNK_FEATURE.
void put_heap_history(struct buffer *chunk, const struct heap_history *history);

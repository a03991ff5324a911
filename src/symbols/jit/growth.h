// When each part of a running process's map was written. A map has no times of its own, so its
// size is looked at every few milliseconds.
#pragma once

#include "base/vec.h"

#include <pthread.h>

// The bytes up to `size`, beyond those of the mark before, were written after `time`.
struct growth_mark {
    u64 size;
    u64 time; // by CLOCK_MONOTONIC; 0 for what was there at the first look
};

typedef VEC(struct growth_mark) growth_mark_vec;

enum {
    WATCHED_MAPS_MAX = 64
};

// Any thread may use it.
struct map_growth {
    pthread_mutex_t lock;
    VEC(struct watched_map) maps;
};

// Starts on the map that a process calls its own, unless that is done or there is no room.
// `directory` stays the caller's.
void growth_watch(struct map_growth *growth, i32 pid, int directory, i32 inner_pid);
void growth_look(struct map_growth *growth);
// Replaces `marks` with those since the last call, and then one for whatever has come since the
// last look. There are none for a map that is not watched.
void growth_take(struct map_growth *growth, i32 pid, growth_mark_vec *marks);
void growth_forget(struct map_growth *growth, i32 pid);
void growth_deinit(struct map_growth *growth);

// What happened inside the things that are timed: in each of the slowest, and in all the slow ones
// and all the fast ones together. A thread's activity is kept only while it is in one.
#pragma once

#include "analysis/activity/split.h"
#include "analysis/latency/pending.h"

struct timed_thread {
    u32 open;                // starts that have not ended
    u64 counted[PACE_COUNT]; // how much of its time each pool has had
};

// Initialise `activity`, and zero the rest.
struct insides {
    struct activity activity;
    struct time_split pools[PACE_COUNT];

    // The rest is private.
    VEC(struct timed_thread) threads;
    struct map by_tid;
};

// Takes in any moment.
void insides_see(struct insides *insides, const struct moment *moment);

// Every start is opened and later closed, whether or not it has an end.
void insides_open(struct insides *insides, struct start *start);
void insides_close(struct insides *insides, const struct start *start, u64 time);
void insides_close_all(struct insides *insides);

// These two come between them. Time that a nested one has put in the same pool is not added again.
void insides_pool(struct insides *insides, const struct start *start, u64 end, enum pace pace);
void insides_split(struct insides *insides, const struct start *start, u64 end,
                   struct time_split *split);

void insides_deinit(struct insides *insides);

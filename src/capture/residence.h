// How long tasks ran on each type of core.
//
// An event of one core type stops counting in two cases: its task is on another type of core, or it
// is waiting for a counter. The kernel reports both alike, but only the second may be scaled up. A
// dummy event on each CPU of the type never waits for a counter, so its time tells the cases apart.
#pragma once

#include "capture/count_round.h"
#include "capture/counters.h"

// Zero-initialise it. It does nothing unless some event is for one core type only.
struct residence {
    struct event_list dummies; // one for each such core type
    struct counters counters;
    struct map time_index; // by dummy and thread
    u64_vec times;
};

// Switch its counters on after those of `measured` and off before them, and read it first. That
// way, an event that never waited for a counter has a running time of at least the dummy's, and is
// not scaled.
MUST_CHECK struct error *residence_open(struct residence *residence,
                                        const struct counters *measured);
void residence_read(struct residence *residence);
// Leaves the time on other core types out of the time for which a tally was enabled.
void residence_correct(const struct residence *residence, const struct event *event,
                       struct count_tally *tally);
void residence_close(struct residence *residence);

// How long tasks ran on each type of core.
//
// An event of one core type stands still both while its task is on another type and while it waits
// for a counter, and the kernel reports the two alike. Only the second is to be made up for by
// scaling. A dummy event on each CPU of the type needs no counter, so its time tells them apart.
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

// Switch its counters on after those of `measured` and off before them, and read it first. An event
// that was never kept waiting then has run for no less than the time here.
MUST_CHECK struct error *residence_open(struct residence *residence,
                                        const struct counters *measured);
void residence_read(struct residence *residence);
// Leaves the time on other core types out of the time for which a tally was enabled.
void residence_correct(const struct residence *residence, const struct event *event,
                       struct count_tally *tally);
void residence_close(struct residence *residence);

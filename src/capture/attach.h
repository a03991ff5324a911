// Attaches to tasks that start new threads while we attach. Only the code that opens counters uses
// this.
//
// A thread that starts while we attach inherits the counters that its parent had by then: all, some
// or none. Left alone it may be missed, and with counters of its own it may be counted twice.
#pragma once

#include "capture/counters.h"

// Whether some of the counters pass from a running thread to those that it starts.
bool attach_can_race(const struct counters *counters);
// Waits, for a moment at most, until the forks that the target's threads are in have ended.
void attach_await_forks(const struct target *target);
// Opens the counters of threads anew, so that each thread has them exactly once. `tried` is false,
// and nothing has changed, if that takes more descriptors or locked memory than there are.
MUST_CHECK struct error *attach_exactly(struct counters *counters, bool *tried);
// Warns that so many threads may be missed.
void attach_give_up(const struct counters *counters, size_t newcomers);

// ---- From counters_open.c

// Raises the limit on open files to what the target's threads need, with so many `extra` for each.
// False if it does not go that far.
bool counters_make_room(struct counters *counters, size_t extra);
// Appends a counter on a thread for the event and CPU of each model, which are in their usual
// order.
MUST_CHECK struct error *counters_open_like(struct counters *counters, const struct counter *models,
                                            size_t count, struct target_thread thread);

// What Intel's top-down events ask of the way in which they are counted.
#pragma once

#include "events/event.h"

// Since Ice Lake the shares of `slots` are parts of one register, which the kernel gives only to a
// group that `slots` leads. This makes it lead each group that has a share, adding it if need be,
// and gathers the shares that are in no group into one.
MUST_CHECK struct error *topdown_group_events(struct event_list *events);

// Before that, with two threads on a core, some of the events count for both of them.
bool topdown_counts_whole_core(const struct event *event);

// How many events at the start of a weak group cannot be counted apart: `slots` and its shares, or
// else only the leader.
size_t topdown_inseparable(const struct event_list *events, u32 leader);

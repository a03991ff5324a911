// Which events' weights may be added together. Different events never are; but a hybrid CPU records
// one event once for each type of core, and those make one measure. So do the states of
// threads, which share out their time.
#pragma once

#include "perfdata/header.h"
#include "perfdata/states.h"

struct measure {
    char *name;
    const struct recorded_event *first;
};

struct measures {
    VEC(struct measure) list;
    u32_vec by_event;
};

// With `split`, every event is a measure of its own.
void measures_init(struct measures *measures, const struct header *header, bool split);
void measures_deinit(struct measures *measures);

// Whether an event's periods are nanoseconds.
bool event_is_time(const struct recorded_event *event);
// For an event of which only the name is known: whether it is one of the CPU's two clocks.
bool names_a_clock(const char *name);

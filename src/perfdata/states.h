// The events of a recording that accounts for all of its threads' time: see stream/waits.h.
//
// Each state has an event, whose periods are nanoseconds. They are marked in `config1`, which
// software events do not otherwise use, so that no other recorder's events are taken for them.
#pragma once

#include "perfdata/header.h"

#include <linux/perf_event.h>

enum thread_state {
    STATE_NONE, // any other event
    STATE_RUNNING,
    STATE_SLEEPING,
    STATE_RUNNABLE, // waiting for a CPU
    STATE_COUNT,
};

#define STATE_MARK UINT64_C(0x657461747300) // "state", after the byte that says which

#define SLEEPING_EVENT "offcpu-time" // as perf calls it
#define RUNNABLE_EVENT "runqueue-time"
#define WALL_CLOCK_MEASURE "wall-clock"

static inline enum thread_state attr_state(const struct perf_event_attr *attr)
{
    u64 state = attr->config1 - STATE_MARK;
    return attr->type == PERF_TYPE_SOFTWARE && state < STATE_COUNT ? state : STATE_NONE;
}

enum {
    WAITING_STATES = 1 << STATE_SLEEPING | 1 << STATE_RUNNABLE
};

// A bit for each state that has an event; 0 in a recording without states.
static inline unsigned header_states(const struct header *header)
{
    unsigned states = 0;
    vec_each (event, &header->events)
        states |= 1 << attr_state(&(*event)->attr);
    return states & ~(1U << STATE_NONE);
}

static inline const char *state_name(enum thread_state state)
{
    static const char *const names[STATE_COUNT] = {"", "running", "sleeping", "waiting for CPU"};
    return names[state];
}

// The frame on top of a stack that waits; NULL in other states.
static inline const char *state_mark(enum thread_state state)
{
    return state == STATE_SLEEPING   ? "[sleeping]"
           : state == STATE_RUNNABLE ? "[waiting for CPU]"
                                     : NULL;
}

// What stands for the stack of a sample that has no address.
static inline const char *state_without_stack(enum thread_state state)
{
    return state == STATE_RUNNING ? "[running, stack unknown]" : "[waiting, stack unknown]";
}

// The first opening of an event, which finds out how much of it this kernel and user can have.
#pragma once

#include "base/notes.h"
#include "events/event.h"

// The arguments of perf_event_open.
struct placement {
    pid_t pid; // or a cgroup's descriptor
    int cpu;
    int group;
    unsigned long flags;
};

// Returns a descriptor, having changed the event's attr and name to what was granted. Or returns
// -1, with errno and the attr as they were at the refusal that best says why.
int event_negotiate(struct event *event, struct placement at, bool sampling, struct notes *notes);

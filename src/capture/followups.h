// Runs a function right after each sample, on the sample's own CPU. Without BPF, that is as near to
// the moment of a sample as another process gets, and the sampled thread cannot run there
// meanwhile.
//
// Each ring gets a thread that is bound to its CPU, and that the kernel signals at every sample.
#pragma once

#include "capture/rings.h"

struct followed_sample {
    i32 pid, tid, cpu;
    u64 time;
};

// Several threads call it at once. A thread that has fallen behind skips to the latest sample.
typedef void followup_function(void *context, const struct followed_sample *sample);

// Zero-initialise it.
struct followups {
    struct followup_thread *threads;
    size_t count;
};

// For the events that interrupt a running thread and have the kernel copy its stack. It starts
// nothing if there are none.
void followups_start(struct followups *followups, const struct rings *rings,
                     const struct counters *counters, followup_function *function, void *context);
// Call it before the rings are closed. Leaves it as if zeroed.
void followups_stop(struct followups *followups);

// Whether an event's samples would be followed up.
static inline bool attr_suits_followups(const struct perf_event_attr *attr)
{
    return attr->sample_type & PERF_SAMPLE_STACK_USER && attr->sample_stack_user &&
           (attr_is_clock(attr) || attr->type == PERF_TYPE_HARDWARE);
}

// Replaces a sample's registers and its copy of the stack by the call chain that they lead to,
// which is what makes our recordings small. No byte of a program's stack is ever written.
#pragma once

#include "stream/stream.h"

static inline bool is_unwound(const struct perf_event_attr *attr)
{
    return attr->sample_type & PERF_SAMPLE_STACK_USER;
}

// The attr that describes an event's samples once they are rewritten. With `registers`, the samples
// keep theirs, because the user asked for them.
void rewrite_attr(struct perf_event_attr *attr, bool registers);
// Appends `callchain` as a sample's chain field, in at most `room` bytes.
void rewrite_chain(struct buffer *out, const struct moment *moment,
                   const struct callchain *callchain, size_t room);
// Appends the sample with `callchain` as its chain.
void rewrite_sample(struct buffer *out, const struct moment *moment,
                    const struct callchain *callchain, bool registers);

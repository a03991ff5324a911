// What a latency plan means for one recorded event: its part, and where its values come from.
#pragma once

#include "analysis/latency/latency.h"

enum value_origin {
    VALUE_ABSENT,
    VALUE_FIELD,
    VALUE_DEVICE, // a field that holds a block device's number
    VALUE_TID,
    VALUE_PID,
    VALUE_CPU,
    VALUE_COMM,
    VALUE_FUNCTION,
    VALUE_SYSCALL,
};

struct value_source {
    enum value_origin origin;
    const struct trace_field *field;
};

// An event may be both an end and the next start.
struct latency_role {
    const struct latency_edge *edge; // NULL if it does not play this one
    u64 seed;                        // of its keys
    struct value_source key[LATENCY_FIELDS_MAX], by[LATENCY_FIELDS_MAX];
};

struct latency_binding {
    const struct tracepoint *tracepoint;
    struct latency_role roles[2]; // as a start and as an end
    // Each of these may be NULL.
    const struct trace_field *syscall, *frame, *frame_offset, *stack_top, *goroutine;
    const struct trace_field *sector_count; // of a disk request that is keyed by device and sector
};

// A start's raw data, in case it turns out to be among the slowest.
struct kept_fields {
    const struct latency_binding *binding;
    struct bytes raw; // points at `data`
    u8 data[];
};

// Whether a field is one for people, and not common to all tracepoints or added for pairing.
static inline bool field_is_shown(const struct trace_field *field)
{
    return !field->is_common && !starts_with(field->name, "__");
}

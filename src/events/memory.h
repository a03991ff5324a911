// The events that sample loads and stores, on the hardware that has any.
#pragma once

#include "events/event.h"

enum {
    MEMORY_LOADS = PERF_MEM_OP_LOAD,
    MEMORY_STORES = PERF_MEM_OP_STORE,
};

// Adds each as event_list_parse() takes it; none if there are none. Intel's cores pass over loads
// of fewer than `least_latency` cycles. AMD's one event samples all kinds of operation alike.
void memory_events(string_vec *events, unsigned operations, u64 least_latency);

#define AMD_MEMORY_EVENT "ibs_op//"

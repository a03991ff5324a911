// What the headings of a trace of latencies say: which column is which, and in what units.
#pragma once

#include "base/slice.h"

#define NO_COLUMN SIZE_MAX

struct time_unit {
    const char *name;
    double ticks; // in a second
};

// By any of its names, as "ms", "msec" or "Millis". NULL if that is not a unit of time.
const struct time_unit *time_unit_called(struct slice name);
// The unit in a heading such as "TIMEus", "latencyMs" or "time (us)", but not "items"; or NULL.
const struct time_unit *unit_of_heading(struct slice heading);

struct trace_columns {
    size_t time, latency;
};

// Either is NO_COLUMN if no heading is named like one.
struct trace_columns columns_by_headings(const struct slice *headings, size_t count);

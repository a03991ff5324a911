// Reads text that has a time and a latency on each line.
#pragma once

#include "analysis/heat_map.h"
#include "base/line_reader.h"

// Zero-initialise it.
struct latency_trace {
    heat_point_vec points;
    double ticks_a_second;    // of the times; if it is 0, a heading such as TIMEus may set it
    const char *latency_unit; // the same
};

// How many of a unit such as "ms" make a second; 0 if it is not a unit of time.
double ticks_a_second(const char *unit);

// Columns are apart by blanks, commas, semicolons or bars. Without any points it is an error.
MUST_CHECK struct error *latency_trace_read(struct latency_trace *trace, struct line_reader *reader,
                                            struct notes *notes);

// Reads text that has a time and a latency on each line.
#pragma once

#include "analysis/heat_map.h"
#include "base/buffer.h"
#include "base/line_reader.h"

// Zero-initialise it.
struct latency_trace {
    // What is not given here is taken from the headings, if there are any.
    const char *columns;      // "TIME,LATENCY", each a heading or a number from 1
    const char *time_unit;    // which time_unit_called() must know
    const char *latency_unit; // any text
    u64 began;                // by clock_now(), before the input was opened

    heat_point_vec points;
    struct buffer reading; // which columns and units were used, for a person
};

// Columns are apart by blanks, commas, semicolons or bars. Without any points it is an error.
MUST_CHECK struct error *latency_trace_read(struct latency_trace *trace, struct line_reader *reader,
                                            struct notes *notes);
void latency_trace_deinit(struct latency_trace *trace);

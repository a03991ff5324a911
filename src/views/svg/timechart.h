// CPUs and tasks over time, as one SVG file. What is too short to see by itself is summed for each
// pixel, so the file's size depends on the picture's and not on the recording's.
#pragma once

#include "analysis/sched/chart.h"
#include "views/output.h"

enum {
    CHART_WIDTH_MIN = 600,
    CHART_WIDTH_USUAL = 1400,
    CHART_WIDTH_MAX = 100000,
};

struct chart_style {
    u64 width;
    bool stretches; // to its window
    u64 start, end;
    bool power_only, tasks_only;
    string_vec processes; // names and ids; empty for the busiest
    u64 tasks_min;
    const char *highlighted_name; // or NULL
    u64 highlighted_length;       // of a turn; or 0
    u64 call_min;                 // a shorter call is drawn this long
    const char *subtitle;
};

// Fails if there is nothing to draw.
MUST_CHECK struct error *draw_timechart(struct output *out, const struct chart *chart,
                                        const struct chart_style *style);

// Rows of bars along an axis of time.
#pragma once

#include "analysis/sched/chart.h"
#include "views/output.h"

enum {
    LANE_KINDS_MAX = 8
};

struct axis {
    u64 start, end;
    int left, width; // pixels
};

static inline double axis_x(const struct axis *axis, u64 time)
{
    return axis->left +
           (double)(time - axis->start) * axis->width / (double)(axis->end - axis->start);
}

// Cuts a bar to the axis. False if none of it is left.
static inline bool axis_cut(const struct axis *axis, struct bar *bar)
{
    bar->start = MAX(bar->start, axis->start);
    bar->end = MIN(bar->end, axis->end);
    return bar->start < bar->end;
}

// How a bar that is wide enough to stand alone looks.
struct bar_look {
    const char *class;
    const char *caption; // or NULL
    struct buffer *tip;  // what it is; its length is added
};

struct chart_lane {
    const bar_vec *bars;
    int top, height;
    const char *const *classes; // for each kind of bar, from the bottom of a pixel up
    u64 length_min;
    void (*describe)(const void *context, const struct bar *bar, struct bar_look *look);
    const void *context;
    bool (*is_highlighted)(const void *context, const struct bar *bar); // or NULL
};

void draw_lane(struct output *out, const struct axis *axis, const struct chart_lane *lane);
// The marks of the axis go to `marks`, and lines from them down to `bottom` to `grid`.
void draw_axis(struct buffer *marks, struct buffer *grid, const struct axis *axis, int top,
               int bottom);

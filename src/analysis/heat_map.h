// Points in time, each with a value such as a latency, counted in a grid.
#pragma once

#include "base/error.h"
#include "base/vec.h"

enum {
    HEAT_COLUMNS_MAX = 10000,
    HEAT_ROWS_MAX = 1000
};

struct heat_point {
    double seconds; // from any origin
    double value;
};

typedef VEC(struct heat_point) heat_point_vec;

// What is left at zero is chosen to suit the points.
struct heat_request {
    double least, most; // values outside are left out
    double row_step;
    double column_seconds;
    u64 rows;
    u64 columns_max; // later points are left out
    bool logarithmic, linear;
    bool of_offsets; // a point's value is how far into its column it falls, in milliseconds
};

struct heat_map {
    u32 columns, rows;
    double column_seconds;
    double least, row_step; // on a logarithmic scale the step is a factor
    bool logarithmic, of_offsets;
    bool open_top; // the last row holds the outliers, however high
    u32 *counts;   // column after column, each from its lowest row
    u32 fullest;
    double lowest, highest; // of all the points
    u64 shown, too_low, too_high, too_late;
};

// The points may be in any order. It is an error if none can be shown. If all are above `most`,
// the open top row shows them.
MUST_CHECK struct error *heat_map_init(struct heat_map *map, const heat_point_vec *points,
                                       const struct heat_request *request);
void heat_map_deinit(struct heat_map *map);

// Where a row starts, and the row that a value is in, with a fraction for how far.
double heat_row_value(const struct heat_map *map, double row);
double heat_value_row(const struct heat_map *map, double value);

// The least of 1, 2 or 5 times a power of ten that is no less than `least`.
double round_step(double least);

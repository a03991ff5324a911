// A heat map as one SVG file, with axes, a legend and a tooltip for each cell.
//
//     scoped(heat_map_deinit) struct heat_map map = {0};
//     TRY(heat_map_init(&map, &points, &(struct heat_request){.logarithmic = true}));
//     draw_heat_map(&out, &map, &(struct heat_style){.title = "read()", .unit = "us"});
#pragma once

#include "analysis/heat_map.h"
#include "views/output.h"

// Any of it may be left at zero.
struct heat_style {
    const char *title;
    const char *subtitle; // in place of the number of events
    const char *unit; // of the values. Large numbers of ns, us and ms are shown in the next unit
    const char *font;
    double font_size;
    u64 box_size; // pixels
    bool grid;
    const char *source; // a line about where the figures came from
};

void draw_heat_map(struct output *out, const struct heat_map *map, const struct heat_style *style);

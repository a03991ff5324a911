// A flame graph as one SVG file, which zooms and searches with no other file or server.
#pragma once

#include "profile/folded.h"
#include "views/output.h"

struct flame_style {
    const char *title;
    const char *subtitle; // or NULL
};

void draw_flame_graph(struct output *out, const struct folded *folded,
                      const struct flame_style *style);

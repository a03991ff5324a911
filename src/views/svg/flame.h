// A flame graph as one SVG file, which zooms and searches with no other file or server.
//
//     draw_flame_graph(&out, &folded, &(struct flame_style){.count_name = "bytes"});
#pragma once

#include "views/output.h"
#include "views/svg/palette.h"

// Any of it may be left at zero.
struct flame_style {
    const char *title, *subtitle, *notes;
    const char *count_name; // what the periods count; tooltips then say nothing of samples
    const char *name_type;  // comes before the tooltip at the foot
    double total;           // the count that fills the width, if that is more than there is
    double factor;          // multiplies the counts shown

    u64 width; // without it, the picture stretches to its window
    u64 row_height;
    struct flame_cutoff {
        bool given; // so the number of boxes has no limit
        double pixels, percent;
    } narrowest;
    bool inverted; // the roots hang from the top

    const char *font;
    double font_size;
    double font_width; // of a letter, as a share of the size

    const struct palette *palette;
    struct colour_book *book;
    struct flame_paper {
        bool given;
        u32 colour;
    } paper;

    // In a comparison:
    bool normalised; // the base is scaled to the same total
    bool negated;    // the base is the later profile
};

// It is a flame chart if `folded` keeps its order, and a comparison if it has a base.
void draw_flame_graph(struct output *out, const struct folded *folded,
                      const struct flame_style *style);

// The rows of a histogram and their call graphs, to be browsed: the screen of report and top.
#pragma once

#include "views/tui/listing.h"
#include "views/tui/outline.h"
#include "views/tui/selection.h"

// All of it must outlive the browser. After changing what it points to, call ui_refresh().
struct browser_source {
    const struct histogram *histogram; // built with a `least` of 0
    const struct quality *quality;
    struct graph_style graph;
    bool threshold_given;
    double percent_limit;
    struct listing_source listing;
    const char *about;  // lines on where the samples came from
    const char *status; // for the title, or NULL

    // Further keys, and what they may need.
    const struct binding *bindings;
    void *context;
};

// A line of the outline of one of the rows on show.
struct place {
    size_t row, line;
};

// The rules that keys have added, and what they make of the source.
struct browser_shaping {
    struct shape shape;
    struct profile profile;
    struct histogram histogram;
};

struct browser {
    struct view view;
    const struct browser_source *source;
    struct selection selection;
    struct outline outline;
    struct browser_shaping shaped;
    struct place top, cursor;
    u64 cursor_key; // of its row, which it follows when the data changes
    int_vec widths; // of the columns: they only grow, so that scrolling does not shake them
    int shift;      // to the left
    bool hides_headings;
};

void browser_open(struct ui *ui, const struct browser_source *source);

// Annotates the function that a frame is in, for the event on show.
void browser_annotate(const struct browser *browser, const struct frame *frame);

// ---- For browser*.c

// The lines that there is room for.
int browser_page(const struct browser *browser);
const outline_lines *browser_lines(struct browser *browser, size_t row);
// Moves a place one line down or up, or returns false at that end.
bool browser_step(struct browser *browser, struct place *place, bool down);
// The histogram to show, after the source or the shape has changed. The last one is freed.
const struct histogram *browser_reshape(struct browser *browser);
void browser_drop_shaped(struct browser *browser);
// For a title: the rules, if there are any, and what they leave.
void put_browser_shape(struct buffer *text, const struct browser *browser);
void browser_draw(struct view *view);

// The call graphs under a histogram's rows, as lines that open and close.
//
// A graph is built when it is first on show, so opening them all costs no more than a screenful.
// What is open is remembered by name, and outlives the histogram.
#pragma once

#include "views/text/call_graph.h"

// A row's own line comes first. The calls of a run that does not branch follow its head.
struct outline_line {
    u64 key;   // of its row or run
    u32 label; // NO_ID for the row
    u32 level;
    struct weight total;
    u64 parent_period; // what the run above passes on
    bool is_head, can_open, is_open;
};

typedef VEC(struct outline_line) outline_lines;

struct row_outline {
    struct call_tree tree;
    outline_lines lines;
    u32 laid_out_at;
};

// Fill in the first three fields and zero the rest.
struct outline {
    const struct histogram *histogram;
    struct graph_style style;
    bool threshold_of_row; // instead of the table

    struct map marks; // by key: when it was last opened or closed, and how
    u32 mark_of_all, clock;
    struct map by_row;
    VEC(struct row_outline) rows;
};

// Call it when the histogram or the style has changed.
void outline_forget_graphs(struct outline *outline);
void outline_deinit(struct outline *outline);

// A hash of a row's cells.
u64 row_key(const struct histogram *histogram, const struct row *row);
// Valid until the next call.
const outline_lines *outline_of(struct outline *outline, const struct row *row);

// Opens or closes a line, and with `deep` all that is under it.
void outline_set(struct outline *outline, u64 key, bool open, bool deep);
void outline_set_all(struct outline *outline, bool open);

// The call graph under a row of a report, in perf's four layouts.
#pragma once

#include "analysis/histogram.h"
#include "views/output.h"

enum graph_layout {
    GRAPH_NONE,
    GRAPH_ABSOLUTE,
    GRAPH_FRACTAL,
    GRAPH_FLAT,
    GRAPH_FOLDED
};
enum graph_value {
    GRAPH_PERCENT,
    GRAPH_PERIOD,
    GRAPH_COUNT
};

struct graph_style {
    enum graph_layout layout;
    enum graph_value value;
    double threshold; // per cent: of the table, or in a fractal of the parent
    u64 limit;        // branches or chains shown; 0 for all
    bool callers_first;
    bool omit_first;       // label, which the row itself shows
    const char *separator; // in folded chains
};

// Builds what a style shows of a row's graph.
void call_graph_build(const struct histogram *histogram, const struct row *row,
                      const struct graph_style *style, struct call_tree *tree);
void print_call_graph(struct output *out, const struct histogram *histogram, const struct row *row,
                      const struct graph_style *style, struct call_tree *tree);

// A percentage, in the colour that its size deserves.
void print_percent(struct output *out, double share);

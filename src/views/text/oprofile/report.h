// opreport's layouts.
#pragma once

#include "views/text/oprofile/figures.h"

struct opreport_style {
    struct op_order order;
    double threshold; // per cent
    bool symbols, details, call_graph;
    bool addresses, lines, accumulated, long_names;
    bool global_percent; // of the whole profile, where it is otherwise of the row above
    bool no_header;
};

// Applications, each with its images.
void print_op_images(struct output *out, const struct op_samples *op_samples,
                     const struct opreport_style *style);
// Symbols, with their addresses or their callers and callees.
void print_op_symbols(struct output *out, const struct op_samples *op_samples,
                      const struct opreport_style *style);
void print_op_difference(struct output *out, const struct op_rows *before,
                         const struct op_rows *after, const op_pair_vec *pairs,
                         const struct opreport_style *style);
// `title` is the command line.
void print_op_xml(struct output *out, const struct op_samples *op_samples,
                  const struct opreport_style *style, const char *title);

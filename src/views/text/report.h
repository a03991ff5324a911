// A histogram as perf's text report, or as JSON.
#pragma once

#include "views/text/call_graph.h"

struct report_style {
    struct graph_style graph;
    double percent_limit;
    u64 rows_max;          // of each table; 0 for all
    const char *separator; // between columns, or NULL
    int_vec widths;        // of the columns in turn, where not 0
    bool hierarchy;        // a level of rows for each key; not with children
    bool quiet;            // rows only
    bool mention_header;
    bool without_quality;
    const struct filter *filter;
};

void print_report(struct output *out, const struct histogram *histogram,
                  const struct quality *quality, const struct report_style *style);
void print_report_json(struct output *out, const struct histogram *histogram,
                       const struct quality *quality, const struct report_style *style);

// What a column of weights shows, unpadded: the `share`, which is a percentage, or the weight.
void put_weight_cell(struct buffer *out, enum column_kind kind, struct weight weight, double share);

// For print_report(): the headings and the nested rows of one table.
void print_hierarchy(struct output *out, const struct histogram *histogram,
                     const struct table *table, const struct report_style *style);

static inline bool report_shows(const struct histogram *histogram, const struct row *row,
                                const struct report_style *style)
{
    return row_percent(histogram, row) >= style->percent_limit;
}

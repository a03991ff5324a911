// A profile as tables of rows: perf's report, before it is drawn.
//
// A row's *self* weight is that of the samples taken in it; its *total* also counts those that have
// it anywhere on their stack, once each. There is a table for each event, or group of events.
#pragma once

#include "analysis/call_tree.h"
#include "analysis/columns.h"
#include "profile/measures.h"

enum label_kind {
    LABEL_FUNCTION,
    LABEL_ADDRESS,
    LABEL_LINE
};

struct histogram_options {
    const struct columns *columns;
    bool children;          // work out totals, and order by them
    bool graphs;            // prepare for histogram_call_tree()
    enum label_kind labels; // what tells the nodes of a call graph apart
    double least;           // rows under this percentage of their table get no call graph
    bool relative;          // percentages are of the selected samples only
    bool split_events;      // see measures_init()
    bool join_groups;       // a group of events shares a table
    bool join_all;          // so do all events
    bool full_paths;
};

struct share {
    struct weight self, total;
};

struct row {
    u32 context_key, code_key; // its cells
    u32 first_share;           // one for each member of its table
    u32 depth;                 // of its longest call chain
    u32 first_visit, visit_count;
    u32 table;
};

struct table {
    u32 first_measure, member_count;
    char *title;           // of its event or group
    struct weight whole;   // of all its members
    struct weight *wholes; // for each: what its percentages are of
    bool has_stacks;
    VEC(const struct row *) rows; // heaviest first
};

struct histogram {
    struct histogram_options options;
    const struct profile *profile;
    struct measures measures;
    VEC(struct table) tables;
    VEC(struct row) rows;
    VEC(struct share) shares;
    struct interner texts, keys, labels;
    u32_vec chains; // of labels, each from its root
    VEC(struct visit) visits;
};

// A stack that passes through a row, with the part of it that the row's graph shows.
struct visit {
    u32 chain, length;
    u32 outermost, innermost; // where the row is in it; the ends if the sample was taken in the row
    struct weight weight;
};

void histogram_build(struct histogram *histogram, const struct profile *profile,
                     const struct histogram_options *options);
void histogram_deinit(struct histogram *histogram);

// What a row has in a column that is not a weight.
struct cell histogram_cell(const struct histogram *histogram, const struct row *row, size_t column);

static inline const struct share *row_shares(const struct histogram *histogram,
                                             const struct row *row)
{
    return histogram->shares.items + row->first_share;
}

// The weight that a row is ordered by.
static inline u64 row_period(const struct histogram *histogram, const struct row *row)
{
    const struct share *share = row_shares(histogram, row);
    return (histogram->options.children ? share->total : share->self).period;
}

// Builds the graph under a row. Its labels are ids in `labels`.
void histogram_call_tree(const struct histogram *histogram, const struct row *row,
                         const struct call_tree_options *options, struct call_tree *tree);

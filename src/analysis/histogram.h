// A profile as tables of rows: perf's report, before it is drawn.
//
// A row's *self* weight is that of the samples taken in it; its *total* also counts those that have
// it anywhere on their stack, once each. There is a table for each event, or group of events.
#pragma once

#include "analysis/call_tree.h"
#include "analysis/vocabulary.h"
#include "profile/measures.h"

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
    struct vocabulary vocabulary;
    VEC(struct table) tables;
    VEC(struct row) rows;
    VEC(struct share) shares;
    VEC(struct forest_node) forest;
    VEC(struct visit) visits;
};

void histogram_build(struct histogram *histogram, const struct profile *profile,
                     const struct histogram_options *options);
void histogram_deinit(struct histogram *histogram);

// What a row has in a column that is not a weight.
static inline struct cell histogram_cell(const struct histogram *histogram, const struct row *row,
                                         const struct column *column)
{
    u32 key = column->type->kind == COLUMN_OF_CODE ? row->code_key : row->context_key;
    return vocabulary_cells(&histogram->vocabulary, key)[column->place];
}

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

// Builds the graph under a row. Its labels are those of the vocabulary.
void histogram_call_tree(const struct histogram *histogram, const struct row *row,
                         const struct call_tree_options *options, struct call_tree *tree);

// For histogram.c alone, from ranking.c: fills in and orders each table's rows.
void histogram_rank(struct histogram *histogram);

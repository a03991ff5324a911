// A profile as tables of rows: perf's report, before it is drawn.
//
// A row's *self* weight is that of the samples taken in it; its *total* also counts those that have
// it anywhere on their stack, once each. There is a table for each event, or group of events.
#pragma once

#include "analysis/call_tree.h"
#include "analysis/histogram_keys.h"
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
    const char *symbol_filter; // tables list only the rows with this in their symbol; or NULL
    // If that made the profile's stacks; not with children or inlined calls. Or NULL.
    const struct branch_history *branch_history;
};

struct share {
    struct weight self, total;
};

// See profile/parallelism.h.
struct row_latency {
    double self, total;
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
    double *latencies;     // the same for those of latency
    bool has_stacks;
    VEC(const struct row *) rows;  // heaviest first
    VEC(const struct row *) sweep; // the same in the order they lie in memory, which is quicker
};

struct histogram {
    struct histogram_options options;
    const struct profile *profile;
    struct measures measures;
    struct histogram_keys histogram_keys;
    VEC(struct table) tables;
    VEC(struct row) rows;
    VEC(struct share) shares;
    u64_vec in_kernel; // of each share's own period, as far as there is any and a column needs it
    VEC(struct row_latency) latencies; // beside those, if a column needs the parallelism
    bool ranks_by_latency;
    VEC(struct forest_node) forest;
    VEC(struct visit) visits;
    VEC(struct forest_path) paths;   // those without a stack, then in order of their nodes
    u32_vec path_tallies, path_ends; // with a branch history: the tallies of each path in turn
};

void histogram_build(struct histogram *histogram, const struct profile *profile,
                     const struct histogram_options *options);
void histogram_deinit(struct histogram *histogram);

// What a row has in a column that is not a weight.
static inline struct cell histogram_cell(const struct histogram *histogram, const struct row *row,
                                         const struct column *column)
{
    u32 key = column->type->kind == COLUMN_OF_CODE ? row->code_key : row->context_key;
    return histogram_keys_cells(&histogram->histogram_keys, key)[column->place];
}

static inline const struct share *row_shares(const struct histogram *histogram,
                                             const struct row *row)
{
    return histogram->shares.items + row->first_share;
}

static inline const struct row_latency *row_latencies(const struct histogram *histogram,
                                                      const struct row *row)
{
    return histogram->latencies.items + row->first_share;
}

// What a row has in a column of latency, for one member of its table.
static inline double row_latency_percent(const struct histogram *histogram, const struct row *row,
                                         enum column_kind kind, u32 member)
{
    const struct row_latency *latency = row_latencies(histogram, row) + member;
    double whole = histogram->tables.items[row->table].latencies[member];
    return whole ? 100 * (kind == COLUMN_CHILDREN ? latency->total : latency->self) / whole : 0;
}

// A row's own share of one member of its table, in a column that has a `mode`.
static inline double row_mode_percent(const struct histogram *histogram, const struct row *row,
                                      const struct column_type *type, u32 member)
{
    size_t share = row->first_share + member;
    u64 in_kernel = share < histogram->in_kernel.count ? histogram->in_kernel.items[share] : 0;
    return percent(type->mode == MODE_KERNEL
                       ? in_kernel
                       : histogram->shares.items[share].self.period - in_kernel,
                   histogram->tables.items[row->table].wholes[member].period);
}

// The weight that a row is ordered by, unless that is its latency.
static inline u64 row_period(const struct histogram *histogram, const struct row *row)
{
    const struct share *share = row_shares(histogram, row);
    return (histogram->options.children ? share->total : share->self).period;
}

// The percentage that it is ordered by.
static inline double row_percent(const struct histogram *histogram, const struct row *row)
{
    return histogram->ranks_by_latency
               ? row_latency_percent(
                     histogram, row,
                     histogram->options.children ? COLUMN_CHILDREN : COLUMN_OVERHEAD, 0)
               : percent(row_period(histogram, row),
                         histogram->tables.items[row->table].wholes->period);
}

// Prefetches the rows that come after `next`, since ranked rows lie far apart in memory.
static inline __attribute__((always_inline)) void
table_look_ahead(const struct histogram *histogram, const struct table *table, size_t next)
{
    enum {
        AHEAD = 4
    };
    if (next + 3 * AHEAD >= table->rows.count)
        return;
    const struct row *const *rows = table->rows.items + next;
    __builtin_prefetch(rows[3 * AHEAD]);
    __builtin_prefetch(row_shares(histogram, rows[2 * AHEAD]));
    __builtin_prefetch(&histogram->histogram_keys.keys.entries.items[rows[2 * AHEAD]->code_key]);
    __builtin_prefetch(histogram_keys_cells(&histogram->histogram_keys, rows[AHEAD]->code_key));
}

// Builds the graph under a row. Its labels are those of the histogram's keys.
void histogram_call_tree(const struct histogram *histogram, const struct row *row,
                         const struct call_tree_options *options, struct call_tree *tree);

// For histogram.c alone, from ranking.c: fills in and orders each table's rows.
void histogram_rank(struct histogram *histogram);

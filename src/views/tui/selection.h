// The part of a histogram that is on show: one table, less what zooms, a search and a limit leave
// out. These only choose among rows that exist, so none of them reads the profile again.
#pragma once

#include "analysis/histogram.h"

// Keeps the rows that have this text in this column; or without a column, those of the kernel.
struct zoom {
    const struct column *column;
    char *text;
    const char *interned; // that text in the present histogram, or NULL
};

// Zero-initialise it.
struct selection {
    const struct histogram *histogram;
    size_t table;
    VEC(struct zoom) zooms;
    char *search; // or NULL
    double limit; // per cent
    bool relative;
    bool lists_callers; // even a long chain of them that all hold nearly everything

    // Set by selection_update().
    VEC(const struct row *) rows;
    size_t folded;         // how many such callers the first row stands for
    u64_vec wholes;        // for each member of the table: what its percentages are of
    VEC(double) latencies; // the same for those of latency
};

// Call it after changing any of the others.
void selection_update(struct selection *selection);
void selection_deinit(struct selection *selection);

// Whether the zooms into threads and the like keep a context.
bool selection_has_context(const struct selection *selection, u32 context_key);
// ", Thread: name" and so on, for a title. With `of_code`, all that narrows the rows.
void put_selection(struct buffer *text, const struct selection *selection, bool of_code);

// The first of these columns that the histogram has, or NULL. Spaces separate the names.
const struct column *histogram_column(const struct histogram *histogram, const char *names);

static inline const struct table *selected_table(const struct selection *selection)
{
    return &selection->histogram->tables.items[selection->table];
}

static inline double selection_latency_percent(const struct selection *selection,
                                               const struct row *row, enum column_kind kind,
                                               u32 member)
{
    double whole = selection->latencies.items[member];
    return whole ? row_latency_percent(selection->histogram, row, kind, member) *
                       selected_table(selection)->latencies[member] / whole
                 : 0;
}

// One of the frames that a row stands for.
static inline const struct frame *row_frame(const struct histogram *histogram,
                                            const struct row *row)
{
    return &histogram->profile->frames->list
                .items[histogram->histogram_keys.frame_by_key.items[row->code_key]];
}

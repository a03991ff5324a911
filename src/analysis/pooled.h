// A difference whose recordings are repeated runs of two programs. What is noise is then judged by
// how the runs vary, which covers a busy machine as well as the chance of sampling.
#pragma once

#include "analysis/difference.h"
#include "analysis/gate.h"

struct pooled_change {
    const char *const *cells; // NULL for the whole
    double before, after;     // the mean period of a run
    struct ratio ratio;       // what this change alone makes of the baseline's whole
};

struct pooled_table {
    const char *event;
    bool is_time;
    struct pooled_change whole;
    VEC(struct pooled_change) rows; // the largest change first
};

struct pooled {
    const struct difference *difference;
    const char *names[2]; // of the baseline and the other
    size_t runs[2];
    VEC(struct pooled_table) tables; // of the events that every run has
};

// Of the whole of one event, in the first `count` recordings.
struct pooled_change pooled_whole(const struct difference *difference,
                                  const struct compared_table *table, size_t count);
// Fill in the first two.
void pooled_fill(struct pooled *pooled);
void pooled_deinit(struct pooled *pooled);

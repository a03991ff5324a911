// Several recordings side by side. Rows are matched by their text alone, so a rebuilt binary
// compares, and only text is kept: each recording can be closed once it has been added.
#pragma once

#include "analysis/histogram.h"
#include "profile/builds.h"

enum {
    COMPARED_MAX = SIDES_MAX,
    POOLED_MAX = 256, // recordings, where they are runs of two programs
};

struct formula {
    enum {
        FORMULA_DELTA_ABS, // of shares, ordered by its size
        FORMULA_DELTA,
        FORMULA_RATIO, // of periods
        FORMULA_WEIGHTED,
    } kind;
    int weights[2]; // of the baseline's period and of the other
};

struct compared_row {
    const char *const *cells; // one for each key
    struct weight *weights;   // one for each recording
};

// The rows of one event.
struct compared_table {
    struct perf_event_attr attr;    // the baseline's
    const char *events[POOLED_MAX]; // what each recording calls it; NULL if it lacks it
    struct weight wholes[POOLED_MAX];
    bool is_complete[POOLED_MAX]; // every occurrence was taken, whatever it weighs
    VEC(struct compared_row) rows;
    struct interner row_keys;
};

struct compared_key {
    const char *name, *heading;
    bool has_level; // see struct column_type
};

// Fill in the first part, and zero the rest.
struct difference {
    char *const *paths; // the baseline first
    size_t count;
    bool any_events; // events are paired in order, whatever they are
    struct notes *notes;
    const bool *in_baseline; // for each, if they are pooled: see analysis/pooled.h. Or NULL
    bool took_turns;         // so each two in a row are a run of either program

    VEC(struct compared_key) keys;
    VEC(struct compared_table) tables;
    struct builds builds;
    struct interner texts;
    struct arena arena;
};

// Whether a run without samples of the event counts as one in which it did not happen, provided
// that its recording `is_thorough`.
bool difference_takes_none(const struct difference *difference, const struct recorded_event *event);
// Adds recording number `side`, in order. Fails if it has no event in common with the baseline.
MUST_CHECK struct error *difference_add(struct difference *difference, size_t side,
                                        const struct histogram *histogram, bool is_thorough);
// Once all are added, joins the rows that two builds name differently: see profile/builds.h.
void difference_match(struct difference *difference, bool children);
// Orders the rows by their change in one recording, or with side 0 by the baseline's shares.
void difference_sort(struct difference *difference, const struct formula *formula, size_t side);
void difference_deinit(struct difference *difference);

struct change {
    double value;  // the formula's; not finite for a ratio to nothing
    double growth; // as a percentage of the baseline's whole: of its share, or else of its period
    bool is_noise; // chance alone could well make two profiles of one program differ so much
};

// From the baseline to another recording. `weights` are a row's, or the table's wholes.
struct change change_of(const struct formula *formula, const struct compared_table *table,
                        const struct weight *weights, size_t side);

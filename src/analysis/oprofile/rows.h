// A set of samples added up by some parts of its places. Every OProfile report is such rows, each
// perhaps followed by the rows of a finer grouping that lie within it.
#pragma once

#include "analysis/oprofile/samples.h"

enum op_grouping {
    BY_APPLICATION = 1 << 0,
    BY_IMAGE = 1 << 1,
    BY_SYMBOL = 1 << 2,
    BY_ADDRESS = 1 << 3,
    BY_FILE = 1 << 4,
    BY_LINE = 1 << 5,

    OF_SYMBOLS = BY_APPLICATION | BY_IMAGE | BY_SYMBOL,
    OF_DETAILS = OF_SYMBOLS | BY_ADDRESS | BY_FILE | BY_LINE,
    OF_ARCS = OF_SYMBOLS | BY_ADDRESS,
};

struct op_row {
    struct op_place place; // what it is not grouped by is 0
    u64 *samples;          // for each column
    u64 weight;            // those of the first event
};

struct op_rows {
    struct op_row *items; // by place, part by part. The vec_ macros apply.
    size_t count, capacity;
    const struct op_samples *op_samples;
    unsigned grouping;
    struct arena arena;
};

// Some rows, in any order. Free it with vec_free().
typedef VEC(const struct op_row *) op_row_list;

void op_rows_build(struct op_rows *rows, const struct op_samples *op_samples,
                   const op_count_vec *counts, unsigned grouping);
// The same for all its counts, with empty rows for the code that only calls other code.
void op_rows_with_callers(struct op_rows *rows, const struct op_samples *op_samples,
                          unsigned grouping);
void op_rows_deinit(struct op_rows *rows);

// The rows that agree with `place` in some parts, which must be the first that they are grouped by.
op_row_list op_rows_within(const struct op_rows *rows, struct op_place place, unsigned parts);
// The row of a place, or NULL.
const struct op_row *op_rows_find(const struct op_rows *rows, struct op_place place);

enum op_sort_key {
    SORT_SAMPLES,
    SORT_ADDRESS,
    SORT_SYMBOL,
    SORT_LINE,
    SORT_IMAGE,
    SORT_APPLICATION,
    SORT_KEY_COUNT,
};

// Zero-initialised, it is heaviest first.
struct op_order {
    enum op_sort_key keys[SORT_KEY_COUNT];
    size_t count;
    bool reversed;
};

void op_sort(op_row_list *list, const struct op_samples *op_samples, const struct op_order *order);
// Whether any column has at least that percentage of its whole.
bool op_row_reaches(const struct op_row *row, const struct op_samples *op_samples,
                    const u64 *wholes, double threshold);

// A symbol of a differential profile. Either row may be NULL.
struct op_pair {
    const struct op_row *before, *after;
};

typedef VEC(struct op_pair) op_pair_vec;

// Matches symbols by name: those of `after` in order, then those that only `before` has.
// Fails unless the two have the same columns.
MUST_CHECK struct error *op_pair_up(const struct op_rows *before, const struct op_rows *after,
                                    const struct op_order *order, op_pair_vec *pairs);

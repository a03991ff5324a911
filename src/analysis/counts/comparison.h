// The counts of one command set against those of another.
#pragma once

#include "analysis/counts/table.h"

struct compared {
    const char *name, *unit;
    int decimals;
    bool is_named; // by the user, and not as one of a default set
    enum count_state state;
    struct series before, after;
    struct ratio ratio; // after over before
    double coverage;    // the lower of the two: see count_coverage()
};

struct comparison {
    const char *before, *after; // the commands
    u64 runs;
    VEC(struct compared) rows; // the events, then the elapsed time
};

// The tables must have the same events and outlive the comparison.
void comparison_fill(struct comparison *comparison, const struct count_table *before,
                     const struct count_table *after);

// Whether the confidence interval leaves out "no change".
static inline bool is_significant(const struct compared *row)
{
    return row->ratio.low > 1 || row->ratio.high < 1;
}

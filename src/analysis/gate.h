// When repeated runs show a regression. `stat --compare` and `diff` decide alike.
//
// A `limit` is the growth that is allowed, as a percentage.
#pragma once

#include "base/statistics.h"

enum {
    GATE_RUNS_MIN = 6, // of each command, where the gate chooses how many
    GATE_RUNS_MAX = 60,
};

// A 95% interval is made this much wider wherever it has many chances to mislead: when it is looked
// at after every run, or is one of a table's.
#define GATE_CAUTION 1.5

// Whether the ratio is beyond doubt on one side of `bound`.
static inline bool ratio_is_clear_of(struct ratio ratio, double bound)
{
    return ratio.value - GATE_CAUTION * (ratio.value - ratio.low) > bound ||
           ratio.value + GATE_CAUTION * (ratio.high - ratio.value) < bound;
}

// Whether more runs would hardly change the verdict.
static inline bool gate_is_settled(struct ratio ratio, u64 runs, double limit)
{
    return runs >= GATE_RUNS_MIN &&
           (ratio.low == ratio.high || ratio_is_clear_of(ratio, 1 + limit / 100));
}

// The best estimate is over the limit, and chance does not explain the growth.
static inline bool gate_fails(struct ratio ratio, double limit)
{
    return 100 * (ratio.value - 1) > limit + 1e-9 && ratio.low > 1;
}

// Whether a gate that does not fail leaves room for growth over the limit.
static inline bool gate_is_unsure(struct ratio ratio, double limit)
{
    return !gate_fails(ratio, limit) && !(100 * (ratio.high - 1) <= limit + 1e-9);
}

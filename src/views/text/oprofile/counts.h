// ocount's layouts.
#pragma once

#include "analysis/counts/table.h"
#include "base/buffer.h"

struct ocount_style {
    const char *target; // "the whole system"
    bool brief;         // comma-separated
};

// `now` is nanoseconds since 1970 at the end of an interval, or 0 for a whole run.
void put_op_count_table(struct buffer *out, const struct count_table *table, u64 now,
                        const struct ocount_style *style);

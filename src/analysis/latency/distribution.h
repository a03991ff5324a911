// Durations, in bounded memory. Zero-initialise one.
#pragma once

#include "base/vec.h"

enum {
    EXACT_MOST = 10000 // beyond so many, percentiles are within 0.4%
};

struct distribution {
    u64 count, total, least, most;
    u64_vec values;  // all of them, while they are few
    u64_vec buckets; // afterwards: counts by the top eight bits
};

void distribution_add(struct distribution *distribution, u64 value);
// The least value that this share of them, from 0 to 1, do not exceed.
u64 distribution_percentile(struct distribution *distribution, double share);
void distribution_deinit(struct distribution *distribution);

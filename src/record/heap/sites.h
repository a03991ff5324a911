// Adds up a heap's samples by where they were allocated, for the summary at a recording's end. A
// *site* is the innermost few functions of a stack. Zero-initialise the table.
#pragma once

#include "base/interner.h"
#include "base/ledger.h"
#include "stream/stream.h"

// What samples say about all blocks. The variance is 0 for what was counted exactly.
struct heap_estimate {
    double bytes, variance, blocks;
};

static inline double block_variance(const struct held_block *block)
{
    return (double)block->bytes * (double)block->bytes * (1 - (double)block->chance);
}

static inline void estimate_add(struct heap_estimate *estimate, const struct held_block *block)
{
    estimate->bytes += (double)block->bytes;
    estimate->variance += block_variance(block);
    estimate->blocks += 1 / (double)block->chance;
}

enum {
    SITE_DEPTH = 3,
    SITE_CHECKPOINTS = 16,
};

struct heap_site {
    u32 names[SITE_DEPTH];      // innermost first; NO_ID after the last
    struct heap_estimate held;  // by the processes that are running
    struct heap_estimate left;  // by those that have ended
    struct heap_estimate churn; // freed soon after it was allocated
    struct {
        float bytes, variance;
    } history[SITE_CHECKPOINTS]; // of `held`, at even steps
};

struct heap_sites {
    VEC(struct heap_site) list;
    struct interner names;

    // The rest is private.
    struct interner keys;
    step_vec shown;
    u64 began, step;
    u32 checkpoints;
};

// The number of a call chain's site.
u32 heap_sites_find(struct heap_sites *sites, struct frames *frames,
                    const struct callchain *callchain);
// Notes what each site holds, if that is due.
void heap_sites_pass_time(struct heap_sites *sites, u64 now);
// Bytes a second over the latter half of the time; all 0 unless it grew throughout.
struct heap_estimate heap_site_growth(const struct heap_sites *sites, const struct heap_site *site);
void heap_sites_deinit(struct heap_sites *sites);

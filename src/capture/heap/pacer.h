// Chooses how often a heap's sampler samples, unless the user has.
//
// One mean interval cannot be both cheap for a loop that allocates gigabytes a second and exact for
// a leak of a few megabytes beside it. So the mean starts small, and whenever the samples cost too
// much it is doubled: at first for all, and then only for the callers that have the most. A sample
// says what chance it had, so the estimates stay unbiased.
#pragma once

#include "base/base.h"
#include "capture/heap/shared.h"

struct heap_pacer {
    struct heap_pace *pace;
    bool is_fixed;
    _Atomic u64 held; // the recorder's count of samples that have not been freed

    // The rest is private: the present window.
    u64 began;
    u32 total, costs[HEAP_CALLERS];
};

#define HEAP_PACED UINT64_MAX

// `interval` is in bytes, 0 for every call, or HEAP_PACED.
void pacer_init(struct heap_pacer *pacer, struct heap_pace *pace, u64 interval);
// Sees a call that came with a stack. `cost` is 1 for an ordinary one.
void pacer_count(struct heap_pacer *pacer, const struct heap_call *call, u32 cost, u64 now);
// Call it now and then, so that sampling gets denser again when a program calms down.
void pacer_attend(struct heap_pacer *pacer, u64 now);

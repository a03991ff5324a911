#include "capture/heap/pacer.h"

#include "base/clock.h"

#define WINDOW SECOND

enum {
    BUDGET = 8192, // for a window
    INTERVAL_FIRST = 4 * KIB,
    INTERVAL_BUSY = 32 * KIB, // beyond this, only single callers are slowed for their cost
    // Samples that are held take memory and slow free(), so the interval doubles for each so many.
    HELD_FOR_DOUBLING = 8192,
    DOUBLINGS_MAX = 12,
};

void pacer_init(struct heap_pacer *pacer, struct heap_pace *pace, u64 interval)
{
    *pacer = (struct heap_pacer){pace, interval != HEAP_PACED, .began = clock_now()};
    pace->interval = pacer->is_fixed ? interval : INTERVAL_FIRST;
}

static void next_window(struct heap_pacer *pacer, u64 now)
{
    pacer->began = now;
    pacer->total = 0;
    memset(pacer->costs, 0, sizeof pacer->costs);
}

static void slow_down(struct heap_pacer *pacer)
{
    struct heap_pace *pace = pacer->pace;
    if (pace->interval < INTERVAL_BUSY) {
        pace->interval *= 2;
        return;
    }
    u32 active = 0;
    for (size_t caller = 0; caller < HEAP_CALLERS; caller++)
        active += pacer->costs[caller] > 0;
    for (size_t caller = 0; caller < HEAP_CALLERS; caller++)
        if (pacer->costs[caller] * active >= pacer->total &&
            pace->thinning[caller] < HEAP_THINNING_MAX)
            pace->thinning[caller]++;
}

static void speed_up(struct heap_pacer *pacer, u32 least)
{
    struct heap_pace *pace = pacer->pace;
    bool has_room = pacer->total < BUDGET / 4, is_thinned = false;
    for (size_t caller = 0; caller < HEAP_CALLERS; caller++) {
        u8 *thinning = &pace->thinning[caller];
        is_thinned |= *thinning;
        if (!pacer->costs[caller])
            *thinning /= 2;
        else if (*thinning && (has_room || pacer->costs[caller] < BUDGET / 128))
            --*thinning;
    }
    if (has_room && !is_thinned && pace->interval > least)
        pace->interval /= 2;
}

// Samples that were taken before the last change say nothing about the present cost.
void pacer_count(struct heap_pacer *pacer, const struct heap_call *call, u32 cost, u64 now)
{
    const struct heap_pace *pace = pacer->pace;
    u32 caller = call->caller % HEAP_CALLERS;
    if (pacer->is_fixed || call->interval != pace->interval ||
        call->thinning < pace->thinning[caller])
        return;
    pacer->costs[caller] += cost;
    if ((pacer->total += cost) < BUDGET)
        return;
    slow_down(pacer);
    next_window(pacer, now);
}

void pacer_attend(struct heap_pacer *pacer, u64 now)
{
    if (pacer->is_fixed)
        return;
    u32 least = INTERVAL_FIRST << MIN(pacer->held / HELD_FOR_DOUBLING, DOUBLINGS_MAX);
    pacer->pace->interval = MAX(pacer->pace->interval, least);
    if (now < pacer->began + WINDOW)
        return;
    speed_up(pacer, least);
    next_window(pacer, now);
}

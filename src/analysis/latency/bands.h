// The bars of a histogram of durations, which start at 0, 1, 2, 5, 10, 20, 50 and so on.
#pragma once

#include "base/base.h"

enum {
    BANDS = 58
};

static inline u64 band_start(size_t band)
{
    u64 start = band ? (u64[]){1, 2, 5}[(band - 1) % 3] : 0;
    for (; band > 3; band -= 3)
        start *= 10;
    return start;
}

static inline size_t band_of(u64 value)
{
    size_t band = 0;
    for (; value >= 10; value /= 10)
        band += 3;
    return MIN(band + (value >= 1) + (value >= 2) + (value >= 5), BANDS - 1);
}

#pragma once

#include "base/base.h"

#include <time.h>

// Times are in nanoseconds unless their name says otherwise.
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define HOUR (3600 * SECOND)
#define DAY (24 * HOUR)

// A pointer to a time as libc takes it. It evaluates its argument twice.
#define TIMESPEC(time) (&(struct timespec){(time_t)((time) / SECOND), (long)((time) % SECOND)})

static inline u64 timespec_nanoseconds(struct timespec time)
{
    return (u64)time.tv_sec * SECOND + (u64)time.tv_nsec;
}

static inline u64 clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_nanoseconds(now);
}

static inline u64 clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

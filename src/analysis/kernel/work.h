// The kernel's own work: how long interrupts, softirqs and work items ran, and how long the last
// two waited after they were raised.
#pragma once

#include "stream/handlers.h"

enum work_kind {
    WORK_IRQ = 1 << 0,
    WORK_SOFTIRQ = 1 << 1,
    WORK_ITEM = 1 << 2,
    WORK_TASK = 1 << 3, // see analysis/kernel/usage.h
    WORK_ANY = WORK_IRQ | WORK_SOFTIRQ | WORK_ITEM | WORK_TASK,
};

struct work_times {
    u64 count, total, mean, longest, longest_start, longest_end;
};

// One interrupt, softirq or work function, on one CPU.
struct kernel_work {
    const char *name; // "eth0:24", "(s)NET_RX:3", "(w)vmstat_update"
    i32 cpu;
    struct work_times run, delay;
};

struct work_run {
    const char *name;
    i32 cpu;
    u64 start, end, length;
    u64 delay; // UINT64_MAX if it was not seen to be raised
};

// Fill in the first part, and zero the rest.
struct works {
    unsigned kinds;                                            // enum work_kind
    const char *name;                                          // or NULL for all
    void (*on_run)(void *context, const struct work_run *run); // or NULL
    void *context;

    VEC(struct kernel_work) list;
    u64 first, last; // the times that the runs span
    u64 unpaired;    // starts and ends

    // The rest is private.
    struct stream *stream;
    struct interner names, keys;
    struct map by_place;
    VEC(struct work_state) states;
    struct buffer text;
};

MUST_CHECK struct error *works_read(struct works *works, struct stream *stream,
                                    const struct filter *filter);
void works_deinit(struct works *works);

// Where each CPU's time went: to which task, or to interrupts and softirqs. A CPU is followed from
// its first event to its last, so a task that never leaves it is seen too.
#pragma once

#include "analysis/kernel/work.h"

// A task's time, without the interrupts and softirqs that came during it.
struct task_usage {
    i32 tid;
    const char *comm;
    u64 runtime;
    double percent; // of one CPU
};

struct cpu_usage {
    i32 cpu;
    u64 total, busy, idle, irq, softirq; // the first is the sum of the others
    double percent;                      // busy

    // The rest is private.
    u64 since; // 0 while it is not known what runs
    i32 running;
    unsigned inside; // enum work_kind
};

// Fill in the first part, and zero the rest.
struct machine_usage {
    unsigned kinds;   // enum work_kind: those that are taken out of the tasks' time
    const char *name; // or NULL for all tasks

    VEC(struct task_usage) tasks; // each CPU's idle task is one
    VEC(struct cpu_usage) cpus;   // in order
    struct cpu_usage all;
    u64 unpaired; // switches that were not seen

    // The rest is private.
    struct interner names;
    struct map by_cpu, by_task, by_stay;
    VEC(struct stay) stays;
};

MUST_CHECK struct error *machine_usage_read(struct machine_usage *usage, struct stream *stream,
                                            const struct filter *filter);
void machine_usage_deinit(struct machine_usage *usage);

// How long tasks waited for a CPU once they could run.
#pragma once

#include "analysis/sched/scheduler.h"

enum {
    DELAY_RANGES = 22
};

struct latency_row {
    const char *comm;
    i32 tid;   // -1 if it stands for several tasks
    u64 tasks; // how many
    u64 runtime, count;
    u64 total, average, p99, most; // of the delays; `p99` is at most 1% too high
    u64 most_start, most_end;
    u64 in_range[DELAY_RANGES]; // how many delays; see delay_range_start()

    u64 seen_running;
    struct map spread; // from a bucket of delays to how many fell in it
};

// Fill in the first three fields and zero the rest.
struct latencies {
    bool by_task;                // a row for each task, not for each name
    bool is_linear;              // the ranges of delays are equally wide, and do not double
    const struct filter *filter; // only what happens on its CPUs and in its times counts
    VEC(struct latency_row) rows;
    struct latency_row total;
    struct scheduler scheduler;

    VEC(struct latency_row) live;
    struct map row_by_comm;
};

// The shortest delay that counts in a range. The last range has no end.
u64 delay_range_start(const struct latencies *latencies, int range);

MUST_CHECK struct error *latencies_read(struct latencies *latencies, struct stream *stream);
void latencies_deinit(struct latencies *latencies);

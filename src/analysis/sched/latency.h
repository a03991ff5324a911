// How long tasks waited for a CPU once they could run.
#pragma once

#include "analysis/sched/scheduler.h"

struct latency_row {
    const char *comm;
    i32 tid;   // -1 if it stands for several tasks
    u64 tasks; // how many
    u64 runtime, count;
    u64 total, average, p99, most; // of the delays; `p99` is at most 1% too high
    u64 most_start, most_end;

    u64 seen_running;
    struct map spread; // from a bucket of delays to how many fell in it
};

// Fill in the first two fields and zero the rest.
struct latencies {
    bool by_task;        // a row for each task, not for each name
    const int_vec *cpus; // only turns on these, unless it is empty
    VEC(struct latency_row) rows;
    struct latency_row total;
    struct scheduler scheduler;

    VEC(struct latency_row) live;
    struct map row_by_comm;
};

MUST_CHECK struct error *latencies_read(struct latencies *latencies, struct stream *stream);
void latencies_deinit(struct latencies *latencies);

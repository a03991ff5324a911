// What the target's threads were doing on each CPU, which tells why one of them had to queue.
#pragma once

#include "analysis/explain/episodes.h"
#include "analysis/explain/intervals.h"
#include "stream/gauges.h"

struct cpu_load {
    interval_set running, queued;
};

struct cpu_loads {
    VEC(struct cpu_load) cpus;
    struct map by_number;
    interval_set parallel; // when two or more threads ran, or would have with a CPU to spare
    double throttled; // the share of the queueing behind none of our threads that quotas caused
};

// Parts of an episode's length. For the rest of it, other programs had the CPU.
struct queue_causes {
    u64 own_threads, quota;
};

void cpu_loads_build(struct cpu_loads *loads, const struct episodes *episodes,
                     const struct gauges *gauges);
void cpu_loads_deinit(struct cpu_loads *loads);

// While threads queued behind each other, how many wanted each of those CPUs, on average.
double cpu_loads_crowd(const struct cpu_loads *loads, const struct episodes *episodes);
struct queue_causes cpu_loads_explain(const struct cpu_loads *loads,
                                      const struct episode *queueing);

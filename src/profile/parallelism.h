// How many of a recording's threads are on CPUs, by its records of context switches. A sample that
// is taken while N run stands for 1/N of its period in elapsed time: its *latency*.
#pragma once

#include "stream/stream.h"

// Zero-initialise it.
struct parallelism {
    struct map running; // by their ids
    u64 samples, sum;   // for the mean
};

// Says why the recording of that name cannot tell.
MUST_CHECK struct error *parallelism_check(const struct header *header, const char *name);
// Give it the samples and the other records, in order.
void parallelism_see(struct parallelism *parallelism, const struct moment *moment);
// At the sample that was last seen, from 1 up. Time that was not sampled gets the mean so far.
u16 parallelism_at(const struct parallelism *parallelism, const struct moment *moment);

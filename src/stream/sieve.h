// Picks a target's records out of those of whole CPUs.
//
// An event takes a descriptor for each thread and CPU, which a large process cannot afford. It is
// then opened once on each CPU instead. BPF drops other tasks' samples in the kernel, but their
// mappings, forks, exits and switches reach the stream. The sieve sees those in time order, so it
// knows of a child before any record of the child's own.
#pragma once

#include "base/map.h"
#include "perfdata/record.h"

struct images;

// Zero-initialise it.
struct sieve {
    struct images *pinning; // holds the files that the target maps; or NULL
    struct map processes;
};

void sieve_deinit(struct sieve *sieve);
// From now on it is the target's, with all its threads and later descendants.
void sieve_add_process(struct sieve *sieve, i32 pid);
// For records that come from a drain.
bool sieve_passes(struct sieve *sieve, const struct header *header, const struct record *record);

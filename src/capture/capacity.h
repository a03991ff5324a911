// Fits a recording's defaults to the machine and the target: the memory that it locks, the rate at
// which it samples, and the threads that read the samples. These functions only calculate.
#pragma once

#include "base/base.h"

enum {
    LOCKED_MAX = 256 * MIB, // by all the rings together, unless the user chooses their size
    SHARDS_MAX = 16,
};

struct capacity {
    size_t cpus;          // that are online
    size_t target_cpus;   // those of them on which the target may run
    size_t recorder_cpus; // that the recorder may use
    size_t page;
    u64 lockable; // bytes
};

// Each is the bytes of data in one ring, a power of two.
struct ring_sizes {
    size_t usual;    // for samples, on a CPU where the target may run
    size_t spare;    // on any other, in case the target's affinity changes
    size_t tracking; // for mappings, forks and exits; 0 if those must go with the samples
};

// The largest sizes that fit, up to `wanted`, which is a power of two.
struct ring_sizes capacity_rings(const struct capacity *capacity, size_t wanted);
// The memory that such rings lock.
u64 capacity_locked(const struct capacity *capacity, struct ring_sizes sizes);

// The highest rate on each CPU, up to `wanted`, at which the recorder keeps up with a target that
// is busy wherever it may run.
u64 capacity_rate(const struct capacity *capacity, u64 wanted, bool walks_stacks);

// How many threads should drain the rings of so many CPUs.
size_t capacity_shards(size_t cpus, size_t recorder_cpus);

// Entries in BPF's tables.
struct map_sizes {
    u32 followed;    // tasks of the target's, none of which is ever evicted
    u32 stack_slots; // threads of which something is known that saves work
    u32 plans;       // threads with large stacks
};

// For a machine that can have so many CPUs, and a target that has so many threads at first.
struct map_sizes capacity_maps(size_t cpus, size_t threads);

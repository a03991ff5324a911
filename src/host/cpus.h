// This machine's CPUs, and how they are arranged.
#pragma once

#include "base/buffer.h"
#include "base/vec.h"

enum {
    HIGHEST_CPU = 65535
};

// Where a CPU sits. What the kernel does not say is 0.
struct cpu_place {
    int node, socket, die, cluster, core;
    int cache_level, cache; // see cpu_find_cache(). A cache goes by its first CPU.
};

typedef VEC(struct cpu_place) cpu_place_vec;

// Adds the CPUs that are online, in order. There is always one.
void cpus_online(int_vec *cpus);
// One more than the highest number that a CPU of this machine has, online or not.
int cpus_present(void);
struct cpu_place cpu_place_of(int cpu);
// Only the socket, the die and the core, which takes half as many reads.
struct cpu_place cpu_core_of(int cpu);
// Fills in the CPU's outermost cache that is of this level or a lower one.
void cpu_find_cache(int cpu, int level_max, struct cpu_place *place);

// Sorted numbers as the kernel writes them: "0-3,8".
void put_ranges(struct buffer *out, const int_vec *numbers);

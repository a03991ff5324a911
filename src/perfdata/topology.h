// FEATURE_CPU_TOPOLOGY: which CPUs share a socket, a die or a core.
#pragma once

#include "host/cpus.h"
#include "perfdata/header.h"

enum sibling_kind {
    SIBLING_SOCKETS,
    SIBLING_DIES,
    SIBLING_THREADS,
    SIBLING_KIND_COUNT,
};

struct topology {
    cpu_place_vec places;                       // by CPU
    VEC(const char *) sets[SIBLING_KIND_COUNT]; // such as "0-3,8"; they point into the header
};

// Reads as much as the header has, with the CPUs' nodes. It has no clusters or caches.
void topology_read(struct topology *topology, const struct header *header);
void topology_deinit(struct topology *topology);
// Sets this feature and FEATURE_NRCPUS, by which it is read. `places` has every CPU that is
// present.
void topology_write(struct header *header, const cpu_place_vec *places, const int_vec *online);

// What all parts of the sampler's BPF program use.
#pragma once

#include "capture/sampler/shared.h"

#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

// A global function is verified once, not at each call. But on old kernels it can take only
// numbers.
#ifdef OLD_KERNEL
#define TAKES_POINTERS static __noinline
#else
#define TAKES_POINTERS __noinline
#endif

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct sampler_state));
} state SEC(".maps");

static __always_inline void *element(void *array, __u32 index)
{
    return bpf_map_lookup_elem(array, &index);
}

// Threads that start together have ids in a regular pattern, which this scatters.
static __always_inline __u32 thread_hash(__u32 thread)
{
    return thread * 0x9e3779b1 >> 16;
}

// How copies of stacks get into the ring.
#pragma once

#include "capture/sampler/bpf_state.h"

enum {
    BELOW_SP = 128,   // the red zone, which leaf functions may use
    BLIND_PAGES = 16, // searched for the start of a stack whose mapping is unknown
    RECALLED_PAGES = 2048,
};

struct piece {
    struct piece_head head;
    __u8 bytes[PIECE_MAX];
};

// A probe of user code runs with interrupts on, so a sample can land in the middle of its copy.
enum scratch {
    SCRATCH_USUAL,
    SCRATCH_PROBE,
    SCRATCH_COUNT
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_COUNT);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct piece));
} scratch SEC(".maps");

// What this CPU's last copy held.
struct recall {
    __u64 thread;
    __u64 start, end;             // of the pages that have hashes
    __u64 hashes[RECALLED_PAGES]; // by the low bits of their numbers
    __u64 debt;                   // bytes copied beyond the allowance
    __u32 phase;                  // see weight_of_copy()
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct recall));
} recalls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} outlets SEC(".maps");

// 0 if it is not in memory.
static __always_inline __u64 user_word(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof word, (const void *)address);
    return word;
}

static __always_inline __u64 kernel_word(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_kernel(&word, sizeof word, (const void *)address);
    return word;
}

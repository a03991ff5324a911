// How copies of stacks get into the ring.
#pragma once

#include "capture/sampler/bpf_state.h"

struct piece {
    struct piece_head head;
    __u8 bytes[PIECE_MAX];
};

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

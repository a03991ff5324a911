// For the BPF program: a sample while it is being put together.
//
// The functions that are not static are verified once each, whoever calls them, which keeps loading
// quick. In return they must check their pointers and return an int.
#pragma once

#include "capture/syscalls/kernel_types.h"
#include "capture/syscalls/tap_shared.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

enum {
    DRAFT_FULL = 22 * 1024, // no clip starts beyond this, so that a draft fits in 32 KB
};

struct draft {
    __u64 values[TAP_STEPS + 1]; // the arguments and the result
    __u32 used;
    __u8 word_size;
    bool incomplete; // some memory was not resident

    // While a path is followed to the root: where we are, and copies of the start of both.
    struct dentry *dentry;
    struct mount *mount;
    __u64 dentry_copy[32], mount_copy[64];
    __u32 path_size;

    __u8 bytes[DRAFT_FULL + sizeof(struct clip) + 2 * CLIP_MAX] __attribute__((aligned(8)));
};

// Keeps the compiler from moving a check away from the register that the verifier watches.
#define OPAQUE(variable) asm volatile("" : "+r"(variable))

// Starts a clip, which counts once it is kept. NULL if there is no room.
static __always_inline struct clip *begin_clip(struct draft *draft, __u8 kind, __u64 key)
{
    __u64 used = draft->used;
    OPAQUE(used);
    if (used > DRAFT_FULL)
        return NULL;
    struct clip *clip = (void *)(draft->bytes + used);
    clip->key = key;
    clip->kind = kind;
    clip->flags = 0;
    return clip;
}

static __always_inline void keep_clip(struct draft *draft, struct clip *clip, __u32 size)
{
    clip->size = size;
    draft->used += sizeof *clip + size;
}

static __always_inline void clip_nothing(struct draft *draft, __u8 kind, __u64 key)
{
    struct clip *clip = begin_clip(draft, kind, key);
    if (clip)
        keep_clip(draft, clip, 0);
}

static __always_inline __u64 at_most(__u64 value, __u64 most)
{
    OPAQUE(value);
    return value > most ? most : value;
}

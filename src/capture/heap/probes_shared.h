// What the BPF program that samples heaps and its loader agree on.
#pragma once

#include "capture/heap/shared.h"

// What a probed function does, by the C function whose arguments it has.
enum heap_hook {
    HOOK_MALLOC,
    HOOK_CALLOC,
    HOOK_REALLOC,
    HOOK_MEMALIGN,
    HOOK_POSIX_MEMALIGN,
    HOOK_MMAP,
    HOOK_MREMAP,

    // These have no probe at their return.
    HOOK_FREE,
    HOOK_MUNMAP,
};

// A probe's cookie has the process's id as the loader sees it, above this many bits for the hook.
enum {
    HOOK_BITS = 8
};

// The memory that both have mapped.
struct heap_board {
    struct heap_pace pace;
    struct heap_losses losses;
};

// The key of a block that was sampled and has not been freed.
struct probed_block {
    __u64 pid, address;
};

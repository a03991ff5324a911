// What the recorder of heaps and its two samplers agree on. One sampler is preloaded into programs
// (interposer.preload.c), and the other runs in the kernel at probes (probes.bpf.c).
#pragma once

#include <linux/types.h>

enum heap_call_kind {
    // These three come with the caller's stack.
    HEAP_ALLOCATE,
    HEAP_MAP,   // anonymous memory, in place of whatever was there
    HEAP_REMAP, // what the thread's last HEAP_RESIZE_MAP gave up is here now

    // These are sent before the memory goes back, so ahead of its next allocation by any thread.
    HEAP_FREE,
    HEAP_UNMAP,
    HEAP_RESIZE,     // a HEAP_FREE that may fail
    HEAP_RESIZE_MAP, // a HEAP_UNMAP that may fail
    HEAP_KEEP,       // the thread's last one of those two has failed

    // Only the preloaded sampler sends these.
    HEAP_HELLO, // `size` has enum heap_hello, and `address` the key of its Python or 0
    HEAP_MORE,  // the first parts of a call that does not fit in one message
};

struct heap_call {
    __u64 address, size;
    __u32 interval; // the mean number of bytes between samples; 0 if every such call is sent
    __u16 caller;   // see heap_caller()
    __u8 thinning;  // of those samples, one in two to this power was sent
    __u8 kind;
};

enum {
    HEAP_CALLERS = 1024,
    HEAP_THINNING_MAX = 24,
    HEAP_LOSS_SLOTS = 256,
};

// What the recorder tells a sampler: see capture/heap/pacer.h.
struct heap_pace {
    __u32 interval;
    __u8 thinning[HEAP_CALLERS];
};

// What a sampler tells the recorder besides its calls.
struct heap_losses {
    __u64 lost __attribute__((aligned(64))); // calls that it could not send
    __u64 shed;                              // samples thinned out because the recorder lagged
    __u64 release_lost_at[HEAP_LOSS_SLOTS];  // by process id: when it last failed to report a free
};

// A small number for a place that allocates and the magnitude of what it asks for. Only the offset
// in the page counts, so that it is the same in every process that runs the code.
static inline __u16 heap_caller(__u64 return_address, __u64 size)
{
    __u32 magnitude = 0;
#pragma GCC unroll 6
    for (__u32 bits = 32; bits; bits /= 2) {
        __u32 shift = (__u32)(-(size >> bits) >> 63) * bits; // no branches, for the BPF verifier
        magnitude += shift;
        size >>= shift;
    }
    return (((__u32)return_address & 0xfff) | magnitude << 12) * 0x9e3779b1 >> 22;
}

// Whether to send a sample, given 32 random bits.
static inline int heap_survives(__u32 random, __u32 thinning)
{
    return !((__u64)random >> (32 - thinning));
}

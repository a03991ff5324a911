// Makes wakers of the wake-ups that BPF reports while recording: see capture/sleepers.h.
//
// A wake-up is sampled in whatever task the CPU had, which an interrupt only borrows. The functions
// in the kernel's stack tell which it was, and what the interrupt was for.
#pragma once

#include "capture/sleepers_shared.h"
#include "stream/wakers.h"

enum {
    RECALLED_STACKS = 512
};

// The user part of the chain that was last found at one instruction and depth of a thread.
struct recalled_stack {
    i32 tid;
    u64 pc, sp;
    struct buffer chain;
};

// Zero-initialise it.
struct wakeups {
    struct map role_by_address;
    struct recalled_stack *recalled;
    struct callchain callchain;
    struct buffer chain;
};

// The waker's chain is valid until the next call.
struct waker wakeups_find_waker(struct wakeups *wakeups, struct stream *stream,
                                const struct moment *moment, const struct wakeup *wakeup);
void wakeups_deinit(struct wakeups *wakeups);

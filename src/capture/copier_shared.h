// What the stack-copying BPF program and its loader agree on.
#pragma once

#include <linux/types.h>

enum {
    COPIER_PAGE = 4096,
    PIECE_MOST = 7 * COPIER_PAGE, // with its head, it fits a per-CPU map's 32 KB
    COPIER_THREADS = 4096,
};

// A copy reaches the ring as pieces, in order and just ahead of its sample. Pages that are not in
// memory are left out, and a thread that has no stack left sends one empty piece.
struct piece_head {
    __u64 start;      // the address at which the whole copy starts
    __u32 offset;     // of this piece from there
    __u32 unchanged;  // it starts with so many bytes that are as in this ring's copy before
    __u32 size;       // and goes on with so many that follow this head
    __u32 thread;     // its id in the initial PID namespace
    __u16 stands_for; // how many samples: those that were skipped to save time, and this one
    __u8 is_first;
    __u8 unused[5];
};

// What is known of a thread's stack. Threads whose ids collide take turns with a slot.
struct stack_slot {
    __u32 thread;
    __u16 uses;       // since the mapping was looked up
    __u16 skipped;    // samples
    __u64 start, end; // of the mapping

    // A mapping may hold much more than the stack. The loader learns that by walking, and says so.
    __u64 top;     // where the stack ends, or 0
    __u32 reach;   // or else how many bytes are worth copying, or 0
    __u32 deepest; // the loader's own note
};

struct copier_state {
    __u32 most;       // bytes of one copy
    __u32 allowance;  // bytes for each sample on average; larger copies are made less often
    __u32 all_tasks;  // or only those in the map of followed ones
    __u32 may_recall; // no copy starts in the middle of another, so each may build on the last
    __u64 pid_device, pid_inode; // the loader's PID namespace; 0 for the initial one
    struct stack_slot slots[COPIER_THREADS];
};

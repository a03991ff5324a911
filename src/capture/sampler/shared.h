// What the sampler's BPF program and its loader agree on.
#pragma once

#include "capture/sampler/python/shared.h"

enum {
    COPIER_PAGE = 4096,
    PIECE_MAX = 7 * COPIER_PAGE, // with its head, it fits a per-CPU map's 32 KB
    STACK_WAYS = 8,              // slots in a set
    PLAN_WORDS_MAX = 1024,
    PLAN_WINDOW = 2 * COPIER_PAGE,
    PLAN_WORD_COST = 128, // bytes that take as long to copy
    LINKED_STACKS_MAX = 16,
    LINKED_PROCESSES = 4096,
    EXITING_SLOTS = 16384,
    CALL_NUMBERS = 512,
    INTERRUPT_FRAMES_MAX = 20,
};

// A copy reaches the ring as pieces, in order and just ahead of its sample. Pages that are not in
// memory are left out, and a thread that has no stack left sends one empty piece.
struct piece_head {
    __u64 start;       // the address at which the whole copy starts
    __u64 pc, sp, fp;  // the thread's at the interrupt, which a precise sample's are not
    __u64 linked_from; // for a stack that the thread switched from, where its marker lies; else 0
    __u32 offset;      // of this piece from there
    __u32 unchanged;   // it starts with so many bytes that are as in this ring's copy before
    __u32 size;        // and goes on with so many that follow this head
    __u32 thread;      // its id in the initial PID namespace
    __u32 cost;        // nanoseconds since the copy began
    __u16 slot;        // the thread's
    __u16 stands_for;  // how many samples: this one, and those that are skipped to save time
    __u8 is_first;
    __u8 has_words; // in place of bytes of the stack; only a first piece may
    __u8 unused[2];
    __u32 wanted; // bytes from the start that are to be copied; 0 unless they surely hold the stack
};

struct stack_word {
    __u64 address, value;
};

// See bpf_plans.h. A depth is a number of bytes below the plan's base.
struct planned_word {
    __u32 depth;
    __u32 value;  // its low half
    __u32 cut;    // the depth to which the copy must reach if this word is the last that holds
    __u32 window; // bytes to read that end with it; or 0 if it is among those that were last read
};

struct stack_plan {
    __u32 version; // odd while it is being written
    __u32 thread;
    __u64 base, count;
    struct planned_word words[PLAN_WORDS_MAX]; // from the root inwards
};

// What is known of a thread's stack. It only saves work: a thread that loses its slot gets the same
// samples.
struct stack_slot {
    __u32 thread;
    __u32 uses; // since the mapping was looked up
    __u32 process;
    __u32 linked_size; // bytes that its last copy searched or sent of other stacks
    __u32 is_heap;     // the mapping does not look as if it was made for one stack
    __u32 last_cost;   // of a copy by its plan, in bytes
    __u64 used_at;     // nanoseconds
    __u64 start, end;  // of the mapping

    // A mapping may hold much more than the stack. The loader learns that by walking, and says so.
    __u64 top;        // where the stack ends, or 0
    __u64 linked_top; // the same for the stack that it leads to
    __u32 reach;      // or else how many bytes are worth copying, or 0
    __u32 deepest;    // the loader's own note

    __u32 plan;      // one more than its index, or 0
    __u32 unplanned; // bytes of its last large stack that no plan saves; ~0 once a plan has failed
};

// A thread has a slot in the set that its id chooses.
struct stack_set {
    struct stack_slot slots[STACK_WAYS];
};

enum link_marker {
    MARKER_SIGNAL,
    MARKER_CGO,
    MARKER_CGO_BEFORE, // asmcgocall() calls from two places, of which one leads nowhere
    MARKER_SEGMENT,
    MARKER_COUNT,
};

// The return addresses at which a process's stacks lead to others: see bpf_links.h.
struct process_links {
    __u64 process;
    __u64 markers[MARKER_COUNT];
};

// What follows the copy of a waker's stack.
enum waker_sequel {
    WAKER_SEQUEL_PYTHON,
    WAKER_SEQUEL_SEND,
    WAKER_SEQUEL_COUNT,
};

enum following {
    FOLLOW_NOW,
    FOLLOW_FROM_EXEC,
};

// One for each CPU.
struct ticker_state {
    __u64 due;         // samples that should have reached the ring
    __u64 timer;       // the kernel's address of this CPU's timer
    __u64 interrupted; // the instruction at the tick whose timer has yet to end, or 0
    __u64 is_copying;  // for a tracepoint or a probe, which a tick may interrupt
};

struct sampler_state {
    __u32 copy_max;   // bytes
    __u32 allowance;  // bytes for each sample on average; larger copies are made less often
    __u32 all_tasks;  // or only the followed ones
    __u32 may_recall; // a copy may leave out the pages that its CPU's last one had
    __u64 pid_device, pid_inode; // the loader's PID namespace; 0 for the initial one
    __u64 interrupt_entry;       // the outermost frame of a timer's interrupt, or 0 until known
    __u32 stack_sets;            // how many there are
    __u32 burst; // bytes that each CPU may copy beyond the allowance, until a plan has been made
    __u32 is_pressed; // the recorder is behind, and had better skip large stacks than lose samples
    __u32 filters;    // counters are open on whole CPUs, and so sample other tasks too
    __u32 unused[2];  // the rest changes all the time, so it gets other cache lines
    struct process_links links[LINKED_PROCESSES];
    __u8 passed_calls[CALL_NUMBERS]; // system calls that need no stack
    __u64 exiting[EXITING_SLOTS];
    struct python_state python;
};

// What the tap and its BPF program agree on.
#pragma once

#include "perfdata/clips.h"

enum {
    TAP_SLOTS = 513, // as syscall_slot() numbers them
    TAP_STEPS = 7,   // one for each argument, and one for the result
    TAP_RESULT = 6,  // in the place of an argument's index
};

// How to make the clips for one argument. Where a count is needed, it is the next argument unless
// the action says otherwise.
enum tap_action {
    TAP_END,
    TAP_DESCRIPTOR,
    TAP_DESCRIPTOR_PAIR, // that the argument points to
    TAP_STRING,
    TAP_STRINGS,
    TAP_FIXED,    // `size` bytes
    TAP_COUNTED,  // elements of `size` bytes; 0 stands for the bytes of a buffer
    TAP_RETURNED, // the same, as many as the result says
    TAP_TEXT,     // as many bytes as the result says
    TAP_ADDRESS,
    TAP_FILLED_ADDRESS, // the next argument points to its length
    TAP_VECTOR,
    TAP_MESSAGE,
};

struct tap_step {
    __u8 action, argument, size;
};

struct tap_recipe {
    __u8 wanted, forks;
    __u8 executes;                       // one more than the index of its path; else 0
    struct tap_step steps[2][TAP_STEPS]; // at the entry, and after a success
};

struct tap_recipes {
    struct tap_recipe of[2][TAP_SLOTS]; // by narrowness and slot
};

enum tap_verdict {
    TAP_UNDECIDED,
    TAP_IGNORED,
    TAP_FOLLOWED,
    TAP_WAITING, // followed from its next exec on
};

// Fixed before the program is loaded, so that what is not needed costs nothing.
struct tap_settings {
    __u32 pid_namespace; // the inode of ours
    __u16 entry_type, exit_type;
    __u16 buffer_max;
    __u8 times_only; // one sample for each call, without clips
};

// Settled once the target is known.
struct tap_scope {
    __u8 everyone; // else only the tasks that are listed, and their descendants
    __u8 inherit;
    __u8 listing; // a task that is not listed may yet be
};

// The key under which a whole process is listed; a thread's is its id.
#define TAP_PROCESS(pid) ((__u32)(pid) | 1U << 31)

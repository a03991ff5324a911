// Tells a program's own frames from those of the library that it called to lock, wait or sleep: the
// C library, the standard libraries of C++ and Rust, and Go's locks.
#pragma once

#include "profile/named_frames.h"

// The user frames of a stack, by name and innermost first.
struct library_call {
    string_vec names;  // without what the C library inlined, so a short listing reaches the program
    size_t in_library; // how many of the first are the library's
    char *called;      // the one that says most about the call, as people write it; or NULL
};

// Some of C++'s inlined functions are known only by their files, so `frames` should have lines.
void library_call_init(struct library_call *call, struct frames *frames,
                       const struct stacks *stacks, stack_id stack);
void library_call_deinit(struct library_call *call);

// Whether a frame, whose function has that name, is of those or any other of a language's own
// libraries.
bool frame_is_in_library(const struct named_frame *named, const char *name);
// Whether a function is one of those that start a process or a thread.
bool function_starts_thread(const char *name);

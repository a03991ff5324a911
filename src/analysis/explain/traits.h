// What a stack says by its names: what the kernel was doing, and which line of the program asked
// for it. traits.c has the names, but for those of libraries (analysis/library_call.h) and of
// well-known locks (stream/lock_functions.h).
#pragma once

#include "profile/named_frames.h"

enum trait {
    TRAIT_KERNEL = 1 << 0,
    TRAIT_WRAPPER = 1 << 1, // in the C library's few instructions around a system call
    TRAIT_FAULT = 1 << 2,
    TRAIT_MAPPING = 1 << 3, // or unmapping memory
    TRAIT_DISK = 1 << 4,
    TRAIT_SOCKET = 1 << 5,
    TRAIT_PIPE = 1 << 6,
    TRAIT_TERMINAL = 1 << 7,
    TRAIT_CHILD = 1 << 8, // starting, ending or waiting for a process or a thread
    TRAIT_SLEEP = 1 << 9,
    TRAIT_LOCK = 1 << 10,
    TRAIT_CONDITION = 1 << 11, // or a barrier. These are made of locks, but nobody holds them
    TRAIT_GIL = 1 << 12,       // a lock that is made of a condition
    TRAIT_ALLOCATOR = 1 << 13,
    TRAIT_LIBRARY = 1 << 14,    // of a function only: it is not the program's own
    TRAIT_KNOWN_LOCK = 1 << 15, // so a condition that it calls is only its way to sleep
};

struct code_place {
    function_id function; // NO_ID if it has no name
    u32 line;
    const char *file;   // or NULL
    const char *binary; // NULL if nothing at all is known
};

struct stack_traits {
    unsigned traits;         // enum trait
    struct code_place place; // the innermost of the program's own code, or else of any
    const char *callee;      // the library function that it called there, or NULL
    const char *syscall;     // or NULL
    // Where a function that is named for a lock was called, if one is among the nearest callers. A
    // program that makes its own locks waits for them as it would for anything else.
    struct code_place locker;
};

// Fill in the first part and zero the rest. The frames must be resolved.
struct trait_finder {
    struct frames *frames;
    const struct stacks *stacks;

    VEC(struct stack_traits) found;
    struct map by_stack;
    u32_vec by_function;
    struct interner names;
};

// It is valid until the next call.
const struct stack_traits *traits_of(struct trait_finder *finder, stack_id stack);
// Whether a frame is of the program's own code: not of the kernel, or a language's own library.
bool is_own_code(struct trait_finder *finder, const struct named_frame *named);
struct code_place code_place_of(const struct named_frame *named);
void trait_finder_deinit(struct trait_finder *finder);

// Recognises a stack that has been walked before, by the words that hold its return addresses. A
// loop that allocates then costs a few comparisons a call, and not a walk.
//
// A walk's steps follow from where it starts and from the return addresses that it reads. Which
// words those were is not known, so every word that equals one of them is taken to be.
#pragma once

#include "unwind/walk.h"

// A thread's stack from its pointer up, with whatever else its walk depends on.
struct stack_view {
    u64 sp;
    struct bytes words;
    u64 circumstances; // a hash
};

struct stack_shortcut {
    u64 sp, size, circumstances;
    u32 stack;
    u32 count;
    struct {
        u64 offset, value;
    } words[];
};

// Zero-initialise it.
struct shortcuts {
    struct stack_shortcut **slots; // in sets, the latest first
};

// The stack's number, or NO_ID.
u32 shortcuts_find(const struct shortcuts *shortcuts, const struct stack_view *view);
// `steps` are all those of the view's walk. This reads the whole stack, and may decide against it.
void shortcuts_learn(struct shortcuts *shortcuts, const struct stack_view *view,
                     const struct frames *frames, const step_vec *steps, u32 stack);
void shortcuts_deinit(struct shortcuts *shortcuts);

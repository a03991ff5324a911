// The stack interner. It gives each distinct stack of integers one id, whether the integers stand
// for frames, functions or names.
//
// Stacks are kept as a tree from the root: those that start alike share their start, and a whole
// stack is named by its top node. A node is numbered after its caller, so one pass in either
// direction carries totals up or down. Zero-initialise it.
#pragma once

#include "base/pairs.h"
#include "stream/stream.h"

#define EMPTY_STACK NO_ID

struct stack_node {
    stack_id caller; // the stack without its top
    u32 top;
};

struct stack_level {
    u32 stack, top;
};

struct stacks {
    VEC(struct stack_node) nodes;

    // The rest is private.
    struct pairs roots, callees;
    VEC(struct stack_level) last; // the stack that was last interned whole, from its root
    u32_vec scratch;
};

// The stack that has `top` on top of `stack`.
static inline stack_id stacks_push(struct stacks *stacks, stack_id stack, u32 top)
{
    u32 id = stack == EMPTY_STACK ? pairs_intern(&stacks->roots, top, 0, stacks->nodes.count)
                                  : pairs_intern(&stacks->callees, stack, top, stacks->nodes.count);
    if (id == stacks->nodes.count)
        vec_push(&stacks->nodes, (struct stack_node){stack, top});
    return id;
}

// The stack of these items, the root first. Consecutive stacks mostly share their start, which then
// needs no looking up.
static inline stack_id stacks_intern(struct stacks *stacks, const u32 *items, size_t depth)
{
    size_t at = 0, known = MIN(depth, stacks->last.count);
    vec_reserve(&stacks->last, depth);
    struct stack_level *last = stacks->last.items;
    while (at < known && last[at].top == items[at])
        at++;
    stack_id stack = at ? last[at - 1].stack : EMPTY_STACK;
    for (; at < depth; stacks->last.count = ++at) {
        stack = stacks_push(stacks, stack, items[at]);
        last[at] = (struct stack_level){stack, items[at]};
    }
    return stack;
}

// Which steps of a call chain make its stack.
struct stack_cut {
    u32 truncated; // the frame to put at the root of a chain that stops short
    u64 depth_max; // keep the innermost so many; 0 for all
    bool user_only;
};

// Lists a call chain's frames from the root, and returns how many. `frames` has room for one more
// than the steps that are kept.
static inline size_t callchain_frames(const struct callchain *callchain, struct stack_cut cut,
                                      u32 *frames)
{
    size_t left = MIN(callchain->steps.count, cut.depth_max ?: UINT64_MAX), depth = 0;
    if (callchain->truncated && left == callchain->steps.count)
        frames[depth++] = cut.truncated;
    while (left--)
        if (!cut.user_only || !callchain->steps.items[left].in_kernel)
            frames[depth++] = callchain->steps.items[left].frame;
    return depth;
}

// The stack of those frames.
stack_id stacks_intern_callchain(struct stacks *stacks, const struct callchain *callchain,
                                 struct stack_cut cut);

// Replaces `path` with the items of a stack, the root first.
void stack_path(const struct stacks *stacks, stack_id stack, u32_vec *path);

// Frees what only interning needs. Nothing more may be interned.
void stacks_close(struct stacks *stacks);
void stacks_deinit(struct stacks *stacks);

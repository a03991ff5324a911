// Interned stacks of integers, kept as a tree from the root: stacks that start alike share their
// start, and a whole stack is named by its top node. A node is numbered after its caller, so one
// pass in either direction carries totals up or down. Zero-initialise it.
#pragma once

#include "base/map.h"
#include "base/vec.h"

#define EMPTY_STACK NO_ID

struct stack_node {
    u32 caller; // the stack without its top
    u32 top;
};

struct stacks {
    VEC(struct stack_node) nodes;
    struct map index;
};

static inline u32 stacks_push(struct stacks *stacks, u32 stack, u32 top)
{
    u32 id = map_intern(&stacks->index, pair_key(stack, top), stacks->nodes.count);
    if (id == stacks->nodes.count)
        vec_push(&stacks->nodes, (struct stack_node){stack, top});
    return id;
}

// Appends a stack's items, top first.
static inline void stacks_list(const struct stacks *stacks, u32 stack, u32_vec *items)
{
    for (; stack != EMPTY_STACK; stack = stacks->nodes.items[stack].caller)
        vec_push(items, stacks->nodes.items[stack].top);
}

static inline void stacks_deinit(struct stacks *stacks)
{
    vec_free(&stacks->nodes);
    map_deinit(&stacks->index);
}

// Interned stacks of integers, kept as a tree from the root: stacks that start alike share their
// start, and a whole stack is named by its top node. A node is numbered after its caller, so one
// pass in either direction carries totals up or down. Zero-initialise it.
#pragma once

#include "base/pairs.h"

#define EMPTY_STACK NO_ID

struct stack_node {
    u32 caller; // the stack without its top
    u32 top;
};

struct stacks {
    VEC(struct stack_node) nodes;
    struct pairs roots, callees;
};

static inline u32 stacks_push(struct stacks *stacks, u32 stack, u32 top)
{
    u32 id = stack == EMPTY_STACK ? pairs_intern(&stacks->roots, top, 0, stacks->nodes.count)
                                  : pairs_intern(&stacks->callees, stack, top, stacks->nodes.count);
    if (id == stacks->nodes.count)
        vec_push(&stacks->nodes, (struct stack_node){stack, top});
    return id;
}

// Frees what only pushing needs. Nothing more may be pushed.
static inline void stacks_close(struct stacks *stacks)
{
    pairs_deinit(&stacks->roots);
    pairs_deinit(&stacks->callees);
}

static inline void stacks_deinit(struct stacks *stacks)
{
    stacks_close(stacks);
    vec_free(&stacks->nodes);
}

#include "profile/stacks.h"

#include <assert.h>

stack_id stacks_intern_callchain(struct stacks *stacks, const struct callchain *callchain,
                                 struct stack_cut cut)
{
    vec_reserve(&stacks->scratch, callchain->steps.count + 1);
    u32 *frames = stacks->scratch.items;
    return stacks_intern(stacks, frames, callchain_frames(callchain, cut, frames));
}

void stack_path(const struct stacks *stacks, stack_id stack, u32_vec *path)
{
    assert(stack == EMPTY_STACK || stack < stacks->nodes.count);
    size_t depth = 0;
    for (u32 at = stack; at != EMPTY_STACK; at = stacks->nodes.items[at].caller)
        depth++;
    vec_reserve(path, depth);
    for (path->count = depth; depth; stack = stacks->nodes.items[stack].caller)
        path->items[--depth] = stacks->nodes.items[stack].top;
}

void stacks_close(struct stacks *stacks)
{
    pairs_deinit(&stacks->roots);
    pairs_deinit(&stacks->callees);
    vec_free(&stacks->last);
    vec_free(&stacks->scratch);
}

void stacks_deinit(struct stacks *stacks)
{
    stacks_close(stacks);
    vec_free(&stacks->nodes);
}

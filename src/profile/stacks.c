#include "profile/stacks.h"

#include "stream/stream.h"

u32 stacks_intern_trace(struct stacks *stacks, const struct trace *trace, struct stack_cut cut)
{
    size_t left = MIN(trace->steps.count, cut.depth_max ?: UINT64_MAX), depth = 0;
    vec_reserve(&stacks->scratch, left + 1);
    u32 *frames = stacks->scratch.items;
    if (trace->truncated && left == trace->steps.count)
        frames[depth++] = cut.truncated;
    while (left--)
        if (!cut.user_only || !trace->steps.items[left].in_kernel)
            frames[depth++] = trace->steps.items[left].frame;
    return stacks_intern(stacks, frames, depth);
}

void stack_path(const struct stacks *stacks, u32 stack, u32_vec *path)
{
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

#include "profile/reshape.h"

#include "stream/shaper.h"

// ---- Names

struct name_shaper {
    struct folded *to;
    const struct folded *from;
    const struct shape *shape;
    bool has_threads;
    u64_vec matches; // by name
    struct shaped_stack stack;
};

static u32 copy_node(struct name_shaper *shaper, stack_id stack, u32 node, bool is_thread)
{
    autofree char *name = xstrdup(folded_name(shaper->from, node));
    if (is_thread && shape_find(shaper->shape, SHAPE_JOIN_THREADS))
        join_thread_name(name, true);
    return folded_push(shaper->to, stack, intern(&shaper->to->names, name),
                       shaper->from->nodes.items[node].kind);
}

// EMPTY_STACK if the stack is left out.
static u32 reshape_node(struct name_shaper *shaper, u32 top)
{
    const struct stack_node *links = shaper->from->stacks.nodes.items;
    enum code_kind kind = kind_of_name(slice_of(folded_name(shaper->from, top)));
    bool is_marked = kind == CODE_SLEEPING || kind == CODE_RUNNABLE;
    struct shaped_stack *stack = &shaper->stack;
    stack->calls.count = 0;
    stack->mark = is_marked ? shaper->matches.items[links[top].top] : 0;
    stack->sleeps = kind == CODE_SLEEPING;
    u32 root = top;
    for (u32 node = is_marked ? links[top].caller : top; node != EMPTY_STACK;
         node = links[node].caller) {
        u32 name = links[root = node].top;
        if (!shaper->has_threads || links[node].caller != EMPTY_STACK)
            vec_push(&stack->calls, (struct shaped_call){shaper->matches.items[name], name, node});
    }
    if (!shape_stack(shaper->shape, stack))
        return EMPTY_STACK;
    u32 copy = shaper->has_threads ? copy_node(shaper, EMPTY_STACK, root, true) : EMPTY_STACK;
    while (stack->calls.count) {
        u32 node = vec_pop(&stack->calls).place;
        copy = copy_node(shaper, copy, node, node == root);
    }
    return is_marked ? copy_node(shaper, copy, top, false) : copy;
}

void folded_reshape(struct folded *to, const struct folded *from, const struct shape *shape,
                    bool has_threads)
{
    struct name_shaper shaper = {to, from, shape, has_threads};
    to->event = from->event ? xstrdup(from->event) : NULL;
    to->in_nanoseconds = from->in_nanoseconds;
    to->bare_counts = from->bare_counts;
    to->has_base = from->has_base;
    to->decimals = from->decimals;
    vec_each (name, &from->names.entries) {
        struct slice bare = without_mark(slice_of(name->data));
        autofree char *function = xstrndup(bare.at, slice_size(bare));
        vec_push(&shaper.matches, shape_match(shape, function, NULL, NULL));
    }
    autofree u32 *copies = xcalloc(from->nodes.count, sizeof *copies);
    for (u32 id = 0; id < from->nodes.count; id++) {
        const struct folded_node *node = &from->nodes.items[id];
        bool is_top = node->self.samples || node->self.period || node->base;
        if ((copies[id] = is_top ? reshape_node(&shaper, id) : EMPTY_STACK) == EMPTY_STACK)
            continue;
        folded_add_base(to, copies[id], node->base);
        if (!to->keeps_order)
            folded_add(to, (struct folded_sample){copies[id], NO_TIME, node->self});
    }
    vec_each (sample, &from->samples)
        if (copies[sample->node] != EMPTY_STACK)
            folded_add(to,
                       (struct folded_sample){copies[sample->node], sample->time, sample->weight});
    vec_free(&shaper.matches);
    vec_free(&shaper.stack.calls);
}

// ---- Frames

void profile_reshape(struct profile *to, const struct profile *from, const struct shape *shape)
{
    *to = *from;
    to->stacks = (struct stacks){0};
    to->tallies = (tally_vec){0};
    to->totals = (__typeof__(to->totals)){0};
    vec_each (total, &from->totals)
        vec_push(&to->totals, (struct event_total){total->all, .latency = total->latency});

    scoped(shaper_deinit) struct shaper shaper = {shape, from->frames};
    autovec step_vec steps = {0};
    const struct stack_node *nodes = from->stacks.nodes.items;
    vec_each (tally, &from->tallies) {
        const struct context *context = profile_context(from, tally->context);
        frame_id mark = from->marks[context->state], leaf = tally->frame;
        steps.count = 0;
        for (u32 node = tally->stack; node != EMPTY_STACK; node = nodes[node].caller)
            if (nodes[node].top != mark)
                vec_push(&steps, (struct step){.frame = nodes[node].top});
        if (!shaper_apply(&shaper, &steps, context->state, &leaf))
            continue;
        stack_id stack = EMPTY_STACK;
        while (steps.count)
            stack = stacks_push(&to->stacks, stack, vec_pop(&steps).frame);
        stack = mark == NO_ID ? stack : stacks_push(&to->stacks, stack, mark);
        vec_push(&to->tallies, (struct tally){tally->context, leaf, stack, tally->weight});
        weight_add(&to->totals.items[context->event].selected, tally->weight);
    }
}

void reshaped_profile_deinit(struct profile *profile)
{
    stacks_deinit(&profile->stacks);
    vec_free(&profile->tallies);
    vec_free(&profile->totals);
    *profile = (struct profile){0};
}

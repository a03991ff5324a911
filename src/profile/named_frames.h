// Turns stacks into names.
//
// A frame is a place in code, and stands for several calls if some were inlined there. A *named
// frame* is one of those calls: a line of a printed stack, or a box of a flame graph. Whatever
// shows a stack gets its named frames here, in one of two ways:
//
//     // A walk lists those of one stack, innermost first.
//     struct frame_walk walk = frame_walk_stack(frames, stacks, stack);
//     while (frame_walk_next(&walk))
//         puts(named_frame_function(&walk.named) ?: "[unknown]");
//
//     // A translation turns a whole tree of stacks into another, from the root.
//     translate_stacks(frames, stacks, push_name, context, translated);
//
// So frames that have no address can be added here, and frames hidden, for all views at once.
#pragma once

#include "profile/stacks.h"

#include <assert.h>

// It is valid until more frames are added or resolved.
struct named_frame {
    struct frames *frames;
    const struct frame *frame;
    const struct site *site; // its function, file and line
    u32 site_id;             // a small number, the same whenever it is met: a key for caches
    u32 inline_depth;        // 0 for the real function, 1 for a call inlined into that, and so on
};

// The frame must be resolved.
static inline struct named_frame named_frame_at(struct frames *frames, const struct frame *frame,
                                                u32 inline_depth)
{
    u32 site = frame->first_site + frame->site_count - 1 - inline_depth;
    return (struct named_frame){frames, frame, &frames->sites.items[site], site, inline_depth};
}

// Its function's name as people read it, or NULL if the function is unknown.
static inline const char *named_frame_function(const struct named_frame *named)
{
    function_id function = named->site->function;
    return function == NO_ID ? NULL : frames_function_name(named->frames, function);
}

// Where a name is shown without its binary, unknown code goes by that binary's: "[libc.so.6]".
static inline void put_unknown_function(struct buffer *out, const char *binary)
{
    put_format(out, *binary == '[' ? "%s" : "[%s]", binary);
}

// Whether it is in the kernel, and the kernel gives it no name.
static inline bool named_frame_is_blank(const struct named_frame *named)
{
    function_id function = named->site->function;
    return image_is_in_kernel(named->frame->image) &&
           (function == NO_ID || named->frames->functions.items[function].symbol.nameless);
}

// ---- Walks

struct frame_walk {
    struct named_frame named;
    const struct step *step; // that it belongs to; NULL unless steps are being walked

    // What is left, in whichever form it came. Private.
    const struct step *steps;
    size_t step_count;
    const struct stacks *stacks;
    u32 stack, frame;
};

// Over the steps of a call chain. This and frame_walk_stack() first resolve any new frames.
static inline struct frame_walk frame_walk_steps(struct frames *frames, const struct step *steps,
                                                 size_t count)
{
    frames_resolve(frames);
    return (struct frame_walk){
        {frames}, .steps = steps, .step_count = count, .stack = EMPTY_STACK, .frame = NO_ID};
}

// Over an interned stack of frames.
static inline struct frame_walk frame_walk_stack(struct frames *frames, const struct stacks *stacks,
                                                 stack_id stack)
{
    frames_resolve(frames);
    return (struct frame_walk){{frames}, .stacks = stacks, .stack = stack, .frame = NO_ID};
}

// Over one resolved frame.
static inline struct frame_walk frame_walk_one(struct frames *frames, frame_id frame)
{
    return (struct frame_walk){{frames}, .stack = EMPTY_STACK, .frame = frame};
}

// Sets `named` to the next one, outwards. False at the end.
static inline bool frame_walk_next(struct frame_walk *walk)
{
    struct named_frame *named = &walk->named;
    if (named->inline_depth) {
        *named = named_frame_at(named->frames, named->frame, named->inline_depth - 1);
        return true;
    }
    u32 id = walk->frame;
    if (walk->step_count) {
        walk->step_count--;
        walk->step = walk->steps++;
        id = walk->step->frame;
    } else if (walk->stack != EMPTY_STACK) {
        id = walk->stacks->nodes.items[walk->stack].top;
        walk->stack = walk->stacks->nodes.items[walk->stack].caller;
    } else if (id != NO_ID) {
        walk->frame = NO_ID;
    } else {
        return false;
    }
    const struct frame *frame = &named->frames->list.items[id];
    assert(frame->site_count);
    *named = named_frame_at(named->frames, frame, frame->site_count - 1);
    return true;
}

// ---- Translations
//
// Their frames must be resolved. They are inline so that the pusher is too.

// Puts what a named frame becomes on top of a translated stack, and returns the new stack.
typedef u32 named_frame_pusher(void *context, stack_id stack, const struct named_frame *named);

// Whether to leave out a named frame that becomes `item`. A run of blank frames that become the
// same item says no more than one does.
static inline bool named_frame_repeats(const struct named_frame *named, const struct stacks *stacks,
                                       stack_id stack, u32 item)
{
    return stack != EMPTY_STACK && stacks->nodes.items[stack].top == item &&
           named_frame_is_blank(named);
}

// stacks_push(), unless it repeats.
static inline u32 push_named_frame(struct stacks *stacks, stack_id stack, u32 item,
                                   const struct named_frame *named)
{
    return named_frame_repeats(named, stacks, stack, item) ? stack
                                                           : stacks_push(stacks, stack, item);
}

static inline u32 translate_frame(struct frames *frames, u32 id, stack_id stack,
                                  named_frame_pusher *push, void *context)
{
    const struct frame *frame = &frames->list.items[id];
    for (u32 depth = 0; depth < frame->site_count; depth++) {
        struct named_frame named = named_frame_at(frames, frame, depth);
        stack = push(context, stack, &named);
    }
    return stack;
}

// Translates every stack. `translated` has room for each one's translation.
static inline void translate_stacks(struct frames *frames, const struct stacks *stacks,
                                    named_frame_pusher *push, void *context, u32 *translated)
{
    vec_each (node, &stacks->nodes) {
        u32 caller = node->caller == EMPTY_STACK ? EMPTY_STACK : translated[node->caller];
        translated[node - stacks->nodes.items] =
            translate_frame(frames, node->top, caller, push, context);
    }
}

// For translating only some stacks, each once. Fill in the first part and zero the rest.
struct translation {
    struct frames *frames;
    const struct stacks *stacks;

    struct map done; // by root and stack
    u32_vec pending;
};

// Translates one stack, on top of `root`: a translated stack, or EMPTY_STACK.
static inline u32 translate_stack(struct translation *translation, u32 root, stack_id stack,
                                  named_frame_pusher *push, void *context)
{
    const struct stack_node *nodes = translation->stacks->nodes.items;
    u32 made = NO_ID;
    for (; stack != EMPTY_STACK; stack = nodes[stack].caller) {
        if ((made = map_get(&translation->done, pair_key(root, stack))) != NO_ID)
            break;
        vec_push(&translation->pending, stack);
    }
    for (made = made == NO_ID ? root : made; translation->pending.count;) {
        stack = vec_pop(&translation->pending);
        made = translate_frame(translation->frames, nodes[stack].top, made, push, context);
        map_set(&translation->done, pair_key(root, stack), made);
    }
    return made;
}

static inline void translation_deinit(struct translation *translation)
{
    map_deinit(&translation->done);
    vec_free(&translation->pending);
}

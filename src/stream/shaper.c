#include "stream/shaper.h"

void shaper_deinit(struct shaper *shaper)
{
    vec_free(&shaper->by_site);
    vec_free(&shaper->stack.calls);
    vec_free(&shaper->steps);
    vec_free(&shaper->key);
    vec_free(&shaper->partial_frames);
    interner_deinit(&shaper->partial_keys);
    *shaper = (struct shaper){shaper->shape, shaper->frames};
}

static u64 match_site(struct shaper *shaper, const struct frame *frame, u32 id)
{
    const struct site *site = &shaper->frames->sites.items[id];
    struct site_verdict *verdict = &shaper->by_site.items[id];
    if (likely(verdict->is_known && verdict->function == site->function))
        return verdict->matches;
    const char *binary = frame->image->name;
    autofree char *unknown =
        site->function == NO_ID ? xasprintf(*binary == '[' ? "%s" : "[%s]", binary) : NULL;
    const char *name = unknown ?: frames_function_name(shaper->frames, site->function);
    *verdict = (struct site_verdict){
        shape_match(shaper->shape, name, frame->image->key.path, site->file), site->function, true};
    return verdict->matches;
}

static void list_calls(struct shaper *shaper, const step_vec *steps)
{
    const struct frames *frames = shaper->frames;
    shaper->stack.calls.count = 0;
    vec_extend(&shaper->by_site, frames->sites.count, 0);
    vec_each (step, steps) {
        const struct frame *frame = &frames->list.items[step->frame];
        for (u32 site = frame->first_site; site < frame->first_site + frame->site_count; site++) {
            function_id function = frames->sites.items[site].function;
            vec_push(&shaper->stack.calls,
                     (struct shaped_call){match_site(shaper, frame, site),
                                          pair_key(function, function == NO_ID ? step->frame : 0),
                                          step - steps->items, site});
        }
    }
}

// The frame that has only these calls of `whole`.
static frame_id frame_of(struct shaper *shaper, frame_id whole, const struct shaped_call *calls,
                         size_t count)
{
    struct frames *frames = shaper->frames;
    if (likely(count == frames->list.items[whole].site_count))
        return whole;
    shaper->key.count = 0;
    vec_push(&shaper->key, whole);
    for (size_t i = 0; i < count; i++)
        vec_push(&shaper->key, calls[i].part);
    u32 id = intern_bytes(&shaper->partial_keys, shaper->key.items, (count + 1) * sizeof(u32));
    if (id == shaper->partial_frames.count) {
        vec_push(&shaper->partial_frames, frames->list.count);
        struct frame *frame = vec_push(&frames->list, frames->list.items[whole]);
        frame->first_site = frames->sites.count;
        frame->site_count = count;
        for (size_t i = 0; i < count; i++)
            vec_push(&frames->sites, frames->sites.items[calls[i].part]);
        frames->resolved = frames->list.count;
    }
    return shaper->partial_frames.items[id];
}

static void rebuild(struct shaper *shaper, step_vec *steps, frame_id *leaf)
{
    // A wait is charged to its innermost frame outside the kernel, and a precise sample to one that
    // its chain may lack.
    size_t own = 0;
    while (own < steps->count && steps->items[own].frame != *leaf)
        own++;
    own = own < steps->count ? own : 0;

    bool has_leaf = false;
    shaper->steps.count = 0;
    const struct shaped_call *call = shaper->stack.calls.items;
    for (const struct shaped_call *end = call + shaper->stack.calls.count, *next; call < end;
         call = next) {
        for (next = call + 1; next < end && next->place == call->place;)
            next++;
        struct step *step = vec_push(&shaper->steps, steps->items[call->place]);
        step->frame = frame_of(shaper, step->frame, call, next - call);
        if (!has_leaf && call->place >= own && step->frame != steps->items[own].frame)
            *leaf = step->frame;
        has_leaf |= call->place >= own;
    }
    if (!has_leaf && shaper->steps.count)
        *leaf = shaper->steps.items->frame;
    step_vec spare = *steps;
    *steps = shaper->steps;
    shaper->steps = spare;
}

bool shaper_apply(struct shaper *shaper, step_vec *steps, enum thread_state state, frame_id *leaf)
{
    for (enum thread_state each = STATE_SLEEPING; !shaper->knows_marks && each < STATE_COUNT;
         each++)
        shaper->marks[each] = shape_match(shaper->shape, state_mark(each), NULL, NULL);
    shaper->knows_marks = true;
    frames_resolve(shaper->frames);
    list_calls(shaper, steps);
    struct shaped_stack *stack = &shaper->stack;
    stack->mark = shaper->marks[state];
    stack->sleeps = state == STATE_SLEEPING;
    if (!shape_stack(shaper->shape, stack))
        return false;
    u32 parent = stack->parent.matches ? stack->parent.function >> 32 : NO_ID;
    shaper->parent = parent == NO_ID ? NULL : frames_function_name(shaper->frames, parent);
    rebuild(shaper, steps, leaf);
    return true;
}

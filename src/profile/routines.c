#include "profile/routines.h"

static u32 routine_of_site(struct routines *routines, const struct profile *profile,
                           const struct frame *frame, u32 index, struct buffer *key)
{
    const struct site *site = frame_sites(profile->frames, frame) + index;
    const char *binary = builds_program(routines->builds, frame->image->name);
    key->size = 0;
    if (site->function != NO_ID)
        put_text(key, builds_function(routines->builds,
                                      frames_function_name(profile->frames, site->function)));
    else
        put_format(key, *binary == '[' ? "%s" : "[%s]", binary);
    put_char(key, '\0');
    put_text(key, frame->image->key.kind == IMAGE_JIT ? "" : binary);

    enum code_kind kind = code_kind_of(profile, frame, index + 1 < frame->site_count);
    u32 id = intern_bytes(&routines->keys, key->data, key->size);
    if (id == routines->list.count) {
        const char *name = interned(&routines->keys, id);
        const char *linker_name =
            site->function == NO_ID ? name
                                    : profile->frames->functions.items[site->function].symbol.name;
        vec_push(&routines->list, (struct routine){name, linker_name, NULL, frame->image, kind});
    }
    struct routine *routine = &routines->list.items[id];
    routine->file = routine->file ?: site->file;
    routine->kind = routine->kind == CODE_INLINED ? kind : routine->kind;
    return id;
}

static void name_frame(struct routines *routines, const struct profile *profile, u32 id,
                       struct buffer *key)
{
    const struct frame *frame = &profile->frames->list.items[id];
    u32 *by_site = &routines->by_site.items[frame->first_site];
    for (u32 i = 0; i < frame->site_count && by_site[i] == NO_ID; i++)
        by_site[i] = routine_of_site(routines, profile, frame, i, key);
}

void routines_init(struct routines *routines, const struct profile *profile,
                   const struct builds *builds)
{
    *routines = (struct routines){.builds = builds};
    autobuffer struct buffer key = {0};
    vec_extend(&routines->by_site, profile->frames->sites.count, 0xff);
    vec_each (node, &profile->stacks.nodes) {
        const struct frame *frame = &profile->frames->list.items[node->top];
        name_frame(routines, profile, node->top, &key);
        u32 stack =
            node->caller == EMPTY_STACK ? EMPTY_STACK : routines->by_stack.items[node->caller];
        for (u32 i = frame->site_count; i-- > 0;)
            stack = stacks_push(&routines->stacks, stack,
                                routines->by_site.items[frame->first_site + i]);
        vec_push(&routines->by_stack, stack);
    }
    vec_each (tally, &profile->tallies)
        name_frame(routines, profile, tally->frame, &key);
    stacks_close(&routines->stacks);
}

void routines_deinit(struct routines *routines)
{
    vec_free(&routines->list);
    vec_free(&routines->by_site);
    stacks_deinit(&routines->stacks);
    vec_free(&routines->by_stack);
    interner_deinit(&routines->keys);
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

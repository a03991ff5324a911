#include "profile/routines.h"

#include "profile/named_frames.h"

struct routine_finder {
    struct routines *routines;
    const struct profile *profile;
    struct buffer key;
};

static u32 find_routine(struct routine_finder *finder, const struct named_frame *named)
{
    struct routines *routines = finder->routines;
    const struct profile *profile = finder->profile;
    const struct frame *frame = named->frame;
    const struct site *site = named->site;
    const char *binary = builds_program(routines->builds, frame->image->name);
    const char *function = named_frame_function(named);
    struct buffer *key = &finder->key;
    key->size = 0;
    if (function)
        put_text(key, builds_function(routines->builds, function));
    else
        put_unknown_function(key, binary);
    put_char(key, '\0');
    put_text(key, frame->image->key.kind == IMAGE_JIT ? "" : binary);

    enum code_kind kind = code_kind_of(profile, frame, named->inline_depth);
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

static void name_frame(struct routine_finder *finder, u32 id)
{
    u32 *by_site = finder->routines->by_site.items;
    struct frame_walk walk = frame_walk_one(finder->profile->frames, id);
    while (frame_walk_next(&walk) && by_site[walk.named.site_id] == NO_ID)
        by_site[walk.named.site_id] = find_routine(finder, &walk.named);
}

static u32 push_routine(void *context, u32 stack, const struct named_frame *named)
{
    struct routine_finder *finder = context;
    const u32 *routine = &finder->routines->by_site.items[named->site_id];
    if (*routine == NO_ID)
        name_frame(finder, named->frame - named->frames->list.items);
    return push_named_frame(&finder->routines->stacks, stack, *routine, named);
}

void routines_init(struct routines *routines, const struct profile *profile,
                   const struct builds *builds)
{
    *routines = (struct routines){.builds = builds};
    struct routine_finder finder = {routines, profile};
    vec_extend(&routines->by_site, profile->frames->sites.count, 0xff);
    vec_extend(&routines->by_stack, profile->stacks.nodes.count, 0);
    translate_stacks(profile->frames, &profile->stacks, push_routine, &finder,
                     routines->by_stack.items);
    vec_each (tally, &profile->tallies)
        name_frame(&finder, tally->frame);
    buffer_free(&finder.key);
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

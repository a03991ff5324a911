#include "profile/merge.h"

#include "symbols/stable_name.h"

// What the ids of `more` have become.
struct merger {
    struct profile *profile;
    const struct profile *more;
    struct function_index *index;
    u32_vec events, functions, frames, contexts;
};

static void merger_deinit(struct merger *merger)
{
    vec_free(&merger->events);
    vec_free(&merger->functions);
    vec_free(&merger->frames);
    vec_free(&merger->contexts);
}

// The kernel's generic events go by several names: "cpu-clock:ppp" is "cpu-clock".
static bool is_same_event(const struct recorded_event *a, const struct recorded_event *b)
{
    const struct perf_event_attr *x = &a->attr, *y = &b->attr;
    bool is_generic = x->type == PERF_TYPE_HARDWARE || x->type == PERF_TYPE_SOFTWARE;
    return attr_state(x) == attr_state(y) &&
           (streq(a->name, b->name) ||
            (is_generic && x->type == y->type && x->config == y->config &&
             x->exclude_user == y->exclude_user && x->exclude_kernel == y->exclude_kernel));
}

static u32 find_event(struct merger *merger, const struct recorded_event *event)
{
    struct header *header = merger->profile->recording->stream.header;
    vec_each (known, &header->events) {
        bool taken = false;
        vec_each (index, &merger->events)
            taken |= *index == (*known)->index;
        if (!taken && is_same_event(*known, event))
            return (*known)->index;
    }
    return header_add_event(header, &event->attr, event->name)->index;
}

static void merge_events(struct merger *merger)
{
    struct profile *profile = merger->profile;
    const struct recording *recording = merger->more->recording;
    bool had_samples = profile->tallies.count;
    vec_each (event, &recording->stream.header->events) {
        u32 index = find_event(merger, *event);
        vec_push(&merger->events, index);
        vec_extend(&profile->totals, index + 1, 0);
        struct event_total *total = &profile->totals.items[index];
        const struct event_total *added = &merger->more->totals.items[(*event)->index];
        if (had_samples && added->all.samples && !total->all.samples)
            note_warning(recording->reader.notes,
                         "%s has %s, which no recording before it has: events are kept apart",
                         recording->reader.input.name, (*event)->name);
        weight_add(&total->all, added->all);
        weight_add(&total->selected, added->selected);
        total->latency += added->latency;
    }
}

// How functions of binaries of one name are matched, from the surest way down.
enum match {
    BY_PLACE, // tells namesakes apart, as long as the builds agree on it
    BY_NAME,
    BY_STABLE_NAME,
    MATCH_COUNT
};

void function_index_deinit(struct function_index *index)
{
    interner_deinit(&index->keys);
    vec_free(&index->by_key);
    buffer_free(&index->key);
}

static u32 *function_slot(struct function_index *index, const struct function *function,
                          enum match match)
{
    index->key.size = 0;
    put_bytes(&index->key, (char[]){(char)match, function->inlined}, 2);
    put_cstring(&index->key, function->image->key.kind == IMAGE_JIT ? "" : function->image->name);
    (match == BY_STABLE_NAME ? put_stable_name : put_cstring)(&index->key, function->symbol.name);
    if (match == BY_PLACE)
        put_u64(&index->key, function->symbol.start);
    u32 id = intern_bytes(&index->keys, index->key.data, index->key.size);
    vec_extend(&index->by_key, id + 1, 0xff);
    return &index->by_key.items[id];
}

// Within one build, a clone or an overload is code of its own.
static bool is_same_build(const struct image *a, const struct image *b)
{
    return a->build_id.size && build_id_equal(&a->build_id, &b->build_id);
}

static u32 find_function(struct function_index *index, const struct frames *frames,
                         const struct function *function)
{
    u32 id = *function_slot(index, function, BY_PLACE);
    id = id != NO_ID ? id : *function_slot(index, function, BY_NAME);
    if (id != NO_ID)
        return id;
    id = *function_slot(index, function, BY_STABLE_NAME);
    return id == NO_ID || is_same_build(frames->functions.items[id].image, function->image) ? NO_ID
                                                                                            : id;
}

static void merge_functions(struct merger *merger)
{
    struct frames *frames = merger->profile->frames;
    struct function_index *index = merger->index;
    for (; index->count < frames->functions.count; index->count++)
        for (enum match match = BY_PLACE; match < MATCH_COUNT; match++) {
            u32 *slot = function_slot(index, &frames->functions.items[index->count], match);
            *slot = MIN(*slot, index->count);
        }
    vec_each (function, &merger->more->frames->functions) {
        u32 id = find_function(index, frames, function);
        if (id == NO_ID) {
            id = frames->functions.count;
            vec_push(&frames->functions, *function);
        }
        vec_push(&merger->functions, id);
    }
}

static void merge_frames(struct merger *merger)
{
    const struct profile *more = merger->more;
    struct frames *frames = merger->profile->frames;
    u32 first_site = frames->sites.count;
    vec_each (site, &more->frames->sites) {
        struct site *copy = vec_push(&frames->sites, *site);
        if (site->function != NO_ID)
            copy->function = merger->functions.items[site->function];
    }
    vec_each (frame, &more->frames->list) {
        vec_push(&merger->frames, frames->list.count);
        vec_push(&frames->list, *frame)->first_site += first_site;
    }
    frames->resolved = frames->list.count;
    merger->frames.items[more->truncated] = merger->profile->truncated;
    for (enum thread_state state = STATE_NONE; state < STATE_COUNT; state++)
        if (more->marks[state] != NO_ID)
            merger->frames.items[more->marks[state]] = merger->profile->marks[state];
}

static void merge_contexts(struct merger *merger)
{
    struct profile *profile = merger->profile;
    for (u32 id = 0; id < merger->more->contexts.entries.count; id++) {
        struct context context = *profile_context(merger->more, id);
        context.event = merger->events.items[context.event];
        profile_adopt_context(profile, &context);
        if (context.last_comm)
            context.last_comm = arena_copy(&profile->last_comms, context.last_comm, sizeof(char *));
        context.from = merger->frames.items[context.from];
        context.to = merger->frames.items[context.to];
        vec_push(&merger->contexts, intern_bytes(&profile->contexts, &context, sizeof context));
    }
}

static u32 moved_stack(stack_id stack, u32 first_node)
{
    return stack == EMPTY_STACK ? stack : first_node + stack;
}

void profile_merge(struct profile *profile, const struct profile *more,
                   struct function_index *index)
{
    scoped(merger_deinit) struct merger merger = {profile, more, index};
    merge_events(&merger);
    merge_functions(&merger);
    merge_frames(&merger);
    merge_contexts(&merger);

    u32 first_node = profile->stacks.nodes.count;
    vec_each (node, &more->stacks.nodes)
        vec_push(&profile->stacks.nodes, (struct stack_node){moved_stack(node->caller, first_node),
                                                             merger.frames.items[node->top]});
    vec_each (tally, &more->tallies)
        vec_push(&profile->tallies,
                 (struct tally){merger.contexts.items[tally->context],
                                merger.frames.items[tally->frame],
                                moved_stack(tally->stack, first_node), tally->weight});
}

#include "profile/folded.h"

#include "events/event.h"
#include "profile/measures.h"

u32 folded_push(struct folded *folded, u32 stack, u32 name, enum code_kind kind)
{
    u32 node = stacks_push(&folded->stacks, stack, name);
    if (node == folded->nodes.count)
        vec_push(&folded->nodes, (struct folded_node){.kind = kind});
    return node;
}

struct folder {
    struct folded *folded;
    const struct profile *profile;
    u32_vec name_by_site;
    struct map node_by_stack; // keyed by the thread's node too
    u32_vec pending;
};

static void folder_deinit(struct folder *folder)
{
    vec_free(&folder->name_by_site);
    map_deinit(&folder->node_by_stack);
    vec_free(&folder->pending);
}

static u32 name_of_site(struct folder *folder, const struct frame *frame, u32 site)
{
    u32 *name = &folder->name_by_site.items[site];
    struct frames *frames = folder->profile->frames;
    u32 function = frames->sites.items[site].function;
    if (*name == NO_ID && function != NO_ID) {
        *name = intern(&folder->folded->names, frames_function_name(frames, function));
    } else if (*name == NO_ID) {
        const char *image = path_base(frame->image->key.path);
        autofree char *label = xasprintf(*image == '[' ? "%s" : "[%s]", image);
        *name = intern(&folder->folded->names, label);
    }
    return *name;
}

enum code_kind code_kind_of(const struct profile *profile, const struct frame *frame, bool inlined)
{
    const struct image *image = frame->image;
    u32 id = frame - profile->frames->list.items;
    if (id == profile->marks[STATE_SLEEPING])
        return CODE_SLEEPING;
    if (id == profile->marks[STATE_RUNNABLE])
        return CODE_RUNNABLE;
    if (image_is_in_kernel(image))
        return CODE_KERNEL;
    if (image->key.kind == IMAGE_UNKNOWN || image->key.kind == IMAGE_OTHER)
        return CODE_UNKNOWN;
    return image->key.kind == IMAGE_JIT ? CODE_JIT : inlined ? CODE_INLINED : CODE_USER;
}

static u32 push_frame(struct folder *folder, u32 node, u32 id)
{
    const struct frame *frame = &folder->profile->frames->list.items[id];
    for (u32 i = frame->site_count; i-- > 0;) {
        u32 name = name_of_site(folder, frame, frame->first_site + i);
        enum code_kind kind = code_kind_of(folder->profile, frame, i + 1 < frame->site_count);
        // A run of kernel frames that have no names says no more than one does.
        const struct function *function = frame_function(folder->profile->frames, frame);
        bool is_blank = kind == CODE_KERNEL && (!function || function->symbol.nameless);
        if (!is_blank || folder->folded->stacks.nodes.items[node].top != name)
            node = folded_push(folder->folded, node, name, kind);
    }
    return node;
}

// Goes down to a part of the stack that is already folded, and folds the rest on the way back.
static u32 fold_stack(struct folder *folder, u32 thread, u32 stack)
{
    const struct stack_node *nodes = folder->profile->stacks.nodes.items;
    u32 node = NO_ID;
    for (; stack != EMPTY_STACK; stack = nodes[stack].caller) {
        if ((node = map_get(&folder->node_by_stack, pair_key(thread, stack))) != NO_ID)
            break;
        vec_push(&folder->pending, stack);
    }
    for (node = node == NO_ID ? thread : node; folder->pending.count;) {
        stack = vec_pop(&folder->pending);
        node = push_frame(folder, node, nodes[stack].top);
        map_set(&folder->node_by_stack, pair_key(thread, stack), node);
    }
    return node;
}

// "cycles" picks "cycles:u", but "sched" does not pick "sched:sched_switch".
static bool is_called(const struct recorded_event *event, const char *name, const char *wanted)
{
    const char *rest = name + (starts_with(name, wanted) ? strlen(wanted) : 0);
    return rest > name &&
           (!*rest || *rest == '/' ||
            (*rest == ':' && (event->attr.type != PERF_TYPE_TRACEPOINT || strchr(wanted, ':'))));
}

static struct error *choose_events(struct folded *folded, const struct profile *profile,
                                   const char *wanted, bool *chosen)
{
    const struct header *header = profile->recording->stream.header;
    scoped(measures_deinit) struct measures measures;
    measures_init(&measures, header, false);
    autobuffer struct buffer others = {0};
    u32 choice = NO_ID;
    vec_each (each, &header->events) {
        const struct recorded_event *event = *each;
        u32 id = measures.by_event.items[event->index];
        const struct measure *measure = &measures.list.items[id];
        bool is_off_cpu =
            wanted && streq(wanted, SLEEPING_EVENT) && attr_state(&event->attr) == STATE_RUNNABLE;
        bool by_own_name = is_off_cpu || (wanted && is_called(event, event->name, wanted));
        if (profile->totals.items[event->index].selected.samples == 0)
            continue;
        if (choice == NO_ID &&
            (!wanted || by_own_name || is_called(event, measure->name, wanted))) {
            choice = id;
            folded->event = xstrdup(is_off_cpu    ? wanted
                                    : by_own_name ? event->name
                                                  : measure->name);
            folded->in_nanoseconds = event_is_time(event);
        }
        chosen[event->index] = id == choice && (streq(folded->event, measure->name) || by_own_name);
        if (!chosen[event->index])
            put_format(&others, "%s%s", others.size ? ", " : "", event->name);
    }
    if (choice == NO_ID && others.size)
        return error_remedy(error_new("the recording has no samples of '%s'", wanted),
                            "Choose one of: %s", buffer_string(&others));
    if (others.size && !wanted)
        note_warning(profile->frames->notes, "showing %s only. Choose another event with -e: %s",
                     folded->event, buffer_string(&others));
    return NULL;
}

struct error *folded_from_profile(struct folded *folded, const struct profile *profile,
                                  const char *wanted)
{
    autofree bool *chosen = xcalloc(profile->totals.count, sizeof *chosen);
    TRY(choose_events(folded, profile, wanted, chosen));
    scoped(folder_deinit) struct folder folder = {folded, profile};
    vec_extend(&folder.name_by_site, profile->frames->sites.count, 0xff);
    vec_each (tally, &profile->tallies) {
        const struct context *context = profile_context(profile, tally->context);
        if (!chosen[context->event])
            continue;
        u32 thread =
            folded_push(folded, EMPTY_STACK, intern(&folded->names, context->comm), CODE_TASK);
        u32 node = fold_stack(&folder, thread, tally->stack);
        weight_add(&folded->nodes.items[node].self, tally->weight);
    }
    return NULL;
}

void folded_deinit(struct folded *folded)
{
    interner_deinit(&folded->names);
    stacks_deinit(&folded->stacks);
    vec_free(&folded->nodes);
    free(take(folded->event));
}

struct weight *folded_totals(const struct folded *folded)
{
    struct weight *totals = xcalloc(folded->nodes.count, sizeof *totals);
    for (size_t node = folded->nodes.count; node-- > 0;) {
        u32 caller = folded->stacks.nodes.items[node].caller;
        weight_add(&totals[node], folded->nodes.items[node].self);
        if (caller != EMPTY_STACK)
            weight_add(&totals[caller], totals[node]);
    }
    return totals;
}

static int compare_names(const void *a, const void *b, void *names)
{
    return strcmp(interned(names, *(const u32 *)a), interned(names, *(const u32 *)b));
}

// The nodes in order of their names: the names are sorted, and the nodes counted into place.
static u32 *nodes_by_name(const struct folded *folded)
{
    autovec u32_vec names = {0};
    while (names.count < folded->names.entries.count)
        vec_push(&names, names.count);
    vec_sort_with(&names, compare_names, (void *)&folded->names);
    autofree u32 *next = xcalloc(names.count, sizeof *next);
    vec_each (node, &folded->stacks.nodes)
        next[node->top]++;
    u32 start = 0;
    vec_each (name, &names) {
        start += next[*name];
        next[*name] = start - next[*name];
    }
    u32 *sorted = xcalloc(folded->nodes.count, sizeof *sorted);
    for (u32 node = 0; node < folded->nodes.count; node++)
        sorted[next[folded->stacks.nodes.items[node].top]++] = node;
    return sorted;
}

struct links {
    u32 first_callee, next_sibling;
};

void folded_order(const struct folded *folded, u32_vec *order)
{
    const struct stack_node *nodes = folded->stacks.nodes.items;
    size_t count = folded->nodes.count;
    autofree u32 *sorted = nodes_by_name(folded);
    autovec VEC(struct links) links = {0};
    vec_extend(&links, count, 0xff);
    u32 node = NO_ID;
    for (size_t i = count; i-- > 0;) {
        u32 caller = nodes[sorted[i]].caller;
        u32 *first = caller == EMPTY_STACK ? &node : &links.items[caller].first_callee;
        links.items[sorted[i]].next_sibling = *first;
        *first = sorted[i];
    }
    while (node != NO_ID) {
        vec_push(order, node);
        u32 next = links.items[node].first_callee;
        for (; next == NO_ID && node != EMPTY_STACK; node = nodes[node].caller)
            next = links.items[node].next_sibling;
        node = next;
    }
}

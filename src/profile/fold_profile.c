#include "profile/folded.h"

#include "events/event.h"
#include "profile/measures.h"

struct folder {
    struct folded *folded;
    const struct profile *profile;
    u32_vec name_by_site;
    struct map node_by_stack; // keyed by the thread's node too
    u32_vec pending;
    u32_vec node_by_context;
    struct buffer name;
};

static void folder_deinit(struct folder *folder)
{
    vec_free(&folder->name_by_site);
    map_deinit(&folder->node_by_stack);
    vec_free(&folder->pending);
    vec_free(&folder->node_by_context);
    buffer_free(&folder->name);
}

static u32 name_of_site(struct folder *folder, const struct frame *frame, u32 id,
                        enum code_kind kind)
{
    if (folder->name_by_site.items[id] != NO_ID)
        return folder->name_by_site.items[id];
    struct frames *frames = folder->profile->frames;
    const struct site *site = &frames->sites.items[id];
    struct buffer *name = &folder->name;
    name->size = 0;
    if (site->function != NO_ID) {
        struct slice function = slice_of(frames_function_name(frames, site->function));
        function = without_java_prefix(function, kind);
        put_bytes(name, function.at, slice_size(function));
    } else {
        const char *image = path_base(frame->image->key.path);
        put_format(name, *image == '[' ? "%s" : "[%s]", image);
        if (folder->folded->labels.addresses && ends_with(buffer_string(name), "]")) {
            name->size--;
            put_format(name, " <%" PRIx64 ">]", frame->offset);
        }
    }
    if (folder->folded->labels.lines && site->file)
        put_format(name, ":%s:%u", path_base(site->file), site->line);
    return folder->name_by_site.items[id] = folded_intern_call(folder->folded, name, kind);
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
        enum code_kind kind = code_kind_of(folder->profile, frame, i + 1 < frame->site_count);
        u32 name = name_of_site(folder, frame, frame->first_site + i, kind);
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

static u32 fold_thread(struct folder *folder, u32 id)
{
    vec_extend(&folder->node_by_context, id + 1, 0xff);
    u32 *node = &folder->node_by_context.items[id];
    if (*node == NO_ID) {
        const struct context *context = profile_context(folder->profile, id);
        folder->name.size = 0;
        put_text(&folder->name, context->comm);
        u32 name = folded_intern_thread(folder->folded, &folder->name, context->pid, context->tid);
        *node = folded_push(folder->folded, EMPTY_STACK, name, CODE_TASK);
    }
    return *node;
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
        bool by_own_name = is_off_cpu || (wanted && event_is_called(event->name, wanted));
        if (profile->totals.items[event->index].selected.samples == 0)
            continue;
        if (choice == NO_ID && (!wanted || by_own_name || event_is_called(measure->name, wanted))) {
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
        warn_of_other_events(profile->frames->notes, folded->event, buffer_string(&others));
    return NULL;
}

struct error *folded_from_profile(struct folded *folded, const struct profile *profile,
                                  const char *wanted)
{
    autofree bool *chosen = xcalloc(profile->totals.count, sizeof *chosen);
    TRY(choose_events(folded, profile, wanted, chosen));
    vec_each (event, &profile->header->events)
        if (!chosen[(*event)->index] && profile->totals.items[(*event)->index].selected.samples)
            recording_hide_event(profile->recording, (*event)->name);
    scoped(folder_deinit) struct folder folder = {folded, profile};
    vec_extend(&folder.name_by_site, profile->frames->sites.count, 0xff);
    autovec u32_vec node_by_tally = {0};
    vec_each (tally, &profile->tallies) {
        u32 node = NO_ID;
        if (chosen[profile_context(profile, tally->context)->event])
            node = fold_stack(&folder, fold_thread(&folder, tally->context), tally->stack);
        if (node != NO_ID && !folded->keeps_order)
            folded_add(folded, (struct folded_sample){node, NO_TIME, tally->weight});
        vec_push(&node_by_tally, node);
    }
    // The kept samples name their tallies. Added again, each lands at or before its own place.
    size_t kept = folded->samples.count;
    folded->samples.count = 0;
    for (size_t i = 0; i < kept && node_by_tally.count; i++) {
        struct folded_sample sample = folded->samples.items[i];
        if ((sample.node = node_by_tally.items[sample.node]) != NO_ID)
            folded_add(folded, sample);
    }
    return NULL;
}

struct error *keep_sample(struct sink *sink, const struct moment *moment, size_t count)
{
    struct sample_keeper *keeper = container_of(sink, struct sample_keeper, then.sink);
    const struct sample *sample = &moment->sample;
    u64 time = sample->event->attr.sample_type & PERF_SAMPLE_TIME ? sample->time : NO_TIME;
    vec_push(&keeper->folded->samples,
             (struct folded_sample){keeper->then.tally, time, {1, sample->period}});
    return NULL;
}

#include "profile/folded.h"

#include "events/event.h"
#include "profile/measures.h"
#include "profile/named_frames.h"

struct folder {
    struct folded *folded;
    const struct profile *profile;
    u32_vec name_by_site;
    struct translation translation;
    u32_vec node_by_context;
    struct buffer name;
};

static void folder_deinit(struct folder *folder)
{
    vec_free(&folder->name_by_site);
    translation_deinit(&folder->translation);
    vec_free(&folder->node_by_context);
    buffer_free(&folder->name);
}

static u32 name_of(struct folder *folder, const struct named_frame *named, enum code_kind kind)
{
    u32 id = named->site_id;
    if (folder->name_by_site.items[id] != NO_ID)
        return folder->name_by_site.items[id];
    const struct frame *frame = named->frame;
    const struct site *site = named->site;
    struct buffer *name = &folder->name;
    name->size = 0;
    if (site->function != NO_ID) {
        struct slice function = slice_of(named_frame_function(named));
        function = without_java_prefix(function, kind);
        put_bytes(name, function.at, slice_size(function));
    } else {
        put_unknown_function(name, path_base(frame->image->key.path));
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
    if (image->told_kind)
        return inlined && image->told_kind - 1 == CODE_USER ? CODE_INLINED : image->told_kind - 1;
    if (image_is_in_kernel(image))
        return CODE_KERNEL;
    if (image->language && !(frame->offset & LANGUAGE_LABEL))
        return CODE_PYTHON + image->language - LANGUAGE_PYTHON;
    if (image->key.kind == IMAGE_UNKNOWN || image->key.kind == IMAGE_OTHER)
        return CODE_UNKNOWN;
    return image->key.kind == IMAGE_JIT ? CODE_JIT : inlined ? CODE_INLINED : CODE_USER;
}

static inline u32 push_name(void *context, u32 node, const struct named_frame *named)
{
    struct folder *folder = context;
    enum code_kind kind = code_kind_of(folder->profile, named->frame, named->inline_depth);
    u32 name = name_of(folder, named, kind);
    return named_frame_repeats(named, &folder->folded->stacks, node, name)
               ? node
               : folded_push(folder->folded, node, name, kind);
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
    scoped(folder_deinit) struct folder folder = {
        folded, profile, .translation = {profile->frames, &profile->stacks}};
    vec_extend(&folder.name_by_site, profile->frames->sites.count, 0xff);
    autovec u32_vec node_by_tally = {0};
    vec_each (tally, &profile->tallies) {
        u32 node = NO_ID;
        if (chosen[profile_context(profile, tally->context)->event])
            node = translate_stack(&folder.translation, fold_thread(&folder, tally->context),
                                   tally->stack, push_name, &folder);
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
    vec_push(
        &keeper->folded->samples,
        (struct folded_sample){keeper->then.tally, time, {sample_total(sample), sample->period}});
    return NULL;
}

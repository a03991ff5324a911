#include "profile/labelled/collect.h"

#include "profile/folded.h"
#include "profile/measures.h"
#include "profile/named_frames.h"

enum labelling_field {
    FIELD_HOST,
    FIELD_PROCESS,
    FIELD_CGROUP,
    FIELD_CMDLINE,
};

struct collector {
    struct labelled_profile *labelled;
    const struct profile *profile;
    const struct labelling *labelling;
    u32_vec frame_by_site;
    VEC(struct labelled_row) row_by_context;
    struct translation translation;
};

static void collector_deinit(struct collector *collector)
{
    vec_free(&collector->frame_by_site);
    vec_free(&collector->row_by_context);
    translation_deinit(&collector->translation);
}

struct profile_request labelling_request(const struct labelling *labelling)
{
    return (struct profile_request){
        .parts = CONTEXT_COMM | CONTEXT_PID,
        .fields = {[FIELD_HOST] = FACT_HOST,
                   [FIELD_PROCESS] = FACT_PROCESS,
                   [FIELD_CGROUP] = FACT_CGROUP_PATH,
                   [FIELD_CMDLINE] = labelling->cmdlines ? FACT_CMDLINE : NULL},
        .stacks = true,
    };
}

// ---- Labels

// A user's own manager and a login session are units too, but say nothing of what runs in them.
static char *service_of(const struct cgroup_owner *owner, const char *process)
{
    if (*owner->container)
        return xstrdup(process);
    if (ends_with(owner->unit, ".service") && !starts_with(owner->unit, "user@"))
        return xstrndup(owner->unit, strlen(owner->unit) - strlen(".service"));
    // Kernel threads are named for their CPU and their present job: "kworker/3:1-events".
    return xstrndup(process, strcspn(process, "/") ?: strlen(process));
}

static u32 labels_of(struct collector *collector, const struct context *context)
{
    const char *const *fields = context->fields;
    struct cgroup_owner owner = cgroup_owner(fields[FIELD_CGROUP]);
    autofree char *service = service_of(&owner, fields[FIELD_PROCESS]);
    struct profile_label labels[LABELS_MAX] = {
        {LABEL_HOST, fields[FIELD_HOST]},       {LABEL_SERVICE, service},
        {LABEL_PROCESS, fields[FIELD_PROCESS]}, {LABEL_CGROUP, fields[FIELD_CGROUP]},
        {LABEL_CONTAINER, owner.container},     {LABEL_UNIT, owner.unit},
        {LABEL_CMDLINE, fields[FIELD_CMDLINE]},
    };
    size_t count = 0;
    while (labels[count].key)
        count++;
    assert(collector->labelling->given_count <= GIVEN_LABELS_MAX);
    for (size_t i = 0; i < collector->labelling->given_count; i++)
        labels[count++] = collector->labelling->given[i];
    return labelled_add_labels(collector->labelled, labels, count);
}

static struct labelled_row row_of(struct collector *collector, const struct context *context)
{
    struct labelled_profile *labelled = collector->labelled;
    const struct recorded_event *event = collector->profile->header->events.items[context->event];
    u32 name = labelled_add_text(labelled, event->name);
    struct labelled_row row = {labelled->intervals.count - 1, .pid = MAX(context->pid, 0)};
    row.event = labelled_add_event(
        labelled, (struct labelled_event){name, context->state, event_is_time(event)});
    row.labels = labels_of(collector, context);
    row.thread = labelled_add_text(labelled, context->comm);
    return row;
}

// ---- Stacks

static enum frame_origin origin_of(enum code_kind kind)
{
    return code_is_language(kind) ? ORIGIN_PYTHON + (kind - CODE_PYTHON)
           : kind == CODE_KERNEL  ? ORIGIN_KERNEL
           : kind == CODE_JIT     ? ORIGIN_JIT
           : kind == CODE_UNKNOWN ? ORIGIN_MARK
                                  : ORIGIN_NATIVE;
}

static u32 add_frame(struct collector *collector, const struct named_frame *named)
{
    struct labelled_profile *labelled = collector->labelled;
    const struct image *image = named->frame->image;
    struct labelled_frame frame = {
        .line = named->site->line,
        .origin = origin_of(code_kind_of(collector->profile, named->frame, false)),
        .inlined = named->inline_depth > 0,
    };
    const char *file = image->is_source ? image->key.path : named->site->file;
    if (image->language)
        frame.line = named->frame->offset & LANGUAGE_LINE_MASK;
    frame.function = labelled_add_text(labelled, named_frame_function(named) ?: "");
    frame.file = labelled_add_text(labelled, file ?: "");
    // Compiled code is named for its process, which would make every stack of it new.
    frame.binary = labelled_add_text(labelled, frame.origin == ORIGIN_JIT ? "[JIT]" : image->name);
    frame.build_id = labelled_add_text(labelled, build_id_text(&image->build_id).hex);
    return labelled_add_frame(labelled, frame);
}

static u32 push_frame(void *context, stack_id stack, const struct named_frame *named)
{
    struct collector *collector = context;
    u32 *frame = &collector->frame_by_site.items[named->site_id];
    if (*frame == NO_ID)
        *frame = add_frame(collector, named);
    return push_named_frame(&collector->labelled->stacks, stack, *frame, named);
}

static stack_id stack_of(struct collector *collector, const struct tally *tally)
{
    const struct profile *profile = collector->profile;
    stack_id stack = tally->stack;
    if (stack != EMPTY_STACK && profile_context(profile, tally->context)->state > STATE_RUNNING)
        stack = profile->stacks.nodes.items[stack].caller; // without the mark of its state
    if (stack == EMPTY_STACK)
        return translate_frame(profile->frames, tally->frame, EMPTY_STACK, push_frame, collector);
    return translate_stack(&collector->translation, EMPTY_STACK, stack, push_frame, collector);
}

void labelled_collect(struct labelled_profile *labelled, const struct profile *profile,
                      const struct labelling *labelling)
{
    assert(labelled->intervals.count);
    scoped(collector_deinit) struct collector collector = {
        labelled, profile, labelling, .translation = {profile->frames, &profile->stacks}};
    vec_extend(&collector.frame_by_site, profile->frames->sites.count, 0xff);
    for (u32 id = 0; id < profile->contexts.entries.count; id++)
        vec_push(&collector.row_by_context, row_of(&collector, profile_context(profile, id)));
    vec_each (tally, &profile->tallies) {
        struct labelled_row row = collector.row_by_context.items[tally->context];
        row.stack = stack_of(&collector, tally);
        row.weight = tally->weight;
        vec_push(&labelled->rows, row);
    }
    labelled_compact(labelled);
}

// A split as the stacks of a flame graph.
#include "analysis/activity/split.h"

#include "profile/named_frames.h"

#define UNKNOWN_TIME "[not known]"

struct split_folder {
    struct folded *folded;
    double base_scale;      // 0 unless the split is the baseline
    struct profile profile; // empty; it tells the kinds of frames
    struct translation translation;
    struct buffer name;
};

static void split_folder_deinit(struct split_folder *folder)
{
    profile_deinit(&folder->profile);
    translation_deinit(&folder->translation);
    buffer_free(&folder->name);
}

// Takes the name from the folder's buffer.
static u32 push_name(struct split_folder *folder, u32 node, enum code_kind kind)
{
    u32 name = folded_intern_call(folder->folded, &folder->name, kind);
    folder->name.size = 0;
    return folded_push(folder->folded, node, name, kind);
}

static u32 push_frame(void *context, u32 node, const struct named_frame *named)
{
    struct split_folder *folder = context;
    const char *function = named_frame_function(named);
    if (function)
        put_text(&folder->name, function);
    else
        put_unknown_function(&folder->name, named->frame->image->name);
    enum code_kind kind = code_kind_of(&folder->profile, named->frame, named->inline_depth);
    u32 name = folded_intern_call(folder->folded, &folder->name, kind);
    folder->name.size = 0;
    return named_frame_repeats(named, &folder->folded->stacks, node, name)
               ? node
               : folded_push(folder->folded, node, name, kind);
}

static u32 push_label(struct split_folder *folder, const char *label)
{
    put_text(&folder->name, label);
    return push_name(folder, EMPTY_STACK, CODE_UNKNOWN);
}

static void add_weight(struct split_folder *folder, u32 node, struct weight weight)
{
    if (folder->base_scale)
        folded_add_base(folder->folded, node, (u64)((double)weight.period * folder->base_scale));
    else
        folded_add(folder->folded, (struct folded_sample){node, NO_TIME, weight});
}

static u32 fold_part(struct split_folder *folder, struct activity *activity,
                     const struct time_part *part)
{
    const struct doing *doing = activity_doing(activity, part->doing);
    stack_id stack = time_part_stack(activity, part);
    u32 node = stack == EMPTY_STACK
                   ? push_label(folder, state_without_stack(doing->state))
                   : translate_stack(&folder->translation, EMPTY_STACK, stack, push_frame, folder);
    if (doing->state != STATE_RUNNING)
        node = translate_frame(folder->profile.frames, folder->profile.marks[doing->state], node,
                               push_frame, folder);
    if (doing->state != STATE_SLEEPING)
        return node;
    put_waker_called(&folder->name, doing->waker_kind, doing->waker_comm);
    return push_name(folder, node, CODE_WAKER);
}

static void fold(const struct time_split *split, struct activity *activity, double base_scale,
                 struct folded *folded)
{
    struct frames *frames = &activity->stream->frames;
    scoped(split_folder_deinit) struct split_folder folder = {
        folded, base_scale, .translation = {frames, &activity->stacks}};
    profile_init(&folder.profile, activity->stream);
    frames_resolve(frames);
    folded->in_nanoseconds = true;
    vec_each (part, &split->parts)
        add_weight(&folder, fold_part(&folder, activity, part),
                   (struct weight){part->count, time_part_time(split, activity, part)});
    if (split->by_state[STATE_RUNNING] && !split->periods)
        add_weight(&folder, push_label(&folder, state_without_stack(STATE_RUNNING)),
                   (struct weight){0, split->by_state[STATE_RUNNING]});
    if (split->by_state[STATE_NONE])
        add_weight(&folder, push_label(&folder, UNKNOWN_TIME),
                   (struct weight){0, split->by_state[STATE_NONE]});
}

void time_split_fold(const struct time_split *split, struct activity *activity,
                     struct folded *folded)
{
    fold(split, activity, 0, folded);
}

void time_split_fold_base(const struct time_split *split, struct activity *activity, double scale,
                          struct folded *folded)
{
    assert(scale > 0);
    folded->has_base = true;
    fold(split, activity, scale, folded);
}

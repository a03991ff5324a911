#include "analysis/activity/split.h"

#include "profile/named_frames.h"
#include "unwind/step.h"

// ---- Adding

static void add_entry(struct time_split *split, const struct activity_entry *entry, stack_id call,
                      u64 length, u64 weight)
{
    u32 index = map_intern(&split->part_by_key, pair_key(entry->doing, call), split->parts.count);
    if (index == split->parts.count)
        vec_push(&split->parts, (struct time_part){entry->doing, call, entry->waker_tid});
    struct time_part *part = &split->parts.items[index];
    part->waker_tid = part->waker_tid == entry->waker_tid ? part->waker_tid : -1;
    part->length += length * weight;
    part->count += weight;
}

// Returns how long the thread waited.
static u64 add_entries(struct time_split *split, struct activity *activity, struct thread_log *log,
                       const struct thread_stretch *stretch)
{
    u64 waited = 0;
    for (size_t i = vec_upper_bound(&log->entries, end, stretch->from); i < log->entries.count;
         i++) {
        struct activity_entry *entry = &log->entries.items[i];
        if (entry->end > stretch->to || entry->end <= stretch->from || entry->tags & split->tag)
            continue;
        entry->tags |= split->tag;
        const struct doing *doing = activity_doing(activity, entry->doing);
        u64 length = entry->length;
        if (doing->state == STATE_RUNNING) {
            split->periods += length * stretch->weight;
        } else {
            length = MIN(length, entry->end - stretch->from);
            split->by_state[doing->state] += length * stretch->weight;
            waited += length;
        }
        add_entry(split, entry, doing->is_truncated ? stretch->entry : EMPTY_STACK, length,
                  stretch->weight);
    }
    return waited;
}

void time_split_add(struct time_split *split, struct activity *activity,
                    struct thread_stretch stretch)
{
    if (stretch.to <= stretch.from)
        return;
    u32 index = map_get(&activity->log_by_tid, (u32)stretch.tid);
    struct thread_log *log =
        index == NO_ID ? &(struct thread_log){0} : &activity->logs.items[index];
    u64 start = stretch.from, known_from = MAX(log->known_from, activity->lost_at);
    u64 left = stretch.to - start - MIN(stretch.counted, stretch.to - start);
    stretch.from = MIN(MAX(start, known_from), stretch.to);
    u64 waited = add_entries(split, activity, log, &stretch);
    left -= MIN(waited, left);
    u64 unknown = MIN(stretch.from - start, left);
    split->by_state[STATE_NONE] += unknown * stretch.weight;
    split->by_state[STATE_RUNNING] += (left - unknown) * stretch.weight;
}

u64 time_split_total(const struct time_split *split)
{
    u64 total = 0;
    for (enum thread_state state = STATE_NONE; state < STATE_COUNT; state++)
        total += split->by_state[state];
    return total;
}

void time_split_deinit(struct time_split *split)
{
    vec_free(&split->parts);
    map_deinit(&split->part_by_key);
}

// ---- Parts

u64 time_part_time(const struct time_split *split, const struct activity *activity,
                   const struct time_part *part)
{
    if (activity_doing(activity, part->doing)->state != STATE_RUNNING)
        return part->length;
    return (unsigned __int128)split->by_state[STATE_RUNNING] * part->length /
           MAX(split->periods, 1);
}

static function_id real_function(struct frames *frames, frame_id frame)
{
    return named_frame_at(frames, &frames->list.items[frame], 0).site->function;
}

// A return probe hides the callers of the function that it times, but they were seen at its start.
// So were those of the page in which the kernel runs the probes' own instructions.
stack_id time_part_stack(struct activity *activity, const struct time_part *part)
{
    stack_id stack = activity_doing(activity, part->doing)->stack;
    if (part->entry == EMPTY_STACK)
        return stack;
    struct frames *frames = &activity->stream->frames;
    frames_resolve(frames);
    struct stack_node entry = activity->stacks.nodes.items[part->entry];
    autovec u32_vec path = {0};
    stack_path(&activity->stacks, stack, &path);
    if (path.count < 2)
        return stack;
    function_id timed = real_function(frames, entry.top);
    bool starts_in_page = streq(frames->list.items[path.items[1]].image->name, RETURN_PROBE_NAME);
    bool returns_to_page = starts_in_page && path.count > 2 &&
                           !image_is_in_kernel(frames->list.items[path.items[2]].image);
    size_t first = returns_to_page ? 2 : 1;
    if (starts_in_page && !returns_to_page)
        stack = part->entry;
    else if (timed != NO_ID && real_function(frames, path.items[first]) == timed)
        stack = entry.caller;
    else
        return stack;
    for (size_t i = first; i < path.count; i++)
        stack = stacks_push(&activity->stacks, stack, path.items[i]);
    return stack;
}

// ---- Places

struct waker_outline outline_waker(struct activity *activity, const struct doing *doing, i32 tid)
{
    return (struct waker_outline){doing->waker_kind, doing->waker_comm, tid,
                                  activity_outline(activity, doing->waker_stack)};
}

static bool is_scheduler(const char *function)
{
    static const char *const starts[] = {"schedule", "io_schedule", "perf_", "bpf_"};
    function += strspn(function, "_");
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
        if (starts_with(function, starts[i]))
            return true;
    return false;
}

static void note_kernel(struct activity *activity, stack_id stack, struct time_place *place)
{
    struct frame_walk walk = frame_walk_stack(&activity->stream->frames, &activity->stacks, stack);
    while (!place->wchan && frame_walk_next(&walk) && image_is_in_kernel(walk.named.frame->image)) {
        if (place->state == STATE_RUNNING)
            place->in_kernel = true;
        else if (!walk.named.inline_depth && !named_frame_is_blank(&walk.named) &&
                 !is_scheduler(named_frame_function(&walk.named)))
            place->wchan = intern_text(&activity->names, named_frame_function(&walk.named));
    }
}

static int longest_first(const void *left, const void *right)
{
    const struct time_place *a = left, *b = right;
    return COMPARE(b->time, a->time);
}

void time_split_places(const struct time_split *split, struct activity *activity, size_t depth,
                       time_place_vec *places)
{
    scoped(interner_deinit) struct interner seen = {0};
    vec_each (part, &split->parts) {
        const struct doing *doing = activity_doing(activity, part->doing);
        if (doing->state == STATE_RUNNABLE) // where it stopped says nothing about why
            continue;
        stack_id stack = time_part_stack(activity, part);
        struct time_place place = {doing->state, activity_outline(activity, stack),
                                   .waker = outline_waker(activity, doing, part->waker_tid)};
        place.stack = activity_cut_outline(activity, place.stack, depth);
        place.waker.stack = activity_cut_outline(activity, place.waker.stack, depth);
        note_kernel(activity, stack, &place);
        uintptr_t key[] = {place.state,
                           (uintptr_t)place.stack.names,
                           place.in_kernel,
                           (uintptr_t)place.wchan,
                           place.waker.kind,
                           (uintptr_t)place.waker.comm,
                           (uintptr_t)place.waker.stack.names};
        u32 index = intern_bytes(&seen, key, sizeof key);
        struct time_place *sum =
            index < places->count ? &places->items[index] : vec_push(places, place);
        sum->waker.tid = sum->waker.tid == place.waker.tid ? sum->waker.tid : -1;
        sum->time += time_part_time(split, activity, part);
        sum->count += part->count;
    }
    vec_sort(places, longest_first);
}

struct stack_outline time_split_trunk(const struct time_split *split, struct activity *activity)
{
    scoped(stacks_deinit) struct stacks tree = {0}; // of names
    autovec u64_vec lengths = {0};                  // under each node
    struct stack_outline trunk = {0};
    vec_each (part, &split->parts) {
        if (activity_doing(activity, part->doing)->state != STATE_RUNNING)
            continue;
        struct stack_outline outline = activity_outline(activity, time_part_stack(activity, part));
        stack_id node = EMPTY_STACK;
        for (size_t depth = 1; depth <= outline.count; depth++) {
            const char *const *names = outline.names + outline.count - depth;
            node = stacks_push(&tree, node, intern(&activity->names, *names));
            vec_extend(&lengths, (size_t)node + 1, 0);
            lengths.items[node] += part->length;
            if (lengths.items[node] > split->periods / 2 && depth > trunk.count)
                trunk = (struct stack_outline){names, depth};
        }
    }
    return trunk;
}

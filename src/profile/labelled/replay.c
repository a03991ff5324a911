#include "profile/labelled/replay.h"

#include "base/clock.h"
#include "perfdata/features.h"
#include "profile/folded.h"
#include "profile/foreign/foreign.h"
#include "stream/summary.h"

#include <time.h>

#define SAMPLES_MAX (UINT64_C(1) << 48)

enum {
    FIRST_MADE_UP_TID = 1 << 22, // the kernel's are below it
    DEPTH_MAX = 8192,            // more than a record holds
};

struct replayed_chain {
    size_t first;
    u32 depth;
    bool is_made, is_truncated;
};

struct replayer {
    const struct labelled_profile *profile;
    struct foreign_profile foreign;
    struct summary *summary;
    u32_vec event_ids;
    u32_vec binary_by_frame, place_by_frame;
    u32_vec frame_by_binary; // the first that is in it
    VEC(struct replayed_chain) chain_by_stack;
    struct interner tasks;
    struct map leaders; // by pid
};

static void replayer_deinit(struct replayer *replayer)
{
    foreign_deinit(&replayer->foreign);
    summary_destroy(replayer->summary);
    vec_free(&replayer->event_ids);
    vec_free(&replayer->binary_by_frame);
    vec_free(&replayer->place_by_frame);
    vec_free(&replayer->frame_by_binary);
    vec_free(&replayer->chain_by_stack);
    interner_deinit(&replayer->tasks);
    map_deinit(&replayer->leaders);
}

// ---- Events

// CPU time comes first, since that is what commands show unless told otherwise. Some agents may
// have profiled waiting and others not, and their CPU time is still one event.
static void add_events(struct replayer *replayer)
{
    const struct labelled_profile *profile = replayer->profile;
    struct header *header = &replayer->foreign.header;
    scoped(map_deinit) struct map by_name = {0};
    vec_extend(&replayer->event_ids, profile->events.entries.count, 0);
    for (enum thread_state state = STATE_NONE; state < STATE_COUNT; state++)
        for (u32 id = 0; id < profile->events.entries.count; id++) {
            const struct labelled_event *event = labelled_event(profile, id);
            if (event->state != state)
                continue;
            u32 index = map_intern(&by_name, event->name, header->events.count);
            if (index == header->events.count)
                foreign_event(&replayer->foreign, labelled_text(profile, event->name),
                              event->is_clock);
            struct perf_event_attr *attr = &header->events.items[index]->attr;
            attr->config1 = state ? STATE_MARK + state : 0;
            attr->config = state > STATE_RUNNING ? PERF_COUNT_SW_BPF_OUTPUT : attr->config;
            replayer->event_ids.items[id] = index;
        }
}

// ---- Stacks

static u32 binary_of(struct replayer *replayer, u32 id)
{
    u32 *binary = &replayer->binary_by_frame.items[id];
    if (*binary != NO_ID)
        return *binary;
    const char *name =
        labelled_text(replayer->profile, labelled_frame(replayer->profile, id)->binary);
    *binary = foreign_binary(&replayer->foreign, slice_of(name), streq(name, KERNEL_NAME));
    if (*binary == replayer->frame_by_binary.count)
        vec_push(&replayer->frame_by_binary, id);
    return *binary;
}

static struct foreign_call call_of(struct replayer *replayer, u32 id)
{
    const struct labelled_frame *frame = labelled_frame(replayer->profile, id);
    const char *function = labelled_text(replayer->profile, frame->function);
    const char *file = labelled_text(replayer->profile, frame->file);
    struct foreign_profile *foreign = &replayer->foreign;
    return (struct foreign_call){*function ? foreign_text(foreign, slice_of(function))
                                           : foreign_unknown(foreign, binary_of(replayer, id)),
                                 *file ? foreign_text(foreign, slice_of(file)) : NO_ID,
                                 frame->line};
}

// Takes a real function off a stack, with the calls that were inlined into it.
static u32 take_place(struct replayer *replayer, stack_id *stack)
{
    const struct stack_node *nodes = replayer->profile->stacks.nodes.items;
    u32 top = nodes[*stack].top, frame;
    if (replayer->place_by_frame.items[top] != NO_ID) {
        *stack = nodes[*stack].caller;
        return replayer->place_by_frame.items[top];
    }
    struct foreign_call calls[FOREIGN_INLINED_MAX];
    size_t count = 0;
    do {
        frame = nodes[*stack].top;
        calls[count++] = call_of(replayer, frame);
        *stack = nodes[*stack].caller;
    } while (labelled_frame(replayer->profile, frame)->inlined && *stack != EMPTY_STACK &&
             count < ARRAY_SIZE(calls));
    u32 place = foreign_place(&replayer->foreign, binary_of(replayer, frame), calls, count);
    if (!labelled_frame(replayer->profile, top)->inlined)
        replayer->place_by_frame.items[top] = place;
    return place;
}

static bool is_mark(const struct labelled_profile *profile, stack_id stack, const char *name)
{
    const struct labelled_frame *frame =
        labelled_frame(profile, profile->stacks.nodes.items[stack].top);
    return frame->origin == ORIGIN_MARK && streq(labelled_text(profile, frame->function), name);
}

static struct replayed_chain chain_of(struct replayer *replayer, stack_id stack)
{
    struct replayed_chain *chain = &replayer->chain_by_stack.items[stack];
    if (chain->is_made)
        return *chain;
    *chain = (struct replayed_chain){replayer->foreign.chains.count, .is_made = true};
    for (; stack != EMPTY_STACK && chain->depth < DEPTH_MAX; chain->depth++) {
        chain->is_truncated = is_mark(replayer->profile, stack, TRUNCATED_LABEL);
        vec_push(&replayer->foreign.chains, take_place(replayer, &stack));
    }
    return *chain;
}

// A foreign binary is only a name. These get back what kind of code they held.
static void describe_binaries(const struct replayer *replayer, struct images *images)
{
    static const enum code_kind kinds[ORIGIN_COUNT] = {
        CODE_USER, CODE_KERNEL, CODE_JIT, CODE_UNKNOWN, CODE_PYTHON, CODE_JAVA, CODE_JAVASCRIPT};
    for (u32 binary = 0; binary < replayer->frame_by_binary.count; binary++) {
        const struct labelled_frame *frame =
            labelled_frame(replayer->profile, replayer->frame_by_binary.items[binary]);
        const char *name = labelled_text(replayer->profile, frame->binary);
        struct image *image = foreign_image(&replayer->foreign, images, binary);
        image->told_kind = 1 + kinds[frame->origin];
        image->level = frame->origin == ORIGIN_KERNEL ? 'k' : image->level;
        if (*name) {
            pool_release(&images->names, image->name);
            image->name = pool_hold_text(&images->names, name);
        }
    }
}

// ---- Rows

static u32 task_of(struct replayer *replayer, const struct labelled_row *row)
{
    struct summary *summary = replayer->summary;
    u32 id = intern_bytes(&replayer->tasks, (u32[]){row->labels, row->thread, row->pid},
                          3 * sizeof(u32));
    if (id < summary->tasks.count)
        return id;
    const char *name = labelled_text(replayer->profile, row->thread);
    bool is_leader = row->pid > 0 &&
                     streq(name, labelled_value(replayer->profile, row->labels, LABEL_PROCESS)) &&
                     map_intern(&replayer->leaders, (u32)row->pid, id) == id;
    struct thread thread = {row->pid, is_leader ? row->pid : FIRST_MADE_UP_TID + (i32)id,
                            intern_text(&summary->texts, name), .named = true};
    vec_push(&summary->tasks, (struct summary_task){thread, row->labels});
    return id;
}

static u64 middle_of(const struct labelled_interval *interval)
{
    return MAX(interval->start + (interval->end - interval->start) / 2, 1);
}

// A record counts in 32 bits, so a very heavy row takes several.
static void add_row(struct replayer *replayer, const struct labelled_row *row)
{
    const struct labelled_profile *profile = replayer->profile;
    struct replayed_chain chain = chain_of(replayer, row->stack);
    struct summary_row summed = {task_of(replayer, row), .is_truncated = chain.is_truncated,
                                 .is_unsampled = is_mark(profile, row->stack, UNSAMPLED_LABEL)};
    struct weight left = {MAX(row->weight.samples, 1), row->weight.period};
    while (left.samples) {
        u64 samples = MIN(left.samples, UINT32_MAX);
        u64 period = (unsigned __int128)left.period * samples / left.samples;
        summed.repeats = samples - 1;
        vec_push(&replayer->foreign.samples,
                 (struct foreign_sample){
                     middle_of(&profile->intervals.items[row->interval]), period, 1, chain.first,
                     chain.depth, replayer->event_ids.items[row->event], .pid = INT32_MAX,
                     .tid = INT32_MAX, .cpu = -1, .tag = replayer->summary->rows.count});
        vec_push(&replayer->summary->rows, summed);
        left = (struct weight){left.samples - samples, left.period - period};
    }
}

// ---- The whole

// The recording has a host if all its samples have the same one.
static void add_labels(struct replayer *replayer)
{
    const struct labelled_profile *profile = replayer->profile;
    const char *host = NULL;
    vec_each (task, &replayer->summary->tasks) {
        struct profile_label labels[LABELS_MAX];
        for (size_t i = labelled_labels(profile, task->labels, labels); i--;)
            summary_set_label(replayer->summary, task->labels, labels[i].key, labels[i].value);
        const char *own = labelled_value(profile, task->labels, LABEL_HOST);
        host = !host || streq(host, own) ? own : "";
    }
    if (host && *host)
        put_feature_string(header_set_feature(&replayer->foreign.header, FEATURE_HOSTNAME), host);
}

static void describe_times(struct replayer *replayer)
{
    struct header *header = &replayer->foreign.header;
    u64 times[] = {UINT64_MAX, 0}, *step = &replayer->summary->step;
    vec_each (interval, &replayer->profile->intervals) {
        times[0] = MIN(times[0], interval->start);
        times[1] = MAX(times[1], interval->end);
        *step = MAX(*step, interval->end - interval->start);
    }
    put_bytes(header_set_feature(header, FEATURE_SAMPLE_TIME), times, sizeof times);
    struct buffer *clock = header_set_feature(header, FEATURE_CLOCK_DATA);
    put_u32(clock, 1); // the section's version
    put_u32(clock, CLOCK_REALTIME);
    put_u64(clock, times[0]);
    put_u64(clock, times[0]);
}

static void count_losses(const struct labelled_profile *profile, struct quality *quality)
{
    quality->is_summed = true;
    vec_each (interval, &profile->intervals) {
        quality->lost_records += interval->losses.samples;
        quality->dropped_profiles += interval->losses.profiles;
        quality->dropped_samples += interval->losses.dropped.samples;
    }
}

struct error *labelled_replay(const struct labelled_profile *profile, const char *name,
                              struct recording *recording, const struct stream_options *options,
                              struct notes *notes)
{
    unsigned __int128 samples = 0;
    vec_each (row, &profile->rows)
        samples += row->weight.samples;
    if (samples > SAMPLES_MAX || profile->events.entries.count > FOREIGN_EVENTS_MAX)
        return error_new("%s has absurdly many samples or events", name);

    scoped(replayer_deinit) struct replayer replayer = {
        profile, {name, notes, .has_tags = true}, xcalloc(1, sizeof(struct summary))};
    foreign_text(&replayer.foreign, slice_of("stethos")); // of the thread that the records name
    vec_extend(&replayer.binary_by_frame, profile->frames.entries.count, 0xff);
    vec_extend(&replayer.place_by_frame, profile->frames.entries.count, 0xff);
    vec_extend(&replayer.chain_by_stack, profile->stacks.nodes.count, 0);
    add_events(&replayer);
    vec_each (row, &profile->rows)
        add_row(&replayer, row);
    add_labels(&replayer);
    describe_times(&replayer);

    TRY(foreign_open(&replayer.foreign, recording, options));
    describe_binaries(&replayer, &recording->stream.images);
    count_losses(profile, &recording->stream.quality);
    recording->reader.damaged = recording->reader.cut_short = profile->is_damaged;
    recording->stream.summary = take(replayer.summary);
    return NULL;
}

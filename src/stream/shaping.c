#include "stream/shaping.h"

#include "perfdata/features.h"
#include "stream/summary.h"

void shaping_begin(struct stream *stream, const struct shape *shape)
{
    stream->shaping = xcalloc(1, sizeof *stream->shaping);
    stream->shaping->shaper = (struct shaper){shape, &stream->frames};
    // Rules see inlined calls and source files, whether or not the command shows them.
    vec_each (rule, &shape->rules) {
        stream->frames.detail.inlines |=
            rule->kind >= SHAPE_NO_IDLE && stream->options.detail.inlines;
        stream->identities.reads_proc |= stream->images.live && rule->kind <= SHAPE_LABEL_CMDLINE;
        stream->frames.detail.lines |= rule_sees_files(rule->kind);
    }
}

void shaping_destroy(struct shaping *shaping)
{
    if (!shaping)
        return;
    shaper_deinit(&shaping->shaper);
    vec_free(&shaping->callchain.steps);
    free(shaping);
}

const struct process *moment_process(const struct stream *stream, const struct moment *moment)
{
    const struct thread *leader =
        moment_is_stand_in(moment) ? tasks_find(&stream->tasks, moment->sample.pid) : NULL;
    return (leader ?: moment->thread)->process;
}

// Beside the old hierarchies the kernel's own may be unused, and then /proc has said more.
const char *moment_cgroup(const struct stream *stream, const struct moment *moment)
{
    const char *own = moment->sample.cgroup
                          ? identities_cgroup(&stream->identities, moment->sample.cgroup)
                          : NULL;
    return own && !streq(own, "/") ? own : moment_process(stream, moment)->cgroup ?: own;
}

const char *moment_host(const struct stream *stream, const struct moment *moment)
{
    return stream->summary ? summary_label(stream->summary, &moment->sample, LABEL_HOST)
                           : feature_string(stream->header, FEATURE_HOSTNAME);
}

// ---- Weights

// A negative value, such as a system call's error, weighs nothing. False if there is no such field.
static bool weigh(struct stream *stream, struct shape_rule *rule, struct sample *sample)
{
    const struct trace_field *field = event_field(stream, sample->event, rule->text);
    if (!field || field->kind != TRACE_INTEGER)
        return false;
    struct bytes contents = trace_field_bytes(field, sample->raw);
    u64 value = trace_field_next(field, &contents);
    sample->period = field->is_signed && (i64)value < 0 ? 0 : value;
    return rule->has_matched = true;
}

// Periods of different events cannot be added up, unless all are times of threads.
static void count(struct shaping *shaping, const struct sample *sample, bool is_kept)
{
    const struct recorded_event *first = shaping->first_event =
        shaping->first_event ?: sample->event;
    struct kept_share *share = &shaping->share;
    share->is_mixed |=
        first != sample->event && !(attr_state(&first->attr) && attr_state(&sample->event->attr));
    share->samples += sample_total(sample);
    share->period += sample->period;
    share->kept_samples += is_kept ? sample_total(sample) : 0;
    share->kept_period += is_kept ? sample->period : 0;
}

// ---- Tasks

static const char *joined_name(struct tasks *tasks, const struct thread *thread, const char *name)
{
    if (!strpbrk(name, "0123456789") || !thread->named)
        return name;
    const struct thread *leader = tasks_find(tasks, thread->pid);
    autofree char *joined = xstrdup(name);
    join_thread_name(joined, !leader || leader->comm == thread->comm);
    return intern_text(&tasks->comms, joined);
}

static void rename_thread(struct stream *stream, struct moment *moment)
{
    struct shaping *shaping = stream->shaping;
    const char *name = moment->thread->comm;
    if (shape_find(shaping->shaper.shape, SHAPE_LABEL_CMDLINE))
        name = moment_process(stream, moment)->cmdline ?: name;
    if (shape_find(shaping->shaper.shape, SHAPE_JOIN_THREADS))
        name = joined_name(&stream->tasks, moment->thread, name);
    if (name == moment->thread->comm)
        return;
    shaping->thread = *moment->thread;
    shaping->thread.comm = name;
    moment->thread = &shaping->thread;
}

static bool selects_task(struct stream *stream, const struct moment *moment)
{
    const struct shape *shape = stream->shaping->shaper.shape;
    const struct process *process = moment_process(stream, moment);
    vec_each (rule, &shape->rules) {
        if (rule->kind > SHAPE_CMDLINE)
            break;
        struct task_verdict *verdict = &stream->shaping->verdicts[rule - shape->rules.items];
        const char *text = rule->kind == SHAPE_HOST      ? moment_host(stream, moment)
                           : rule->kind == SHAPE_CGROUPS ? moment_cgroup(stream, moment)
                                                         : process->cmdline;
        if (text != verdict->text)
            *verdict = (struct task_verdict){text, rule_matches(rule, text)};
        if (!verdict->matches)
            return false;
    }
    return true;
}

// ---- Stacks

// "[truncated]" is shaped like any other caller.
static bool shape_callchain(struct stream *stream, struct moment *moment)
{
    struct shaping *shaping = stream->shaping;
    struct callchain *callchain = &shaping->callchain;
    step_vec *steps = &callchain->steps;
    stream_callchain(stream, moment, callchain);
    frame_id root = callchain->truncated ? stream_label(stream, TRUNCATED_LABEL) : NO_ID;
    if (root != NO_ID)
        vec_push(steps, (struct step){.frame = root});
    const struct recorded_event *event = moment->sample.event;
    enum thread_state state =
        streq(event->name, SLEEPING_EVENT) ? STATE_SLEEPING : attr_state(&event->attr);
    if (!shaper_apply(&shaping->shaper, steps, state, &moment->frame))
        return false;
    callchain->truncated = steps->count > 1 && vec_last(steps)->frame == root;
    steps->count -= callchain->truncated;
    if (moment->frame == root)
        moment->frame = steps->items->frame;
    callchain->first_walked = MIN(callchain->first_walked, steps->count);
    shaping->callchain_of = moment->record.data;
    return true;
}

enum moment_kind shaping_apply(struct stream *stream, struct moment *moment)
{
    struct shaping *shaping = stream->shaping;
    const struct shape *shape = shaping->shaper.shape;
    shaping->callchain_of = NULL;
    if (shaping->epoch != stream->images.epoch) {
        shaping->epoch = stream->images.epoch;
        shaper_deinit(&shaping->shaper);
        memset(shaping->verdicts, 0, sizeof shaping->verdicts);
    }
    struct shape_rule *weight = shape_find(shape, SHAPE_WEIGHT);
    if (weight && !weigh(stream, weight, &moment->sample))
        return MOMENT_OUTSIDE;
    bool is_kept = selects_task(stream, moment) &&
                   (!shape_needs_stacks(shape) || shape_callchain(stream, moment));
    count(shaping, &moment->sample, is_kept);
    stream->quality.shape = shape->description;
    stream->quality.kept = shaping->share;
    rename_thread(stream, moment);
    return is_kept ? MOMENT_SELECTED : MOMENT_UNSELECTED;
}

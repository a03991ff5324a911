#include "analysis/activity/activity.h"

#include "analysis/library_call.h"
#include "events/event.h"

void activity_init(struct activity *activity, struct stream *stream)
{
    *activity = (struct activity){stream, .truncated = stream_label(stream, TRUNCATED_LABEL)};
}

void activity_deinit(struct activity *activity)
{
    vec_each (log, &activity->logs)
        vec_free(&log->entries);
    vec_free(&activity->logs);
    vec_free(&activity->callchain.steps);
    stacks_deinit(&activity->stacks);
    map_deinit(&activity->log_by_tid);
    map_deinit(&activity->outline_by_stack);
    interner_deinit(&activity->doings);
    interner_deinit(&activity->outlines);
    interner_deinit(&activity->names);
}

// ---- Logs

static struct thread_log *log_of(struct activity *activity, i32 tid)
{
    u32 index = map_intern(&activity->log_by_tid, (u32)tid, activity->logs.count);
    vec_extend(&activity->logs, (size_t)index + 1, 0);
    return &activity->logs.items[index];
}

void activity_forget(struct activity *activity, i32 tid, u64 time)
{
    u32 index = map_get(&activity->log_by_tid, (u32)tid);
    if (index == NO_ID)
        return;
    struct thread_log *log = &activity->logs.items[index];
    activity->entry_count -= log->entries.count;
    vec_free(&log->entries);
    log->known_from = time;
}

static void forget_older_half(struct activity *activity, struct thread_log *log)
{
    size_t dropped = (log->entries.count + 1) / 2;
    struct thread_log kept = {.known_from = log->entries.items[dropped - 1].end};
    for (size_t i = dropped; i < log->entries.count; i++)
        vec_push(&kept.entries, log->entries.items[i]);
    vec_free(&log->entries);
    *log = kept;
    activity->entry_count -= dropped;
}

// A thread that seldom switches keeps its past, however busy the others are. At least half of all
// entries are in the logs that are cut.
static void make_room(struct activity *activity)
{
    size_t spared = activity->entry_count / activity->logs.count / 2;
    vec_each (log, &activity->logs)
        if (log->entries.count > spared)
            forget_older_half(activity, log);
}

// ---- Moments

static stack_id intern_callchain(struct activity *activity)
{
    return stacks_intern_callchain(&activity->stacks, &activity->callchain,
                                   (struct stack_cut){activity->truncated});
}

stack_id activity_stack_of(struct activity *activity, const struct moment *moment)
{
    if (!event_has_stacks(moment->sample.event) ||
        !(moment->sample.ip || moment->sample.chain.left))
        return EMPTY_STACK;
    stream_callchain(activity->stream, moment, &activity->callchain);
    return intern_callchain(activity);
}

static void note_waker(struct activity *activity, const struct waker *waker, struct doing *doing)
{
    doing->waker_kind = waker->kind;
    if (waker->kind == WAKER_THREAD || waker->kind == WAKER_OUTSIDE)
        doing->waker_comm = intern_text(&activity->names, waker->comm);
    if (waker->kind == WAKER_THREAD) {
        stream_waker_callchain(activity->stream, waker, &activity->callchain);
        doing->waker_stack = intern_callchain(activity);
    }
}

static enum thread_state state_of(const struct sample *sample)
{
    const struct perf_event_attr *attr = &sample->event->attr;
    return attr_state(attr)
               ?: attr_is_clock(attr) || attr_is_cycles(attr) ? STATE_RUNNING
                                                              : STATE_NONE;
}

static const struct activity_entry *log_sample(struct activity *activity,
                                               const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    struct doing doing = {.waker_stack = EMPTY_STACK, .state = state_of(sample)};
    struct waker waker;
    if (!moment_waker(moment, &waker))
        waker = (struct waker){WAKER_UNKNOWN};
    if (!doing.state || waker.kind == WAKER_PENDING || sample->tid <= 0)
        return NULL;
    doing.stack = activity_stack_of(activity, moment);
    if (doing.state == STATE_RUNNING && doing.stack == EMPTY_STACK)
        return NULL;
    doing.is_truncated = doing.stack != EMPTY_STACK && activity->callchain.truncated;
    note_waker(activity, &waker, &doing);
    if (activity->entry_count == ACTIVITY_ENTRIES_MAX)
        make_room(activity);
    activity->entry_count++;
    struct thread_log *log = log_of(activity, sample->tid);
    return vec_push(&log->entries,
                    (struct activity_entry){sample->time, sample->period + waker.earlier,
                                            intern_bytes(&activity->doings, &doing, sizeof doing),
                                            waker.kind == WAKER_THREAD ? waker.tid : -1});
}

const struct activity_entry *activity_see(struct activity *activity, const struct moment *moment)
{
    struct task_record task;
    if (moment->record.type == PERF_RECORD_SAMPLE)
        return log_sample(activity, moment);
    if (moment->record.type == PERF_RECORD_LOST) {
        activity->lost_at = MAX(activity->lost_at, moment->sample.time);
    } else if (moment->record.type == PERF_RECORD_FORK &&
               decode_task(activity->stream->header, &moment->record, &task)) {
        log_of(activity, task.tid); // it did nothing before, whatever a namesake did
        activity_forget(activity, task.tid, moment->sample.time);
    }
    return NULL;
}

// ---- Outlines

static u32 intern_outline(struct activity *activity, stack_id stack)
{
    scoped(library_call_deinit) struct library_call call;
    library_call_init(&call, &activity->stream->frames, &activity->stacks, stack);
    size_t end = call.names.count;
    while (end > call.in_library && end > 1 && function_starts_thread(call.names.items[end - 1]))
        end--;
    autovec VEC(const char *) names = {0};
    vec_reserve(&names, end + 1);
    if (call.called)
        vec_push(&names, intern_text(&activity->names, call.called));
    for (size_t i = call.called ? call.in_library : 0; i < end; i++)
        vec_push(&names, intern_text(&activity->names, call.names.items[i]));
    return intern_bytes(&activity->outlines, names.items, names.count * sizeof *names.items);
}

struct stack_outline activity_outline(struct activity *activity, stack_id stack)
{
    u32 id = map_get(&activity->outline_by_stack, stack);
    if (id == NO_ID)
        map_set(&activity->outline_by_stack, stack, id = intern_outline(activity, stack));
    const struct interned *outline = &activity->outlines.entries.items[id];
    return (struct stack_outline){(const char *const *)outline->data,
                                  outline->size / sizeof(const char *)};
}

struct stack_outline activity_cut_outline(struct activity *activity, struct stack_outline outline,
                                          size_t depth)
{
    if (outline.count <= depth)
        return outline;
    u32 id = intern_bytes(&activity->outlines, outline.names, depth * sizeof *outline.names);
    return (struct stack_outline){(const char *const *)interned(&activity->outlines, id), depth,
                                  true};
}

void put_waker_called(struct buffer *out, enum waker_kind kind, const char *comm)
{
    struct waker waker = {kind};
    strncpy(waker.comm, comm ?: "", WAKER_COMM_SIZE);
    put_waker(out, &waker);
}

#include "analysis/syscalls/follower.h"

#include "stream/shaping.h"

// A thread, and the call that it is in.
struct calling_thread {
    struct call call;
    bool in_call, begun; // the view has been told
    bool has_clips, tentative;
    struct buffer clips;
};

// A sample of raw_syscalls.
struct report {
    i64 number;
    bool has_clips;
    u16 flags;
    struct bytes clips;
};

static const struct signature unknown_call = {
    .result = TYPE_LONG,
    .arguments = {{TYPE_HEX, "arg0"},
                  {TYPE_HEX, "arg1"},
                  {TYPE_HEX, "arg2"},
                  {TYPE_HEX, "arg3"},
                  {TYPE_HEX, "arg4"},
                  {TYPE_HEX, "arg5"}},
};

// ---- Threads

static struct calling_thread *find_caller(const struct follower *follower, i32 tid)
{
    u32 id = map_get(&follower->by_tid, (u32)tid);
    return id == NO_ID ? NULL : follower->callers.items[id];
}

static struct calling_thread *caller_of(struct follower *follower, i32 tid)
{
    u32 id = map_intern(&follower->by_tid, (u32)tid, follower->callers.count);
    if (unlikely(id == follower->callers.count))
        (*vec_push(&follower->callers, xcalloc(1, sizeof(struct calling_thread))))->call.tid = tid;
    return follower->callers.items[id];
}

static void remove_caller(struct follower *follower, struct calling_thread *caller)
{
    u32 id = map_get(&follower->by_tid, (u32)caller->call.tid);
    struct calling_thread *last = follower->callers.items[id] = vec_pop(&follower->callers);
    map_set(&follower->by_tid, (u32)last->call.tid, id);
    map_remove(&follower->by_tid, (u32)caller->call.tid);
    buffer_free(&caller->clips);
    free(caller);
}

void follower_deinit(struct follower *follower)
{
    while (follower->callers.count)
        remove_caller(follower, follower->callers.items[0]);
    vec_free(&follower->callers);
    map_deinit(&follower->by_tid);
    tally_deinit(&follower->tally);
    descriptors_deinit(&follower->descriptors);
    buffer_free(&follower->exit_clips);
    vec_free(&follower->stack.steps);
}

// ---- Telling the view

static bool is_chosen(const struct follower *follower, const struct call *call)
{
    return follower->choice->wanted[call->narrow][syscall_slot(call->number)];
}

static bool chooses_by_outcome(const struct follower_options *options)
{
    return options->failures_only || options->longer_than || options->min_stack;
}

static bool outcome_is_wanted(const struct follower_options *options, const struct call *call)
{
    return (!options->failures_only || call_failed(call)) &&
           (!options->longer_than ||
            (call_is_timed(call) && call->returned - call->entered > options->longer_than));
}

static void tell_of_unshown(struct follower *follower)
{
    struct calling_thread *caller = take(follower->unshown);
    if (!caller)
        return;
    caller->begun = true;
    follower->view->call(follower->view, &caller->call, CALL_BEGUN, NULL);
}

static void drop_kernel_frames(step_vec *steps)
{
    vec_keep(step, steps, !step->in_kernel);
}

// NULL if the sample has none. At the return of a call, the kernel's part is always the same.
static const struct callchain *stack_of(struct follower *follower, const struct moment *moment,
                                        bool of_call)
{
    if (likely(!moment || !event_has_stacks(moment->sample.event)))
        return NULL;
    struct callchain *stack = &follower->stack;
    stream_callchain(follower->stream, moment, stack);
    if (of_call)
        drop_kernel_frames(&stack->steps);
    u64 most = moment->sample.event->attr.sample_max_stack ?: UINT64_MAX;
    most = MIN(most, follower->options->max_stack ?: UINT64_MAX);
    stack->truncated &= stack->steps.count < most;
    stack->steps.count = MIN(stack->steps.count, most);
    frames_resolve(&follower->stream->frames);
    return stack;
}

// Makes way for something that is to be shown, unless its stack is too shallow.
static bool admit(struct follower *follower, const struct callchain *stack)
{
    if ((stack ? stack->steps.count : 0) < follower->options->min_stack)
        return false;
    tell_of_unshown(follower);
    follower->shown++;
    return true;
}

// `moment` is that of the return, or NULL.
static void end_call(struct follower *follower, struct calling_thread *caller,
                     const struct moment *moment)
{
    const struct call *call = &caller->call;
    if (follower->unshown == caller)
        follower->unshown = NULL;
    caller->in_call = false;
    if (!is_chosen(follower, call) || (caller->tentative && !call->has_returned))
        return;
    bool wanted = outcome_is_wanted(follower->options, call);
    if (follower->options->tallies && call->has_returned && (wanted || follower->view))
        tally_call(&follower->tally, call);
    if (!wanted || !follower->view || follower_has_had_enough(follower))
        return;
    const struct callchain *stack = stack_of(follower, moment, true);
    if (admit(follower, stack))
        follower->view->call(follower->view, call,
                             caller->begun || !call->has_entered ? CALL_CONTINUED : CALL_WHOLE,
                             stack);
}

// Its return will never be seen.
static void abandon_call(struct follower *follower, struct calling_thread *caller)
{
    if (caller && caller->in_call)
        end_call(follower, caller, NULL);
}

// ---- Calls

static u64 get_word(const struct follower *follower, struct bytes *raw)
{
    return unlikely(follower->stream->tracepoints.long_size == 4) ? (u64)(i32)get_u32(raw)
                                                                  : get_u64(raw);
}

// False if the sample is too short.
static bool read_report(const struct follower *follower, struct bytes raw, u64 *values,
                        size_t count, struct report *report)
{
    get_bytes(&raw, offsetof(struct syscall_fields, number));
    *report = (struct report){.number = (i32)get_word(follower, &raw)};
    for (size_t i = 0; i < count; i++)
        values[i] = get_word(follower, &raw);
    if (raw.overrun)
        return false;
    if ((report->has_clips = get_u32(&raw) == CLIPS_MAGIC)) {
        u16 size = get_u16(&raw);
        report->flags = get_u16(&raw);
        report->clips = get_slice(&raw, size);
    }
    return true;
}

// The tracepoints do not tell a 32-bit call. But a 64-bit process has at least its vdso up high.
static bool seems_narrow(const struct thread *thread)
{
    const struct space *space = &thread->process->space;
    for (size_t i = space->mappings.count; i--;)
        if (space->mappings.items[i].start <= INT64_MAX)
            return space->mappings.items[i].start <= UINT32_MAX;
    return false;
}

static void begin_call(const struct follower *follower, struct calling_thread *caller,
                       const struct moment *moment, const struct report *report)
{
    struct call *call = &caller->call;
    call->narrow = report->has_clips ? report->flags & CLIPS_NARROW : seems_narrow(moment->thread);
    const struct syscall_table *table = &follower->choice->syscalls.tables[call->narrow];
    call->signature = syscall_find(table, report->number) ?: &unknown_call;
    call->abi = table->abi;
    call->number = report->number;
    call->pid = moment->sample.pid;
    call->cpu = moment->sample.cpu;
    call->comm = moment->thread->comm;
    call->has_arguments = call->has_entered = call->has_returned = false;
    call->clips[ON_ENTRY] = call->clips[ON_EXIT] = (struct bytes){0};
    caller->begun = false;
    caller->has_clips = report->has_clips;
    caller->tentative = report->flags & CLIPS_TENTATIVE;
}

static void enter(struct follower *follower, const struct moment *moment)
{
    u64 arguments[ARGUMENTS_MAX];
    struct report report;
    if (!read_report(follower, moment->sample.raw, arguments, ARGUMENTS_MAX, &report)) {
        follower->stream->quality.damaged_records++;
        return;
    }
    struct calling_thread *caller = caller_of(follower, moment->sample.tid);
    struct call *call = &caller->call;
    abandon_call(follower, caller);
    begin_call(follower, caller, moment, &report);
    memcpy(call->values, arguments, sizeof arguments);
    call->entered = moment->sample.time;
    caller->in_call = call->has_arguments = call->has_entered = true;
    if (caller->tentative && !follower->shown)
        follower->first_time = call->entered;

    bool is_shown = follower->view && is_chosen(follower, call);
    caller->clips.size = 0;
    put_bytes(&caller->clips, report.clips.at, report.clips.left);
    if (!report.has_clips && follower->stream->images.live && is_shown)
        descriptors_enter(&follower->descriptors, call, &caller->clips);
    call->clips[ON_ENTRY] =
        (struct bytes){(u8 *)caller->clips.data, caller->clips.size, report.clips.swap};
    if (call->signature->classes & CLASS_EXITS) {
        end_call(follower, caller, NULL);
    } else if (is_shown && !chooses_by_outcome(follower->options)) {
        tell_of_unshown(follower);
        follower->unshown = caller;
    }
}

// A thread that executes a program takes the id of its process, and the others are gone by then.
static struct calling_thread *find_executor(const struct follower *follower, i32 pid)
{
    vec_each (each, &follower->callers)
        if ((*each)->in_call && (*each)->call.pid == pid &&
            (*each)->call.signature->classes & CLASS_EXECUTES)
            return *each;
    return NULL;
}

// After an exec, the tracepoint has the number of the new program's ABI.
static bool is_return_of(const struct calling_thread *caller, const struct report *report)
{
    return caller && caller->in_call && !(report->flags & CLIPS_ORPHAN) &&
           (report->number == caller->call.number || report->number == SYSCALL_FORGOTTEN ||
            caller->call.signature->classes & CLASS_EXECUTES);
}

// Finds the call that a return belongs to, or makes one of it alone. NULL if it is of no call.
static struct calling_thread *match_return(struct follower *follower, const struct moment *moment,
                                           const struct report *report, i64 result)
{
    struct calling_thread *caller = caller_of(follower, moment->sample.tid), *executor;
    if (likely(is_return_of(caller, report)))
        return caller;
    abandon_call(follower, caller);
    begin_call(follower, caller, moment, report);
    struct call *call = &caller->call;
    call->entered = clips_key(report->clips, CLIP_ENTERED);
    call->has_entered = call->entered != 0;
    if (call->has_entered)
        return caller;
    u32 classes = result == 0 ? call->signature->classes : 0;
    if (classes & CLASS_EXECUTES && (executor = find_executor(follower, call->pid)))
        return executor;
    return report->number == SYSCALL_FORGOTTEN || classes & CLASS_FORKS ? NULL : caller;
}

static void leave(struct follower *follower, const struct moment *moment)
{
    u64 result;
    struct report report;
    if (!read_report(follower, moment->sample.raw, &result, 1, &report)) {
        follower->stream->quality.damaged_records++;
        return;
    }
    struct calling_thread *caller = match_return(follower, moment, &report, (i64)result);
    if (!caller)
        return;
    struct call *call = &caller->call;
    call->values[RESULT] = call->narrow && syscall_failed((i32)result) ? (u64)(i32)result : result;
    call->returned = MAX(moment->sample.time, call->entered);
    call->has_returned = true;
    call->comm = moment->thread->comm;
    call->cgroup = moment_cgroup(follower->stream, moment);
    call->clips[ON_EXIT] = report.clips;
    if (!report.has_clips && follower->stream->images.live && follower->view) {
        follower->exit_clips.size = 0;
        descriptors_return(&follower->descriptors, call, &follower->exit_clips);
        call->clips[ON_EXIT] = bytes_of(follower->exit_clips.data, follower->exit_clips.size);
    }
    follower->named_by_kernel += report.has_clips && call->has_arguments &&
                                 call->signature->result == TYPE_FD && !call_failed(call);
    end_call(follower, caller, moment);
    if (unlikely(call->tid != moment->sample.tid))
        remove_caller(follower, caller);
}

// ---- Other records

static void add_runtime(struct follower *follower, const struct moment *moment)
{
    const struct sample *sample = &moment->sample;
    const struct tracepoint *format =
        tracepoints_find(&follower->stream->tracepoints, sample->event->attr.config);
    const struct trace_field *field = format ? tracepoint_field(format, "runtime") : NULL;
    const struct trace_field *owner = format ? tracepoint_field(format, "pid") : NULL;
    if (!field || !owner)
        return;
    // The scheduler also settles the account of a thread on another CPU, in the name of its waker.
    struct bytes runtime = trace_field_bytes(field, sample->raw);
    struct bytes tid = trace_field_bytes(owner, sample->raw);
    struct bytes current = bytes_range(sample->raw, offsetof(struct syscall_fields, thread), 4);
    u32 charged = trace_field_next(owner, &tid);
    const struct thread *thread = tasks_find(
        &follower->stream->tasks, charged == get_u32(&current) ? sample->tid : (i32)charged);
    if (!thread)
        return;
    const char *cgroup = thread == moment->thread ? moment_cgroup(follower->stream, moment)
                                                  : thread->process->cgroup;
    struct thread_tally *tally = tally_find(&follower->tally, thread->tid, cgroup);
    if (tally)
        tally->runtime += trace_field_next(field, &runtime);
}

static void see_event(struct follower *follower, const struct moment *moment, enum event_role role)
{
    const struct sample *sample = &moment->sample;
    if (follower->options->tallies) {
        struct thread_tally *thread =
            tally_thread(&follower->tally, sample->pid, sample->tid, moment->thread->comm,
                         moment_cgroup(follower->stream, moment));
        thread->events++;
        thread->major_faults += role == ROLE_MAJOR_FAULT;
        thread->minor_faults += role == ROLE_MINOR_FAULT;
    }
    if (role == ROLE_RUNTIME) {
        add_runtime(follower, moment);
    } else if (follower->view) {
        const struct callchain *stack = stack_of(follower, moment, false);
        frames_resolve(&follower->stream->frames);
        if (admit(follower, stack))
            follower->view->event(follower->view, moment, role, stack);
    }
}

// Without clips nothing tells which returns were lost, or which descriptors were closed.
static void see_loss(struct follower *follower, const struct moment *moment)
{
    if (follower->view)
        tell_of_unshown(follower);
    vec_each (caller, &follower->callers)
        if (!(*caller)->has_clips)
            abandon_call(follower, *caller);
    descriptors_deinit(&follower->descriptors);
    u64 count = decode_lost(follower->stream->header, &moment->record);
    follower->lost += count;
    if (follower->view)
        follower->view->loss(follower->view, &moment->sample, count);
}

static void see_task(struct follower *follower, const struct record *record)
{
    struct task_record task;
    if (!decode_task(follower->stream->header, record, &task))
        return;
    struct calling_thread *caller = find_caller(follower, task.tid);
    abandon_call(follower, caller);
    if (caller)
        remove_caller(follower, caller);
    if (record->type == PERF_RECORD_FORK)
        tally_retire(&follower->tally, task.tid);
    if (task.pid != task.tid || !follower->descriptors.tables.count)
        return;
    if (record->type == PERF_RECORD_FORK)
        descriptors_fork(&follower->descriptors, task.parent_pid, task.pid, task.time);
    else
        descriptors_exit(&follower->descriptors, task.pid);
}

static bool is_excluded(const struct follower *follower, const struct sample *sample)
{
    vec_each (id, follower->options->excluded)
        if (*id == sample->pid || *id == sample->tid)
            return true;
    return false;
}

void follower_see(struct follower *follower, const struct moment *moment, enum event_role role)
{
    u32 type = moment->record.type;
    if (follower_has_had_enough(follower))
        return;
    if (type == PERF_RECORD_LOST)
        see_loss(follower, moment);
    else if (type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT)
        see_task(follower, &moment->record);
    if (type != PERF_RECORD_SAMPLE || role == ROLE_HIDDEN || is_excluded(follower, &moment->sample))
        return;
    follower->first_time = follower->first_time ?: moment->sample.time;
    if (role == ROLE_ENTRY)
        enter(follower, moment);
    else if (role == ROLE_EXIT)
        leave(follower, moment);
    else
        see_event(follower, moment, role);
}

void follower_catch_up(struct follower *follower, u64 time)
{
    const struct calling_thread *caller = follower->unshown;
    if (caller && !caller->tentative && caller->call.entered < time &&
        !follower_has_had_enough(follower))
        tell_of_unshown(follower);
}

void follower_finish(struct follower *follower)
{
    follower_catch_up(follower, UINT64_MAX);
    follower->unshown = NULL;
    vec_each (caller, &follower->callers)
        abandon_call(follower, *caller);
}

#include "analysis/latency/binding.h"

#define UNKNOWN_VALUE "?"
#define OTHER_VALUES "(others)"

enum {
    MINOR_BITS = 20
};

// A sample, and what is known of its event.
struct bound_sample {
    const struct moment *moment;
    const struct latency_binding *binding;
    const struct latency_role *role;
};

static u64 number_in(const struct trace_field *field, const struct sample *sample)
{
    struct bytes contents = trace_field_bytes(field, sample->raw);
    return field->kind == TRACE_INTEGER ? trace_field_next(field, &contents)
                                        : hash_bytes(contents.at, contents.left);
}

static bool is_narrow(const struct sample *sample)
{
    return sample->user.abi == PERF_SAMPLE_REGS_ABI_32;
}

// ---- Keys

static u64 key_part(const struct bound_sample *seen, const struct value_source *source)
{
    const struct sample *sample = &seen->moment->sample;
    const char *comm = seen->moment->thread->comm;
    switch (source->origin) {
    case VALUE_TID: // every CPU's idle task is thread 0
        return sample->tid ? (u64)sample->tid : pair_key(sample->cpu, 0);
    case VALUE_PID:
        return sample->pid;
    case VALUE_CPU:
        return sample->cpu;
    case VALUE_COMM:
        return hash_bytes(comm, strlen(comm));
    default:
        return source->field ? number_in(source->field, sample) : 0;
    }
}

// The number that a system call has at its exit.
static i64 final_number(const struct latency *latency, const struct bound_sample *seen)
{
    const struct sample *sample = &seen->moment->sample;
    const struct syscall_table *tables = latency->plan->syscalls.syscalls.tables;
    i64 number = (i64)number_in(seen->binding->syscall, sample);
    return syscall_forgets_number(&tables[is_narrow(sample)], number) ? SYSCALL_FORGOTTEN : number;
}

// A call in a program is also known by its place on the stack, so one that never returns, as after
// a longjmp, does not throw the others out of step.
static u64 key_of(const struct latency *latency, const struct bound_sample *seen)
{
    const struct latency_binding *binding = seen->binding;
    const struct sample *sample = &seen->moment->sample;
    u64 parts[LATENCY_FIELDS_MAX + 2] = {seen->role->seed};
    if (binding->syscall)
        parts[1] = final_number(latency, seen);
    else if (binding->frame)
        parts[1] = number_in(binding->frame, sample) +
                   (binding->frame_offset ? number_in(binding->frame_offset, sample) : 0);
    size_t count = latency->plan->key.count;
    for (size_t i = 0; i < count; i++)
        parts[i + 2] = key_part(seen, &seen->role->key[i]);
    return hash_bytes(parts, (count + 2) * sizeof *parts);
}

// ---- Groups

static void put_syscall(struct buffer *out, const struct latency *latency,
                        const struct bound_sample *seen)
{
    const struct sample *sample = &seen->moment->sample;
    i64 number = seen->binding->syscall ? (i64)number_in(seen->binding->syscall, sample) : -1;
    const struct signature *call =
        syscall_find(&latency->plan->syscalls.syscalls.tables[is_narrow(sample)], number);
    if (call)
        put_text(out, call->name);
    else
        put_format(out, "syscall_%" PRIi64, number);
}

static void put_value(struct buffer *out, const struct latency *latency,
                      const struct bound_sample *seen, const struct value_source *source)
{
    const struct sample *sample = &seen->moment->sample;
    u64 device;
    switch (source->origin) {
    case VALUE_ABSENT:
        break;
    case VALUE_FIELD:
        if (source->field->kind == TRACE_STRING) {
            struct bytes text = trace_field_bytes(source->field, sample->raw);
            put_bytes(out, text.at, text.left);
        } else {
            size_t start = out->size;
            put_trace_field(out, seen->binding->tracepoint, source->field, sample->raw, NULL);
            out->size = start + strlen(buffer_string(out) + start);
        }
        break;
    case VALUE_DEVICE:
        device = number_in(source->field, sample);
        put_format(out, "%" PRIu64 ",%" PRIu64, device >> MINOR_BITS, device % (1 << MINOR_BITS));
        break;
    case VALUE_TID:
    case VALUE_PID:
    case VALUE_CPU:
        put_signed(out,
                   source->origin == VALUE_TID   ? sample->tid
                   : source->origin == VALUE_PID ? sample->pid
                                                 : sample->cpu,
                   0);
        break;
    case VALUE_COMM:
        put_text(out, seen->moment->thread->comm);
        break;
    case VALUE_FUNCTION:
        put_text(out, seen->role->edge->function);
        break;
    case VALUE_SYSCALL:
        put_syscall(out, latency, seen);
        break;
    }
}

// NO_ID once there are too many.
static u32 intern_bounded(struct interner *interner, const struct buffer *values)
{
    return interner->entries.count < LATENCY_GROUPS_MAX
               ? intern_bytes(interner, values->data, values->size)
               : interner_find(interner, values->data, values->size);
}

// For each field: whether the start has it, and then its text.
static u32 note_start_values(struct latency *latency, const struct bound_sample *seen)
{
    struct buffer *values = &latency->scratch;
    values->size = 0;
    for (size_t i = 0; i < latency->plan->by.count; i++) {
        put_char(values, seen->role->by[i].origin ? '+' : '-');
        put_value(values, latency, seen, &seen->role->by[i]);
        put_char(values, '\0');
    }
    return values->size ? intern_bounded(&latency->start_values, values) : 0;
}

static u32 intern_others(struct latency *latency)
{
    latency->scratch.size = 0;
    for (size_t i = 0; i < latency->plan->by.count; i++)
        put_cstring(&latency->scratch, OTHER_VALUES);
    return intern_bytes(&latency->group_values, latency->scratch.data, latency->scratch.size);
}

static u32 intern_group(struct latency *latency, const struct start *start,
                        const struct bound_sample *seen)
{
    if (!latency->plan->by.count)
        return 0;
    if (start->values == NO_ID)
        return intern_others(latency);
    struct buffer *values = &latency->scratch;
    values->size = 0;
    const char *early = interned(&latency->start_values, start->values);
    for (size_t i = 0; i < latency->plan->by.count; i++, early += strlen(early) + 1) {
        if (*early == '+')
            put_text(values, early + 1);
        else if (seen->role->by[i].origin)
            put_value(values, latency, seen, &seen->role->by[i]);
        else
            put_text(values, UNKNOWN_VALUE);
        put_char(values, '\0');
    }
    u32 id = intern_bounded(&latency->group_values, values);
    return id == NO_ID ? intern_others(latency) : id;
}

// ---- Pairing

static u32 note_stack(struct latency *latency, const struct moment *moment)
{
    if (!latency->plan->slowest || !event_has_stacks(moment->sample.event))
        return EMPTY_STACK;
    stream_callchain(latency->stream, moment, &latency->callchain);
    u32 truncated =
        latency->callchain.truncated ? stream_label(latency->stream, "[truncated]") : NO_ID;
    return stacks_intern_callchain(&latency->stacks, &latency->callchain,
                                   (struct stack_cut){truncated});
}

static void abandon_starts(struct latency *latency)
{
    latency->unended += pending_count(&latency->pending);
    pending_deinit(&latency->pending);
}

static void begin_span(struct latency *latency, const struct bound_sample *seen)
{
    const struct sample *sample = &seen->moment->sample;
    enum latency_kind kind = latency->plan->kind;
    u64 key = key_of(latency, seen);
    bool may_nest = kind == LATENCY_OF_CALLS || kind == LATENCY_OF_EVENTS;
    if (!may_nest && pending_pop(&latency->pending, key, &(struct start){0}))
        latency->unended++;
    if (pending_count(&latency->pending) >= LATENCY_PENDING_MAX)
        abandon_starts(latency);
    pending_push(&latency->pending, key,
                 (struct start){sample->time, seen->moment->thread->comm, sample->pid, sample->tid,
                                note_start_values(latency, seen),
                                note_stack(latency, seen->moment)});
}

static void rank_span(struct latency *latency, const struct span_of_time *span)
{
    size_t at = latency->slowest.count;
    if (at < latency->plan->slowest)
        vec_push(&latency->slowest, *span);
    for (; at && span_length(&latency->slowest.items[at - 1]) < span_length(span); at--) {
        if (at < latency->slowest.count)
            latency->slowest.items[at] = latency->slowest.items[at - 1];
        latency->slowest.items[at - 1] = *span;
    }
}

static void end_span(struct latency *latency, const struct bound_sample *seen)
{
    struct span_of_time span = {.end = seen->moment->sample.time};
    if (!pending_pop(&latency->pending, key_of(latency, seen), &span.start)) {
        latency->unstarted++;
        return;
    }
    if (span.end < span.start.time) { // a file that is out of order
        latency->unstarted++;
        latency->unended++;
        return;
    }
    u32 id = intern_group(latency, &span.start, seen);
    span.values = latency->plan->by.count ? interned(&latency->group_values, id) : "";
    if (id == latency->groups.count)
        vec_push(&latency->groups, (struct latency_group){span.values});
    struct latency_group *group = &latency->groups.items[id];
    distribution_add(&group->times, span_length(&span));
    group->bands[band_of(span_length(&span))]++;
    latency->spans++;
    rank_span(latency, &span);
    if (latency->on_span)
        latency->on_span(latency->context, &span);
}

static bool is_wanted_syscall(const struct latency *latency, const struct bound_sample *as_end)
{
    const struct sample *sample = &as_end->moment->sample;
    i64 number = (i64)number_in(as_end->binding->syscall, sample);
    if (number == SYSCALL_FORGOTTEN && as_end->role->edge)
        return pending_has(&latency->pending, key_of(latency, as_end));
    return latency->plan->syscalls.wanted[is_narrow(sample)][syscall_slot(number)];
}

void latency_see(struct latency *latency, const struct moment *moment)
{
    // Across a gap, an end may belong to a later start than the one that was seen.
    if (moment->record.type == PERF_RECORD_LOST)
        abandon_starts(latency);
    const struct sample *sample = &moment->sample;
    if (moment->record.type != PERF_RECORD_SAMPLE ||
        sample->event->index >= latency->bindings.count)
        return;
    const struct latency_binding *binding = &latency->bindings.items[sample->event->index];
    struct bound_sample as_end = {moment, binding, &binding->roles[1]};
    if (binding->syscall && !is_wanted_syscall(latency, &as_end))
        return;
    if (binding->roles[1].edge)
        end_span(latency, &as_end);
    if (binding->roles[0].edge)
        begin_span(latency, &(struct bound_sample){moment, binding, &binding->roles[0]});
}

static int compare_groups(const void *left, const void *right)
{
    const struct latency_group *a = left, *b = right;
    return COMPARE(b->times.total, a->times.total) ?: strcmp(a->values, b->values);
}

void latency_finish(struct latency *latency)
{
    abandon_starts(latency);
    vec_sort(&latency->groups, compare_groups);
    if (latency->stacks.nodes.count)
        frames_resolve(&latency->stream->frames);
}

void latency_deinit(struct latency *latency)
{
    vec_each (group, &latency->groups)
        distribution_deinit(&group->times);
    vec_free(&latency->groups);
    vec_free(&latency->slowest);
    vec_free(&latency->bindings);
    vec_free(&latency->callchain.steps);
    stacks_deinit(&latency->stacks);
    pending_deinit(&latency->pending);
    interner_deinit(&latency->start_values);
    interner_deinit(&latency->group_values);
    buffer_free(&latency->scratch);
}

void latency_plan_deinit(struct latency_plan *plan)
{
    vec_free(&plan->edges);
    vec_free(&plan->key);
    vec_free(&plan->by);
    arena_deinit(&plan->arena);
}

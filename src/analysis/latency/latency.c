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

static bool is_empty_request(const struct bound_sample *seen)
{
    const struct trace_field *count = seen->binding->sector_count;
    return count && !number_in(count, &seen->moment->sample);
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
                   (binding->frame_offset ? number_in(binding->frame_offset, sample) : 0) -
                   (binding->stack_top ? number_in(binding->stack_top, sample) : 0);
    if (binding->goroutine && (latency->by_goroutine || binding->stack_top)) {
        parts[2] = sample->pid;
        parts[3] = number_in(binding->goroutine, sample);
        return hash_bytes(parts, 4 * sizeof *parts);
    }
    size_t count = latency->plan->key.count;
    for (size_t i = 0; i < count; i++)
        parts[i + 2] = key_part(seen, &seen->role->key[i]);
    // A flush has no sector. The kernel gives it 0 when it is issued, and -1 when it completes.
    u64 *sector = &parts[count + 1];
    if (is_empty_request(seen) && !seen->role->edge->is_end && !*sector)
        *sector = UINT64_MAX;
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

static void put_field(struct buffer *out, const struct tracepoint *tracepoint,
                      const struct trace_field *field, struct bytes raw)
{
    if (field->kind == TRACE_STRING) {
        struct bytes text = trace_field_bytes(field, raw);
        put_bytes(out, text.at, text.left);
    } else {
        size_t start = out->size;
        put_trace_field(out, tracepoint, field, raw, NULL);
        out->size = start + strlen(buffer_string(out) + start);
    }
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
        put_field(out, seen->binding->tracepoint, source->field, sample->raw);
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

// ---- The slowest

static struct kept_fields *keep_fields(const struct bound_sample *seen)
{
    struct bytes raw = seen->moment->sample.raw;
    struct kept_fields *kept = xmalloc(sizeof *kept + raw.left);
    *kept = (struct kept_fields){seen->binding, raw};
    kept->raw.at = raw.left ? memcpy(kept->data, raw.at, raw.left) : kept->data;
    return kept;
}

// Such as a system call's arguments, which would otherwise be shown byte by byte.
static bool put_words(struct buffer *out, const struct trace_field *field, struct bytes raw)
{
    if (field->kind != TRACE_ARRAY || field->element_size == 1)
        return false;
    struct bytes words = trace_field_bytes(field, raw);
    put_char(out, '[');
    for (const char *comma = ""; words.left >= field->element_size; comma = ", ")
        put_format(out, "%s%#" PRIx64, comma, trace_field_next(field, &words));
    put_char(out, ']');
    return true;
}

static void describe_fields(field_text_vec *texts, const struct latency_binding *binding,
                            bool is_end, struct bytes raw)
{
    const struct tracepoint *tracepoint = binding->tracepoint;
    for (size_t i = 0; i < tracepoint->field_count; i++) {
        const struct trace_field *field = &tracepoint->fields[i];
        bool is_shown = field_is_shown(field) && field != binding->syscall;
        for (size_t by = 0; by < LATENCY_FIELDS_MAX; by++)
            is_shown &= binding->roles[is_end].by[by].field != field;
        if (!is_shown)
            continue;
        struct buffer value = {0};
        if (!put_words(&value, field, raw))
            put_field(&value, tracepoint, field, raw);
        vec_push(texts, (struct field_text){field->name, buffer_take(&value),
                                            field->kind == TRACE_STRING});
    }
}

static void slow_span_deinit(struct slow_span *slow)
{
    for (size_t is_end = 0; is_end < ARRAY_SIZE(slow->fields); is_end++) {
        vec_each (field, &slow->fields[is_end])
            free(field->value);
        vec_free(&slow->fields[is_end]);
    }
    time_split_deinit(&slow->split);
}

static void rank_span(struct latency *latency, const struct span_of_time *span,
                      const struct bound_sample *end)
{
    size_t at = latency->slowest.count;
    while (at && span_length(&latency->slowest.items[at - 1].span) < span_length(span))
        at--;
    if (at == latency->plan->slowest)
        return;
    if (latency->slowest.count == latency->plan->slowest)
        slow_span_deinit(&vec_pop(&latency->slowest));
    vec_push(&latency->slowest, (struct slow_span){0});
    struct slow_span *slow = &latency->slowest.items[at];
    memmove(slow + 1, slow, (latency->slowest.count - 1 - at) * sizeof *slow);
    *slow = (struct slow_span){*span};
    slow->span.start.fields = NULL;
    describe_fields(&slow->fields[0], span->start.fields->binding, false, span->start.fields->raw);
    describe_fields(&slow->fields[1], end->binding, true, end->moment->sample.raw);
    if (latency->is_split)
        insides_split(&latency->insides, &span->start, span->end, &slow->split);
}

// ---- Pairing

static void abandon_starts(struct latency *latency)
{
    latency->unended += pending_count(&latency->pending);
    pending_deinit(&latency->pending);
    insides_close_all(&latency->insides);
}

static void close_start(struct latency *latency, struct start *start, u64 time)
{
    free(take(start->fields));
    if (latency->is_split)
        insides_close(&latency->insides, start, time);
}

static void begin_span(struct latency *latency, const struct bound_sample *seen)
{
    const struct sample *sample = &seen->moment->sample;
    const struct latency_plan *plan = latency->plan;
    u64 key = key_of(latency, seen);
    struct start start;
    bool may_nest = plan->kind == LATENCY_OF_CALLS || plan->kind == LATENCY_OF_EVENTS;
    if (!may_nest && pending_pop(&latency->pending, key, &start)) {
        latency->unended++;
        close_start(latency, &start, sample->time);
    }
    if (pending_count(&latency->pending) >= LATENCY_PENDING_MAX)
        abandon_starts(latency);
    start = (struct start){
        sample->time,
        seen->moment->thread->comm,
        sample->pid,
        sample->tid,
        note_start_values(latency, seen),
        plan->slowest || plan->pools ? activity_stack_of(&latency->insides.activity, seen->moment)
                                     : EMPTY_STACK,
        plan->slowest ? keep_fields(seen) : NULL,
    };
    if (latency->is_split)
        insides_open(&latency->insides, &start);
    pending_push(&latency->pending, key, start);
}

static void count_span(struct latency *latency, struct span_of_time *span,
                       const struct bound_sample *seen)
{
    const struct latency_plan *plan = latency->plan;
    u64 length = span_length(span);
    u32 id = intern_group(latency, &span->start, seen);
    span->values = plan->by.count ? interned(&latency->group_values, id) : "";
    span->pace = !plan->above || length > plan->above ? PACE_SLOW : PACE_FAST;
    if (id == latency->groups.count)
        vec_push(&latency->groups, (struct latency_group){span->values});
    struct latency_group *group = &latency->groups.items[id];
    distribution_add(&group->times, length);
    group->bands[band_of(length)]++;
    latency->spans++;
    latency->counts[span->pace]++;
    latency->totals[span->pace] += length;
    if (span->pace == PACE_SLOW)
        rank_span(latency, span, seen);
    if (latency->is_split && plan->pools)
        insides_pool(&latency->insides, &span->start, span->end, span->pace);
    if (latency->on_span)
        latency->on_span(latency->context, span);
}

static void end_span(struct latency *latency, const struct bound_sample *seen)
{
    struct span_of_time span = {.end = seen->moment->sample.time};
    if (!pending_pop(&latency->pending, key_of(latency, seen), &span.start)) {
        // A write that waited for a flush completes once more, empty, without going to the device.
        latency->unstarted += !is_empty_request(seen);
        return;
    }
    if (span.end < span.start.time) { // a file that is out of order
        latency->unstarted++;
        latency->unended++;
    } else {
        count_span(latency, &span, seen);
    }
    close_start(latency, &span.start, span.end);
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
    if (latency->is_split)
        insides_see(&latency->insides, moment);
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
}

void latency_deinit(struct latency *latency)
{
    vec_each (group, &latency->groups)
        distribution_deinit(&group->times);
    vec_free(&latency->groups);
    vec_each (slow, &latency->slowest)
        slow_span_deinit(slow);
    vec_free(&latency->slowest);
    vec_free(&latency->bindings);
    insides_deinit(&latency->insides);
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

#include "analysis/sql/tables.h"

#include "perfdata/features.h"
#include "profile/named_frames.h"
#include "stream/shaping.h"

#include <strings.h>

static const char *keep(struct sql_tables *tables, const char *text)
{
    return text ? intern_text(&tables->texts, text) : NULL;
}

static const char *keep_scratch(struct sql_tables *tables)
{
    const char *text = keep(tables, buffer_string(&tables->scratch));
    tables->scratch.size = 0;
    return text;
}

// ---- samples

enum sample_column {
    SAMPLES_ID,
    SAMPLES_TIME,
    SAMPLES_PID,
    SAMPLES_TID,
    SAMPLES_COMM,
    SAMPLES_CPU,
    SAMPLES_STACK, // a tracepoint's table repeats those up to here
    SAMPLES_EVENT,
    SAMPLES_PERIOD,
    SAMPLES_STATE,
    SAMPLES_FUNCTION,
    SAMPLES_BINARY,
    SAMPLES_PROCESS,
};

static const struct sql_column sample_columns[] = {
    {"id", SQL_INTEGER, true},    {"time", SQL_INTEGER},
    {"pid", SQL_INTEGER},         {"tid", SQL_INTEGER},
    {"comm", SQL_TEXT},           {"cpu", SQL_INTEGER},
    {"stack", SQL_INTEGER, true}, {"event", SQL_TEXT},
    {"period", SQL_INTEGER},      {"state", SQL_TEXT},
    {"function", SQL_TEXT},       {"binary", SQL_TEXT},
    {"process", SQL_INTEGER},     {0},
};

static struct sql_value sample_value(const struct relation *relation, size_t row, size_t column)
{
    const struct sql_tables *tables = relation->owner;
    const struct sql_sample *sample = &tables->samples.items[row];
    const struct sql_task *task = &tables->tasks.items[sample->task];
    const struct sql_tally *tally = &tables->tallies.items[sample->tally];
    switch ((enum sample_column)column) {
    case SAMPLES_ID:
        return sql_integer((i64)row);
    case SAMPLES_TIME:
        return sql_integer_if(sample->has_time, (i64)sample->time);
    case SAMPLES_PID: {
        i32 pid = tables->processes.items[task->process].pid;
        return sql_integer_if(pid >= 0, pid);
    }
    case SAMPLES_TID:
        return sql_integer_if(task->tid >= 0, task->tid);
    case SAMPLES_COMM:
        return sql_text(task->comm);
    case SAMPLES_CPU:
        return sql_integer_if(sample->cpu >= 0, sample->cpu);
    case SAMPLES_STACK:
        return sql_integer(tally->stack);
    case SAMPLES_EVENT:
        return sql_text(tally->event);
    case SAMPLES_PERIOD:
        return sql_integer((i64)sample->period);
    case SAMPLES_STATE:
        return sql_text(tally->state);
    case SAMPLES_FUNCTION:
        return sql_text(tally->function);
    case SAMPLES_BINARY:
        return sql_text(tally->binary);
    default:
        return sql_integer(task->process);
    }
}

static const char *function_or_binary(struct sql_tables *tables, const struct named_frame *named)
{
    const char *name = named_frame_function(named);
    if (name)
        return keep(tables, name);
    put_unknown_function(&tables->scratch, named->frame->image->name);
    return keep_scratch(tables);
}

static void describe_tallies(struct sql_tables *tables)
{
    const struct profile *profile = &tables->profile;
    scoped(map_deinit) struct map stack_rows = {0};
    vec_each (tally, &profile->tallies) {
        const struct context *context = profile_context(profile, tally->context);
        const struct frame *frame = &profile->frames->list.items[tally->frame];
        struct named_frame named = named_frame_at(profile->frames, frame, 0);
        u32 stack = map_intern(&stack_rows, tally->stack, tables->stacks.count);
        if (stack == tables->stacks.count)
            vec_push(&tables->stacks, (struct sql_stack){tally->stack});
        vec_push(&tables->tallies,
                 (struct sql_tally){
                     keep(tables, profile->header->events.items[context->event]->name),
                     context->state ? keep(tables, state_name(context->state)) : NULL,
                     function_or_binary(tables, &named),
                     keep(tables, frame->image->name),
                     stack,
                 });
    }
}

// ---- frames and stacks

static const struct sql_column frame_columns[] = {
    {"stack", SQL_INTEGER, true}, {"depth", SQL_INTEGER},  {"function", SQL_TEXT},
    {"binary", SQL_TEXT},         {"file", SQL_TEXT},      {"line", SQL_INTEGER},
    {"inlined", SQL_INTEGER},     {"kernel", SQL_INTEGER}, {0},
};

static struct sql_value frame_value(const struct relation *relation, size_t row, size_t column)
{
    const struct sql_tables *tables = relation->owner;
    const struct sql_frame *frame = &tables->frames.items[row];
    const struct sql_site *site = &tables->sites.items[frame->site];
    return (struct sql_value[]){
        sql_integer(frame->stack),     sql_integer(frame->depth),
        sql_text(site->function),      sql_text(site->binary),
        sql_text(site->file),          sql_integer_if(site->line, site->line),
        sql_integer(site->is_inlined), sql_integer(site->is_kernel),
    }[column];
}

static const struct sql_site *site_of(struct sql_tables *tables, const struct named_frame *named)
{
    vec_extend(&tables->sites, named->site_id + 1, 0);
    struct sql_site *site = &tables->sites.items[named->site_id];
    if (!site->function)
        *site = (struct sql_site){
            function_or_binary(tables, named), keep(tables, named->frame->image->name),
            keep(tables, named->site->file),   named->site->line,
            named->inline_depth > 0,           image_is_in_kernel(named->frame->image),
        };
    return site;
}

static struct frame_walk walk_of(const struct sql_tables *tables, const struct sql_stack *stack)
{
    return frame_walk_stack(tables->profile.frames, &tables->profile.stacks, stack->id);
}

static void fill_frames(struct relation *relation)
{
    struct sql_tables *tables = relation->owner;
    vec_each (stack, &tables->stacks) {
        struct frame_walk walk = walk_of(tables, stack);
        for (u32 depth = 0; frame_walk_next(&walk); depth++) {
            site_of(tables, &walk.named);
            vec_push(&tables->frames,
                     (struct sql_frame){stack - tables->stacks.items, depth, walk.named.site_id});
        }
    }
    relation->rows = tables->frames.count;
}

static const struct sql_column stack_columns[] = {
    {"stack", SQL_INTEGER, true}, {"folded", SQL_TEXT}, {0}};

static struct sql_value stack_value(const struct relation *relation, size_t row, size_t column)
{
    const struct sql_tables *tables = relation->owner;
    return column ? sql_text(tables->stacks.items[row].folded) : sql_integer((i64)row);
}

static void fill_stacks(struct relation *relation)
{
    struct sql_tables *tables = relation->owner;
    autovec VEC(const char *) names = {0};
    vec_each (stack, &tables->stacks) {
        for (struct frame_walk walk = walk_of(tables, stack); frame_walk_next(&walk);)
            vec_push(&names, site_of(tables, &walk.named)->function);
        while (names.count) {
            put_text(&tables->scratch, vec_pop(&names));
            put_text(&tables->scratch, names.count ? ";" : "");
        }
        stack->folded = keep_scratch(tables);
    }
    relation->rows = tables->stacks.count;
}

// ---- processes

static const struct sql_column process_columns[] = {
    {"process", SQL_INTEGER, true},
    {"pid", SQL_INTEGER},
    {"comm", SQL_TEXT},
    {"program", SQL_TEXT},
    {"cmdline", SQL_TEXT},
    {"cgroup", SQL_TEXT},
    {"first_time", SQL_INTEGER},
    {"last_time", SQL_INTEGER},
    {"host", SQL_TEXT},
    {"recording", SQL_TEXT},
    {0},
};

static struct sql_value process_value(const struct relation *relation, size_t row, size_t column)
{
    const struct sql_tables *tables = relation->owner;
    const struct sql_process *process = &tables->processes.items[row];
    return (struct sql_value[]){
        sql_integer((i64)row),
        sql_integer_if(process->pid >= 0, process->pid),
        sql_text(process->comm),
        sql_text(process->program),
        sql_text(process->cmdline),
        sql_text(process->cgroup),
        sql_integer_if(process->last_time, (i64)process->first_time),
        sql_integer_if(process->last_time, (i64)process->last_time),
        sql_text(process->host),
        sql_text(process->recording),
    }[column];
}

static u32 process_of(struct sql_tables *tables, i32 pid)
{
    u32 id = map_intern(&tables->process_by_pid, (u32)pid, tables->processes.count);
    if (id == tables->processes.count) {
        const char *host = feature_string(tables->stream->header, FEATURE_HOSTNAME);
        vec_push(&tables->processes, (struct sql_process){keep(tables, tables->stream->name),
                                                          keep(tables, *host ? host : NULL),
                                                          .pid = pid, .first_time = UINT64_MAX});
    }
    return id;
}

// A process has the last name of its main thread, or else that of its first.
static u32 task_of(struct sql_tables *tables, const struct moment *moment)
{
    const struct thread *thread = moment->thread;
    u64 key = pair_key(moment->sample.pid, moment->sample.tid);
    u32 id = map_get(&tables->task_by_tid, key);
    if (likely(id != NO_ID && streq(tables->tasks.items[id].comm, thread->comm)))
        return id;
    struct sql_task task = {keep(tables, thread->comm), process_of(tables, moment->sample.pid),
                            moment->sample.tid};
    struct sql_process *process = &tables->processes.items[task.process];
    if (!process->comm || task.tid == process->pid)
        process->comm = task.comm;
    map_set(&tables->task_by_tid, key, tables->tasks.count);
    vec_push(&tables->tasks, task);
    return tables->tasks.count - 1;
}

static void keep_latest(struct sql_tables *tables, const char **kept, const char *now)
{
    if (now && !(*kept && streq(*kept, now)))
        *kept = keep(tables, now);
}

static void extend_process(struct sql_tables *tables, const struct sql_sample *sample,
                           const struct process *now, const char *cgroup)
{
    struct sql_process *process =
        &tables->processes.items[tables->tasks.items[sample->task].process];
    keep_latest(tables, &process->program, now->program ? now->program->key.path : NULL);
    keep_latest(tables, &process->cmdline, tables->has_cmdlines ? now->cmdline : NULL);
    keep_latest(tables, &process->cgroup, cgroup);
    if (sample->has_time) {
        process->first_time = MIN(process->first_time, sample->time);
        process->last_time = MAX(process->last_time, sample->time);
    }
}

// ---- Tracepoints

static struct sql_value trace_value(const struct relation *relation, size_t row, size_t column)
{
    const struct sql_trace *trace = container_of(relation, struct sql_trace, relation);
    return column <= SAMPLES_STACK
               ? sample_value(relation, trace->samples.items[row], column)
               : trace->fields.items[row * trace->field_count + column - SAMPLES_STACK - 1];
}

static bool has_column(const struct relation *relation, const char *name)
{
    vec_each (column, &relation->columns)
        if (strcasecmp(column->name, name) == 0)
            return true;
    return false;
}

static enum sql_type type_of(const struct trace_field *field)
{
    return field->kind == TRACE_INTEGER ? SQL_INTEGER : SQL_TEXT;
}

// Recordings from two kernels may give one tracepoint different fields.
static bool trace_fits(const struct sql_trace *trace, const struct tracepoint *tracepoint)
{
    const struct sql_column *column = trace->relation.columns.items + SAMPLES_STACK + 1;
    size_t count = 0;
    for (size_t i = 0; i < tracepoint->field_count; i++) {
        const struct trace_field *field = &tracepoint->fields[i];
        if (field->is_common)
            continue;
        if (count == trace->field_count || !streq(column[count].name, field->name) ||
            column[count].type != type_of(field))
            return false;
        count++;
    }
    return count == trace->field_count && streq(trace->event, tracepoint->name);
}

static u32 add_trace(struct sql_tables *tables, const struct tracepoint *tracepoint)
{
    vec_each (known, &tables->traces)
        if (trace_fits(*known, tracepoint))
            return known - tables->traces.items;
    struct sql_trace *trace = *vec_push(&tables->traces, xcalloc(1, sizeof *trace));
    trace->event = keep(tables, tracepoint->name);
    trace->relation = (struct relation){.value = trace_value, .owner = tables};
    for (size_t i = 0; i <= SAMPLES_STACK; i++) {
        put_format(&tables->scratch, "sample_%s", sample_columns[i].name);
        vec_push(
            &trace->relation.columns,
            (struct sql_column){keep_scratch(tables), sample_columns[i].type, i == SAMPLES_ID});
    }
    for (size_t i = 0; i < tracepoint->field_count; i++) {
        const struct trace_field *field = &tracepoint->fields[i];
        if (field->is_common)
            continue;
        put_text(&tables->scratch, field->name);
        while (has_column(&trace->relation, buffer_string(&tables->scratch)))
            put_char(&tables->scratch, '_');
        vec_push(&trace->relation.columns,
                 (struct sql_column){keep_scratch(tables), type_of(field)});
        trace->field_count++;
    }
    return tables->traces.count - 1;
}

static struct sql_value field_value(struct sql_tables *tables, const struct trace_field *field,
                                    struct bytes raw)
{
    struct bytes contents = trace_field_bytes(field, raw);
    if (contents.overrun)
        return (struct sql_value){SQL_NULL};
    if (field->kind == TRACE_INTEGER)
        return sql_integer((i64)trace_field_next(field, &contents));
    if (field->kind == TRACE_STRING) {
        put_bytes(&tables->scratch, contents.at, contents.left);
        return sql_text(keep_scratch(tables));
    }
    put_char(&tables->scratch, '[');
    for (const char *comma = ""; contents.left >= field->element_size; comma = ",") {
        put_text(&tables->scratch, comma);
        put_signed(&tables->scratch, (i64)trace_field_next(field, &contents), 0);
    }
    put_char(&tables->scratch, ']');
    return sql_text(keep_scratch(tables));
}

static void add_fields(struct sql_tables *tables, const struct sample *sample)
{
    const struct tracepoint *tracepoint = stream_tracepoint(tables->stream, sample->event);
    if (!tracepoint)
        return;
    u32 id = map_get(&tables->trace_by_event, sample->event->index);
    if (id == NO_ID)
        map_set(&tables->trace_by_event, sample->event->index, id = add_trace(tables, tracepoint));
    struct sql_trace *trace = tables->traces.items[id];
    vec_push(&trace->samples, tables->samples.count - 1);
    trace->relation.rows++;
    for (size_t i = 0; i < tracepoint->field_count; i++)
        if (!tracepoint->fields[i].is_common)
            vec_push(&trace->fields, field_value(tables, &tracepoint->fields[i], sample->raw));
}

static bool has_relation(const struct sql_tables *tables, const char *name)
{
    vec_each (relation, &tables->relations)
        if (strcasecmp((*relation)->name, name) == 0)
            return true;
    return false;
}

// "sched:sched_switch" is sched_switch. Only a name that is taken gets its system's in front.
static void name_trace(struct sql_tables *tables, struct sql_trace *trace)
{
    const char *colon = strchrnul(trace->event, ':'), *name = *colon ? colon + 1 : trace->event;
    if (has_relation(tables, name) || strncasecmp(name, "sqlite_", strlen("sqlite_")) == 0)
        put_format(&tables->scratch, "%.*s_", (int)(colon - trace->event), trace->event);
    put_text(&tables->scratch, name);
    while (has_relation(tables, buffer_string(&tables->scratch)))
        put_char(&tables->scratch, '_');
    trace->relation.name = keep_scratch(tables);
}

// ---- Loading

static struct error *begin(struct sink *sink, struct stream *stream)
{
    struct sql_tables *tables = container_of(sink, struct sql_tables, then.sink);
    tables->first_tally = tables->stream ? tables->profile.tallies.count : 0;
    tables->stream = stream;
    map_clear(&tables->task_by_tid);
    map_clear(&tables->process_by_pid);
    map_clear(&tables->trace_by_event);
    return NULL;
}

static struct error *take_sample(struct sink *sink, const struct moment *moment, size_t count)
{
    struct sql_tables *tables = container_of(sink, struct sql_tables, then.sink);
    const struct sample *sample = &moment->sample;
    struct sql_sample row = {
        .time = sample->time,
        .period = sample->period,
        .tally = tables->first_tally + tables->then.tally,
        .task = task_of(tables, moment),
        .cpu = sample->cpu,
        .has_time = sample->event->attr.sample_type & PERF_SAMPLE_TIME,
    };
    vec_push(&tables->samples, row);
    extend_process(tables, &row, moment_process(tables->stream, moment),
                   moment_cgroup(tables->stream, moment));
    if (sample->raw.left)
        add_fields(tables, sample);
    return NULL;
}

struct profile_request sql_tables_request(struct sql_tables *tables)
{
    tables->then.sink = (struct sink){begin, take_sample};
    return (struct profile_request){.stacks = true, .then = &tables->then};
}

static void add_relation(struct sql_tables *tables, const struct sql_column *columns,
                         struct relation relation)
{
    for (; columns->name; columns++)
        vec_push(&relation.columns, *columns);
    relation.owner = tables;
    tables->fixed[tables->relations.count] = relation;
    vec_push(&tables->relations, &tables->fixed[tables->relations.count]);
}

void sql_tables_finish(struct sql_tables *tables)
{
    describe_tallies(tables);
    add_relation(tables, sample_columns,
                 (struct relation){"samples", .rows = tables->samples.count, sample_value});
    add_relation(tables, frame_columns,
                 (struct relation){"frames", .value = frame_value, fill_frames});
    add_relation(tables, stack_columns,
                 (struct relation){"stacks", .value = stack_value, fill_stacks});
    add_relation(tables, process_columns,
                 (struct relation){"processes", .rows = tables->processes.count, process_value});
    vec_each (trace, &tables->traces) {
        name_trace(tables, *trace);
        vec_push(&tables->relations, &(*trace)->relation);
    }
}

void sql_tables_deinit(struct sql_tables *tables)
{
    for (size_t i = 0; i < ARRAY_SIZE(tables->fixed); i++)
        vec_free(&tables->fixed[i].columns);
    vec_each (trace, &tables->traces) {
        vec_free(&(*trace)->relation.columns);
        vec_free(&(*trace)->samples);
        vec_free(&(*trace)->fields);
        free(*trace);
    }
    vec_free(&tables->traces);
    vec_free(&tables->relations);
    vec_free(&tables->samples);
    vec_free(&tables->tasks);
    vec_free(&tables->processes);
    vec_free(&tables->tallies);
    vec_free(&tables->frames);
    vec_free(&tables->sites);
    vec_free(&tables->stacks);
    map_deinit(&tables->task_by_tid);
    map_deinit(&tables->process_by_pid);
    map_deinit(&tables->trace_by_event);
    buffer_free(&tables->scratch);
    interner_deinit(&tables->texts);
    profile_deinit(&tables->profile);
}

#include "analysis/columns.h"

#include "analysis/access_columns.h"
#include "base/suggest.h"
#include "profile/measures.h"
#include "stream/summary.h"

static i64 describe_comm(struct buffer *text, const struct subject *subject)
{
    put_text(text, subject->context->comm);
    return 0;
}

static i64 describe_thread(struct buffer *text, const struct subject *subject)
{
    put_format(text, "%7d:%s", subject->context->tid, *subject->context->last_comm);
    return subject->context->tid;
}

static i64 describe_process(struct buffer *text, const struct subject *subject)
{
    put_signed(text, subject->context->pid, 0);
    return subject->context->pid;
}

static i64 describe_cpu(struct buffer *text, const struct subject *subject)
{
    put_format(text, "%.3d", subject->context->cpu);
    return subject->context->cpu;
}

static i64 describe_level(struct buffer *text, const struct subject *subject)
{
    put_decimal(text, subject->context->parallelism, 0, ' ');
    return subject->context->parallelism;
}

static i64 describe_state(struct buffer *text, const struct subject *subject)
{
    put_text(text, state_name(subject->context->state));
    return 0;
}

static i64 describe_field(struct buffer *text, const struct subject *subject)
{
    put_text(text, subject->context->fields[subject->field]);
    return 0;
}

static i64 describe_dso(struct buffer *text, const struct subject *subject)
{
    put_text(text, subject->frame->image->name);
    return 0;
}

static i64 describe_symbol(struct buffer *text, const struct subject *subject)
{
    put_bytes(text, (char[]){'[', subject->frame->image->level, ']', ' '}, LEVEL_LENGTH);
    if (subject->site->function == NO_ID)
        return (i64)subject->frame->offset;
    const struct function *function = &subject->frames->functions.items[subject->site->function];
    put_text(text, frames_function_name(subject->frames, subject->site->function));
    put_text(text, function->inlined ? " (inlined)" : "");
    // Two static functions may share a name. Each worker, and each compilation, has its own
    // address.
    return function->code ? 0 : (i64)function->symbol.start;
}

const char *cell_text(const struct column *column, struct cell cell, struct buffer *room)
{
    if (!cell_is_address(column, cell))
        return cell.text;
    room->size = 0;
    put_text(room, cell.text);
    put_text(room, cell.identity ? "0x" : "");
    put_hex(room, cell.identity, 16, '0');
    return buffer_string(room);
}

static const char *shown_file(const struct subject *subject)
{
    return subject->full_paths ? subject->site->file : path_base(subject->site->file);
}

void put_source_line(struct buffer *text, const struct subject *subject)
{
    const struct frame *frame = subject->frame;
    const struct function *function = frame_function(subject->frames, frame);
    if (subject->site->file)
        put_format(text, "%s:%u", shown_file(subject), subject->site->line);
    else if (streq(frame->image->name, UNSAMPLED_LABEL))
        put_text(text, UNSAMPLED_LABEL);
    else if (function)
        put_format(
            text, "%s+%" PRIu64,
            frames_function_name(subject->frames, function - subject->frames->functions.items),
            frame->offset - function->symbol.start);
    else
        put_format(text, "%s[%" PRIx64 "]", frame->image->name, frame->offset);
}

static i64 describe_line(struct buffer *text, const struct subject *subject)
{
    put_source_line(text, subject);
    return 0;
}

static i64 describe_file(struct buffer *text, const struct subject *subject)
{
    put_text(text, subject->site->file ? shown_file(subject) : "");
    return 0;
}

// The same question, about the real function at one end of a branch.
#define DESCRIBE_END(what, end)                                                                    \
    static i64 describe_##what##_##end(struct buffer *text, const struct subject *branch)          \
    {                                                                                              \
        struct subject subject = *branch;                                                          \
        subject.frame = &subject.frames->list.items[branch->context->end];                         \
        subject.site = frame_sites(subject.frames, subject.frame) + subject.frame->site_count - 1; \
        return describe_##what(text, &subject);                                                    \
    }
DESCRIBE_END(dso, from)
DESCRIBE_END(dso, to)
DESCRIBE_END(symbol, from)
DESCRIBE_END(symbol, to)
DESCRIBE_END(line, from)
DESCRIBE_END(line, to)

static i64 describe_cycles(struct buffer *text, const struct subject *subject)
{
    if (subject->context->cycles)
        put_decimal(text, subject->context->cycles, 0, ' ');
    else
        put_char(text, '-');
    return subject->context->cycles;
}

static i64 describe_prediction(struct buffer *text, const struct subject *subject)
{
    static const char *const answers[] = {
        [PREDICTION_UNKNOWN] = "N/A", [PREDICTED] = "N", [MISPREDICTED] = "Y"};
    put_text(text, answers[subject->context->prediction]);
    return 0;
}

static i64 describe_abort(struct buffer *text, const struct subject *subject)
{
    put_char(text, subject->context->aborted ? 'A' : '.');
    return 0;
}

static i64 describe_transaction(struct buffer *text, const struct subject *subject)
{
    put_char(text, subject->context->in_transaction ? 'T' : '.');
    return 0;
}

#define CONTEXT COLUMN_OF_CONTEXT

// A name may be cut short, and then means the first that it fits.
// clang-format off
static const struct column_type types[] = {
    {"pid",          "    Pid:Command",       CONTEXT, describe_thread,  CONTEXT_TID, .is_number = true},
    {"comm",         "Command",               CONTEXT, describe_comm,    CONTEXT_COMM},
    {"dso",          "Shared Object",         COLUMN_OF_CODE, describe_dso},
    {"symbol",       "Symbol",                COLUMN_OF_CODE, describe_symbol, .has_level = true},
    {"cpu",          "CPU",                   CONTEXT, describe_cpu,     CONTEXT_CPU, .is_number = true, .right_aligned = true},
    {"srcline",      "Source:Line",           COLUMN_OF_CODE, describe_line, .needs_lines = true},
    {"srcfile",      "Source File",           COLUMN_OF_CODE, describe_file, .needs_lines = true},
    {"trace",        "Trace output",          CONTEXT, describe_field},
    {"tid",          "    Tid:Command",       CONTEXT, describe_thread,  CONTEXT_TID, .is_number = true},
    {"tgid",         "   Tgid",               CONTEXT, describe_process, CONTEXT_PID, .is_number = true, .right_aligned = true},
    {"overhead",     "Overhead",              COLUMN_OVERHEAD},
    {"overhead_children", "Children",         COLUMN_CHILDREN},
    {"sample",       "Samples",               COLUMN_SAMPLES},
    {"period",       "Period",                COLUMN_PERIOD},
    {"seconds",      "Time",                  COLUMN_SECONDS},
    {"thread_state", "State",                 CONTEXT, describe_state},
    {"dso_from",     "Source Shared Object",  CONTEXT, describe_dso_from,    CONTEXT_BRANCH},
    {"dso_to",       "Target Shared Object",  CONTEXT, describe_dso_to,      CONTEXT_BRANCH},
    {"symbol_from",  "Source Symbol",         CONTEXT, describe_symbol_from, CONTEXT_BRANCH, .has_level = true},
    {"symbol_to",    "Target Symbol",         CONTEXT, describe_symbol_to,   CONTEXT_BRANCH, .has_level = true},
    {"srcline_from", "From Source:Line",      CONTEXT, describe_line_from,   CONTEXT_BRANCH, .needs_lines = true},
    {"srcline_to",   "To Source:Line",        CONTEXT, describe_line_to,     CONTEXT_BRANCH, .needs_lines = true},
    {"cycles",       "Basic Block Cycles",    CONTEXT, describe_cycles,      CONTEXT_BRANCH, .is_number = true},
    {"mispredict",   "Branch Mispredicted",   CONTEXT, describe_prediction,  CONTEXT_BRANCH},
    {"abort",        "Transaction abort",     CONTEXT, describe_abort,       CONTEXT_BRANCH},
    {"in_tx",        "Branch in transaction", CONTEXT, describe_transaction, CONTEXT_BRANCH},
    {"cmdline",      "Command Line",          CONTEXT, describe_field, .fact = FACT_CMDLINE},
    {"cgroup",       "Cgroup",                CONTEXT, describe_field, .fact = FACT_CGROUP},
    {"host",         "Host",                  CONTEXT, describe_field, .fact = FACT_HOST},
    {"time",         "Time",                  CONTEXT, describe_field, .fact = FACT_TIME},
    {"parent",       "Parent symbol",         CONTEXT, describe_field, .fact = FACT_PARENT},
    {"parallelism",  "Parallelism",           CONTEXT, describe_level,   CONTEXT_PARALLELISM, .is_number = true, .right_aligned = true},
    {"overhead_sys", "sys",                   COLUMN_OVERHEAD, .mode = MODE_KERNEL},
    {"overhead_us",  "usr",                   COLUMN_OVERHEAD, .mode = MODE_USER},
    {"latency",      "Latency",               COLUMN_OVERHEAD, NULL,     CONTEXT_PARALLELISM, .is_latency = true},
    {"latency_children", "Latency",           COLUMN_CHILDREN, NULL,     CONTEXT_PARALLELISM, .is_latency = true},
};
// clang-format on

static const struct column_type field_type = {
    .kind = CONTEXT, .describe = describe_field, .right_aligned = true};
static const struct column_type label_type = {.kind = CONTEXT, .describe = describe_field};

static const struct column_type *find_type(const char *name, bool exactly)
{
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (strncasecmp(types[i].name, name, strlen(name) + exactly) == 0)
            return &types[i];
    for (const struct column_type *type = access_column_types; type->name; type++)
        if (strncasecmp(type->name, name, strlen(name) + exactly) == 0)
            return type;
    return NULL;
}

static const struct trace_field *find_field(const struct stream *stream, const char *name)
{
    const struct trace_field *field = NULL;
    vec_each (event, &stream->header->events)
        field = field ?: event_field(stream, *event, name);
    return field;
}

static bool has_time(const struct stream *stream)
{
    bool found = false;
    vec_each (event, &stream->header->events)
        found |= event_is_time(*event);
    return found;
}

static struct error *unknown_key(const char *name, const struct stream *stream)
{
    struct suggestions near = {.typed = name};
    autobuffer struct buffer known = {0};
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        suggest(&near, types[i].name);
        if (types[i].kind >= CONTEXT && !(types[i].parts & CONTEXT_BRANCH))
            put_format(&known, "%s, ", types[i].name);
    }
    for (const struct column_type *type = access_column_types; type->name; type++)
        suggest(&near, type->name);
    if (stream)
        vec_each (tracepoint, &stream->tracepoints.all)
            for (size_t i = 0; i < (*tracepoint)->field_count; i++)
                suggest(&near, (*tracepoint)->fields[i].name);
    if (stream && stream->summary)
        put_text(&known, "the labels that the profiles have, ");
    return error_remedy(error_suggest(error_new("there is no sort key '%s'", name), &near, ""),
                        "The keys are %sand in a report a tracepoint's fields, those of -b and "
                        "those of 'mem report'.",
                        buffer_string(&known));
}

struct error *columns_add(struct columns *columns, const char *name, const struct stream *stream)
{
    struct column column = {find_type(name, true)};
    // Tracepoints have fields called "op" and the like too.
    bool yields = !column.type || column.type->parts & (CONTEXT_ACCESS | CONTEXT_PARALLELISM) ||
                  column.type->fact;
    const struct trace_field *field = yields && stream ? find_field(stream, name) : NULL;
    bool is_label =
        !column.type && stream && stream->summary && summary_has_label(stream->summary, name);
    column.type = field ? &field_type : is_label ? &label_type : column.type ?: find_type(name, false);
    if (!column.type)
        return unknown_key(name, stream);
    if (column.type->kind == COLUMN_SECONDS && stream && !has_time(stream))
        return error_new("no event of this recording measures time, so it has no seconds to show");
    column.name = field || is_label ? arena_strdup(&columns->names, name) : column.type->name;
    column.heading = field ? field->name : is_label ? column.name : column.type->heading;
    vec_each (present, &columns->list) {
        if (streq(present->name, column.name))
            return NULL;
        column.place += present->type->kind == column.type->kind;
    }

    if (column.type->describe == describe_field) {
        while (column.field < CONTEXT_FIELDS_MAX && columns->request.fields[column.field])
            column.field++;
        if (column.field == CONTEXT_FIELDS_MAX)
            return error_new("at most %d fields can be sorted by", CONTEXT_FIELDS_MAX);
        autofree char *label = xasprintf(FACT_LABEL "%s", name);
        columns->request.fields[column.field] =
            is_label ? arena_strdup(&columns->names, label) : column.type->fact ?: column.name;
    }
    column.is_field = column.type->describe == describe_field;
    columns->request.parts |= column.type->parts;
    columns->request.access_parts |= column.type->access_parts;
    columns->needs_lines |= column.type->needs_lines;
    columns->needs_modes |= column.type->mode != MODE_ANY;
    vec_push(&columns->list, column);
    return NULL;
}

static struct error *add_columns(struct columns *columns, const char *names,
                                 const struct stream *stream)
{
    scoped(string_vec_free) string_vec list = {0};
    string_vec_split(&list, names, ",");
    vec_each (name, &list)
        TRY(columns_add(columns, *name + (**name == '+'), stream));
    return NULL;
}

static bool replaces(const string_vec *names)
{
    return names->count && names->items[0][0] != '+';
}

static bool names_key(const string_vec *lists, const char *key)
{
    bool found = false;
    vec_each (list, lists) {
        scoped(string_vec_free) string_vec names = {0};
        string_vec_split(&names, *list, ",");
        found |= string_vec_has(&names, key);
    }
    return found;
}

// As in perf, naming one kind of share among the sort keys leaves out the other.
static const char *usual_weights(const struct column_choice *choice)
{
    bool by_overhead = names_key(choice->sort, "overhead");
    if (choice->latency == LATENCY_LEADS)
        return choice->children ? "latency_children,overhead_children,latency,overhead"
                                : "latency,overhead";
    if (names_key(choice->sort, "latency") && !by_overhead)
        return choice->children ? "latency_children,latency" : "latency";
    if (choice->latency == LATENCY_FOLLOWS && !by_overhead)
        return choice->children ? "overhead_children,latency_children,overhead,latency"
                                : "overhead,latency";
    return choice->children ? "overhead_children,overhead" : "overhead";
}

struct error *columns_choose(struct columns *columns, const struct column_choice *choice,
                             const struct stream *stream)
{
    bool shows_waits = stream && header_states(stream->header);
    if (!replaces(choice->fields))
        TRY(add_columns(columns, usual_weights(choice), stream));
    vec_each (name, choice->fields)
        TRY(add_columns(columns, *name, stream));
    TRY(add_columns(columns, choice->modes ? "overhead_sys,overhead_us" : "", stream));
    TRY(add_columns(columns, choice->samples ? "sample" : "", stream));
    TRY(add_columns(columns, choice->period ? "period" : "", stream));
    if (!replaces(choice->fields) && shows_waits)
        TRY(add_columns(columns, "seconds", stream));
    if (!replaces(choice->sort) && !(replaces(choice->fields) && !choice->sort->count)) {
        TRY(add_columns(columns, shows_waits ? "thread_state" : "", stream));
        TRY(add_columns(columns, choice->usual_sort, stream));
    }
    vec_each (name, choice->sort)
        TRY(add_columns(columns, *name, stream));
    return NULL;
}

const struct column *columns_find(const struct columns *columns, const char *name)
{
    vec_each (column, &columns->list)
        if (streq(column->name, name))
            return column;
    return NULL;
}

bool columns_rank_by_latency(const struct columns *columns)
{
    vec_each (column, &columns->list)
        if (column->type->kind <= COLUMN_OVERHEAD)
            return column->type->is_latency;
    return false;
}

void columns_drop_latency(struct columns *columns)
{
    vec_keep(column, &columns->list, !column->type->is_latency);
}

void columns_deinit(struct columns *columns)
{
    vec_free(&columns->list);
    arena_deinit(&columns->names);
}

#include "commands/cli/shape_options.h"

#include "base/suggest.h"
#include "perfdata/features.h"
#include "views/escape.h"

// clang-format off
#define DEFINE_PARSER(name, kind) \
    struct error *name(void *field, const char *text) { return shape_add(field, kind, text); }
static DEFINE_PARSER(option_host, SHAPE_HOST)
static DEFINE_PARSER(option_cgroups, SHAPE_CGROUPS)
static DEFINE_PARSER(option_cmdline, SHAPE_CMDLINE)
static DEFINE_PARSER(option_weight, SHAPE_WEIGHT)
static DEFINE_PARSER(option_label, SHAPE_LABEL_CMDLINE)
static DEFINE_PARSER(option_join, SHAPE_JOIN_THREADS)
static DEFINE_PARSER(option_no_idle, SHAPE_NO_IDLE)
static DEFINE_PARSER(option_focus, SHAPE_FOCUS)
static DEFINE_PARSER(option_ignore, SHAPE_IGNORE)
static DEFINE_PARSER(option_hide, SHAPE_HIDE)
static DEFINE_PARSER(option_show, SHAPE_SHOW)
static DEFINE_PARSER(option_show_from, SHAPE_SHOW_FROM)
static DEFINE_PARSER(option_prune_from, SHAPE_PRUNE_FROM)
static DEFINE_PARSER(option_ignore_callees, SHAPE_IGNORE_CALLEES)
static DEFINE_PARSER(option_collapse, SHAPE_COLLAPSE)
static DEFINE_PARSER(option_fold, SHAPE_FOLD_RECURSION)
DEFINE_PARSER(option_parent, SHAPE_PARENT)
DEFINE_PARSER(option_exclude_other, SHAPE_EXCLUDE_OTHER)

#define RULE(name, value, help, parser) {OPTION_KIND_VALUE, 0, name, 0, value, help, parser}
#define FLAG_RULE(name, help, parser) {OPTION_KIND_ACTION, 0, name, 0, NULL, help, parser}

const struct option shape_options[] = {
    RULE("focus", "REGEX", "Only stacks that have a matching function, binary or source file",
         option_focus),
    RULE("ignore", "REGEX", "Only stacks that have none", option_ignore),
    RULE("hide", "REGEX", "Take matching frames out; their callers get their samples", option_hide),
    RULE("show", "REGEX", "Take all other frames out", option_show),
    RULE("show-from", "REGEX", "Start each stack at its outermost match", option_show_from),
    RULE("prune-from", "REGEX", "End each stack at its innermost matching function",
         option_prune_from),
    RULE("ignore-callees", "REGEX", "End it at the outermost", option_ignore_callees),
    RULE("collapse-library", "REGEX", "Of a run of matching frames, keep only the outermost",
         option_collapse),
    FLAG_RULE("fold-recursion", "Show one turn of each recursion", option_fold),
    FLAG_RULE("join-threads", "Name threads without their numbers: worker-*", option_join),
    FLAG_RULE("label-cmdline", "Name threads by their command lines, which may hold secrets",
              option_label),
    FLAG_RULE("no-idle", "Leave out the waits of threads that have no work", option_no_idle),
    RULE("weight", "FIELD", "Weigh samples by this field of their tracepoint or probe",
         option_weight),
    {0},
};
// clang-format on

const struct option identity_options[] = {
    RULE("cmdline", "REGEX", "Only processes with a matching command line", option_cmdline),
    RULE("cgroups", "REGEX", "Only processes in a matching cgroup", option_cgroups),
    RULE("host", "REGEX", "Only recordings made on a matching host", option_host),
    {0},
};

// ---- Near names

static void offer(struct suggestions *near, const char *name)
{
    autobuffer struct buffer printable = {0};
    put_printable(&printable, name);
    suggest(near, buffer_string(&printable));
}

static void offer_code(struct suggestions *near, struct frames *frames, bool functions,
                       bool binaries)
{
    for (u32 id = 0; functions && id < frames->functions.count; id++)
        offer(near, frames_function_name(frames, id));
    for (size_t id = 0; binaries && id < frames->by_image.count; id++)
        if (frames_image(frames, id))
            offer(near, frames_image(frames, id)->name);
}

// Command lines and cgroups are kept with the names of threads. Their words are offered singly.
static void offer_tasks(struct suggestions *near, const struct tasks *tasks, bool by_words)
{
    vec_each (name, &tasks->comms.entries) {
        scoped(string_vec_free) string_vec words = {0};
        string_vec_split(&words, name->data, by_words ? " /" : "");
        vec_each (word, &words)
            if (by_words || name->size < 16)
                offer(near, *word);
    }
}

static void offer_for_rule(struct suggestions *near, struct stream *stream, enum shape_kind kind)
{
    if (kind == SHAPE_HOST)
        offer(near, feature_string(stream->header, FEATURE_HOSTNAME));
    else if (kind < SHAPE_WEIGHT)
        offer_tasks(near, &stream->tasks, true);
    else if (kind != SHAPE_WEIGHT)
        offer_code(near, &stream->frames, true, rule_sees_files(kind));
}

// An expression without its anchors and escapes, for the caller to free.
static char *as_name(const char *expression)
{
    struct buffer name = {0};
    for (; *expression; expression++)
        if (!strchr("^$\\", *expression))
            put_char(&name, *expression);
    return buffer_take(&name);
}

static bool is_idle(const struct shape_rule *rule)
{
    return rule->text && !rule->has_matched;
}

static struct error *list_number_fields(struct error *error, const struct stream *stream)
{
    autobuffer struct buffer list = {0};
    vec_each (event, &stream->header->events) {
        const struct tracepoint *tracepoint = stream_tracepoint(stream, *event);
        for (size_t i = 0; tracepoint && i < tracepoint->field_count; i++)
            if (tracepoint->fields[i].kind == TRACE_INTEGER && !tracepoint->fields[i].is_common) {
                put_text(&list, list.size ? ", " : "");
                put_printable(&list, tracepoint->fields[i].name);
            }
    }
    return list.size ? error_remedy(error, "The fields with numbers are %s.", buffer_string(&list))
                     : error_remedy(error, "Record a tracepoint or a probe with -e.");
}

static struct error *suggest_for_rule(struct error *error, const struct shape_rule *rule,
                                      struct recording *recording)
{
    if (rule->kind == SHAPE_WEIGHT)
        return list_number_fields(error, &recording->stream);
    autofree char *typed = as_name(rule->text);
    struct suggestions near = {typed};
    bool has_identities = false;
    for (struct recording *each = recording; each; each = each->merged) {
        offer_for_rule(&near, &each->stream, rule->kind);
        has_identities |=
            each->stream.identities.stored.capacity || each->stream.identities.paths.entries.count;
    }
    if ((rule->kind == SHAPE_CMDLINE || rule->kind == SHAPE_CGROUPS) && !has_identities)
        error = error_remedy(error, "The recording has no command lines or cgroups.");
    return error_suggest(error, &near, "");
}

static struct error *suggest_names(struct error *error, const struct filter *filter,
                                   const string_vec *names, struct recording *recording)
{
    vec_each (name, names) {
        struct suggestions near = {*name};
        for (struct recording *each = recording; each; each = each->merged)
            if (names == &filter->comms)
                offer_tasks(&near, &each->stream.tasks, false);
            else
                offer_code(&near, &each->stream.frames, names == &filter->symbols,
                           names == &filter->dsos);
        if (string_vec_has(&near.nearest, *name))
            string_vec_free(&near.nearest);
        error = error_suggest(error, &near, "");
    }
    return error;
}

struct error *explain_empty_filter(struct error *error, struct recording *recording)
{
    const struct stream *stream = &recording->stream;
    const struct filter *filter = stream->filter;
    if (!filter)
        return error;
    struct time_range range = filter->range;
    if (!range.last) {
        range.first = stream->quality.first_time;
        range.last = stream->quality.last_time;
    }
    if (filter->spans.count) {
        autobuffer struct buffer text = {0};
        put_time_range(&text, &range);
        error = error_remedy(error, "The samples are from %s.", buffer_string(&text));
    }
    error = suggest_names(error, filter, &filter->comms, recording);
    error = suggest_names(error, filter, &filter->dsos, recording);
    error = suggest_names(error, filter, &filter->symbols, recording);
    // Rules get only the samples that have come this far, and those about tasks come first.
    bool was_asked = recording_quality(recording)->kept.samples;
    vec_each (rule, &filter->shape.rules) {
        if (!is_idle(rule) || (!was_asked && rule->kind != SHAPE_WEIGHT))
            continue;
        error =
            error_remedy(error, "%s '%s' matches nothing.", rule_option(rule->kind), rule->text);
        error = suggest_for_rule(error, rule, recording);
        if (rule->kind < SHAPE_NO_IDLE)
            break;
    }
    return error;
}

struct error *explain_empty_shape(struct error *error, const struct shape *shape,
                                  const struct interner *names)
{
    vec_each (rule, &shape->rules) {
        if (!is_idle(rule))
            continue;
        autofree char *typed = as_name(rule->text);
        struct suggestions near = {typed};
        vec_each (name, &names->entries)
            offer(&near, name->data);
        error =
            error_remedy(error, "%s '%s' matches nothing.", rule_option(rule->kind), rule->text);
        error = error_suggest(error, &near, "");
    }
    return error;
}

void warn_of_idle_rules(struct notes *notes, struct recording *recording)
{
    const struct filter *filter = recording->stream.filter;
    if (!filter || !recording_quality(recording)->kept.kept_samples)
        return;
    vec_each (rule, &filter->shape.rules) {
        if (!is_idle(rule))
            continue;
        struct error *doubt = suggest_for_rule(
            error_new("%s '%s' matches nothing", rule_option(rule->kind), rule->text), rule,
            recording);
        note_warning(notes, "%s.%s%s", doubt->cause, doubt->remedy ? "\n" : "",
                     doubt->remedy ?: "");
        error_free(doubt);
    }
}

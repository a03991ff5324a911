#include "commands/input/folding.h"

#include "commands/input/sources.h"
#include "profile/foreign/foreign.h"
#include "profile/import.h"
#include "profile/reshape.h"
#include "views/text/quality.h"

static struct error *option_inline(void *field, const char *text)
{
    struct folding_settings *settings = field;
    settings->find_inlines = true;
    settings->input.no_inline = false;
    return NULL;
}

static struct error *option_one_or_two(void *field, const char *text)
{
    *(u64 *)field = streq(text, "1") ? 1 : streq(text, "2") ? 2 : 0;
    return *(u64 *)field ? NULL : error_new("'%s' is not 1 or 2", text);
}

#define SETTINGS struct folding_settings

const struct option folding_options[] = {
    OPTION_ACTION(0, "inline", input, "Find the inlined calls of script text in its binaries",
                  option_inline),
    OPTION_PARSED(0, "max-stack", max_stack, "N", "Use only the innermost N frames",
                  option_positive),
    {0},
};
_Static_assert(offsetof(SETTINGS, input) == 0, "option_inline() is given the whole");

const struct option comparison_options[] = {
    OPTION(0, "diff", base, "BASE",
           "Compare with the stacks in BASE. In a store, BASE is KEY=VALUE, START,END, or a time "
           "such as 1d to go back by"),
    OPTION_FLAG('n', "normalize", normalise, "Scale the baseline to the same total"),
    OPTION_FLAG('s', "strip-hex", strip_hex, "Make addresses in names alike, as 0x..."),
    OPTION_PARSED(0, "trailing-counts", trailing_counts, "N",
                  "A folded line ends in 1 count, or in 2 with the baseline's first",
                  option_one_or_two),
    {0},
};

void folding_settings_deinit(struct folding_settings *settings)
{
    input_settings_deinit(&settings->input);
}

// ---- One input

struct error *stack_source_open(struct stack_source *source, struct input_settings *input,
                                struct invocation *call)
{
    input->reads_text = true;
    struct error *error = input_settings_open(input, call, true, &source->recording);
    struct input *file = &source->recording.reader.input;
    if (!input->path && stdin_has_data() && !streq(file->name, "standard input"))
        note_warning(call->notes, "standard input is empty, so %s is read instead", file->name);
    if (error && error->number == NOT_A_RECORDING && file->window.left == 0) {
        error_free(error);
        return error_remedy(error_new("%s is empty", file->name),
                            "See the messages of the command that wrote it.");
    }
    if (!error || error->number != NOT_A_RECORDING || !input_is_plain_text(file))
        return error;
    error_free(error);
    TRY(line_reader_init(&source->text, file));
    source->kind = text_is_script(&source->text) ? SOURCE_SCRIPT : SOURCE_OTHER_TEXT;
    return NULL;
}

void stack_source_close(struct stack_source *source)
{
    recording_close(&source->recording);
}

static struct error *fold_recording(struct recording *recording, struct folding_settings *settings,
                                    struct invocation *call, struct folded *folded)
{
    const struct folded_labels *labels = &folded->labels;
    recording->stream.frames.detail.lines = labels->lines;
    struct sample_keeper keeper = {{.sink.records = keep_sample}, folded};
    struct profile_request request = {
        .parts = CONTEXT_COMM | (labels->pid || labels->tid ? CONTEXT_PID : 0) |
                 (labels->tid ? CONTEXT_TID : 0),
        .stacks = !settings->threads_only,
        .then = folded->keeps_order ? &keeper.then : NULL,
        .max_stack = settings->max_stack,
        .filter = &settings->input.filter,
    };
    scoped(profile_deinit) struct profile profile = {0};
    TRY(input_settings_load(&settings->input, call, recording, &profile, &request));
    if (profile.tallies.count == 0) {
        warn_of_quality(call, recording, true);
        return no_samples(recording);
    }
    if (request.stacks)
        warn_without_stacks(call, recording);
    return folded_from_profile(folded, &profile, settings->event);
}

// The first option that script text cannot serve, or NULL.
static const char *beyond_script(const struct input_settings *input)
{
    const struct filter *filter = &input->filter;
    vec_each (span, &filter->spans)
        if (span->relative)
            return !filter->time_text               ? "--since"
                   : span->from.kind == BOUND_SHARE ? "--time in percentages"
                                                    : "--time in other units than seconds";
    vec_each (rule, &filter->shape.rules)
        if (rule->kind <= SHAPE_LABEL_CMDLINE)
            return rule_option(rule->kind);
    if (waker_option(filter))
        return waker_option(filter);
    return filter->where.count       ? "--where"
           : filter->dsos.count      ? "--dsos"
           : filter->symbols.count   ? "--symbols"
           : input->no_demangle      ? "--no-demangle"
           : input->symbols.kallsyms ? "--kallsyms"
           : input->symbols.vmlinux  ? "--vmlinux"
                                     : NULL;
}

const char *option_beyond_text(const struct folding_settings *settings,
                               const struct folded_labels *labels)
{
    const struct filter *filter = &settings->input.filter;
    const struct {
        bool given;
        const char *name;
    } options[] = {
        {settings->event, "-e"},
        {filter->comms.count, "--comms"},
        {filter->pids.count || labels->pid, "--pid"},
        {filter->tids.count || labels->tid, "--tid"},
        {filter->cpus.count, "--cpu"},
        {filter->spans.count, "--time"},
        {labels->kernel || labels->jit, "--kernel or --jit"},
        {labels->addresses, "--addrs"},
        {labels->lines, "--context or --srcline"},
        {settings->find_inlines || settings->input.no_inline, "--inline or --no-inline"},
        {settings->input.symbols.symfs, "--symfs"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        if (options[i].given)
            return options[i].name;
    return beyond_script(&settings->input);
}

static struct error *shape_text(struct folded *folded, const struct stack_source *source,
                                const struct shape *shape, struct invocation *call)
{
    scoped(folded_deinit) struct folded whole = *folded;
    *folded = (struct folded){whole.labels, whole.keeps_order};
    folded_reshape(folded, &whole, shape, source->kind == SOURCE_SCRIPT);
    if (!folded->nodes.count)
        return explain_empty_shape(
            error_new("no stack in %s passes the filters", source->text.input->name), shape,
            &whole.names);
    struct quality quality = {
        .shape = shape->description,
        .kept = {whole.whole.samples, whole.whole.period, MAX(folded->whole.samples, 1),
                 folded->whole.period},
    };
    warn_if_doubtful(call, &quality);
    return NULL;
}

struct error *stack_source_fold(struct stack_source *source, struct folding_settings *settings,
                                struct invocation *call, struct folded *folded)
{
    if (settings->trailing_counts && source->kind != SOURCE_OTHER_TEXT)
        return error_remedy(
            error_new("--trailing-counts does not apply to %s, which is not folded stacks",
                      source->recording.reader.input.name),
            "Leave it out.");
    if (source->kind == SOURCE_RECORDING)
        return fold_recording(&source->recording, settings, call, folded);
    bool is_script = source->kind == SOURCE_SCRIPT;
    const char *beyond =
        is_script ? beyond_script(&settings->input) : option_beyond_text(settings, &folded->labels);
    if (beyond)
        return error_remedy(error_new("%s does not apply to %s, which is %s", beyond,
                                      source->text.input->name,
                                      is_script ? "script text" : "folded stacks"),
                            "Leave it out, or read the recording itself.");
    scoped(images_deinit) struct images images;
    images_init(&images, &settings->input.symbols, call->notes);
    struct import_request request = {
        .max_stack = settings->max_stack,
        .notes = call->notes,
        .counts = settings->trailing_counts,
        .event = settings->event,
        .filter = &settings->input.filter,
        .no_inline = settings->input.no_inline,
        .images = settings->find_inlines ? &images : NULL,
    };
    TRY((is_script ? import_script : import_folded)(folded, &source->text, &request));
    const struct shape *shape = &settings->input.filter.shape;
    return shape->rules.count ? shape_text(folded, source, shape, call) : NULL;
}

// ---- Several

// Weights of different events mean nothing side by side.
static struct error *check_alike(const struct folded *sum, const struct folded *part,
                                 const char *name)
{
    if (!sum->event || !part->event ||
        ((sum->in_nanoseconds || sum->had_nanoseconds) && part->in_nanoseconds) ||
        event_is_called(sum->event, part->event) || event_is_called(part->event, sum->event))
        return NULL;
    return error_remedy(error_new("%s has samples of %s, not of %s", name, part->event, sum->event),
                        "Choose an event that all the inputs have with -e.");
}

static void report_quality(struct invocation *call, struct recording *recording,
                           struct fold_quality *quality)
{
    warn_of_quality(call, recording, !quality || !quality->said_later);
    if (quality) {
        put_quality_briefly(&quality->brief, recording_quality(recording));
        put_remedies(&quality->remedies, recording_quality(recording), REMEDY_INDENT);
    }
}

static struct error *add_input(struct folding_settings *settings, struct invocation *call,
                               struct fold_quality *quality, bool is_base, struct folded *sum)
{
    scoped(stack_source_close) struct stack_source source = {0};
    TRY(stack_source_open(&source, &settings->input, call));
    struct refolding how = {settings->reversed, settings->strip_hex, is_base};
    bool as_it_is = sum->nodes.count == 0 && !how.reversed && !how.strip_hex;
    scoped(folded_deinit) struct folded part = {sum->labels, sum->keeps_order};
    TRY(stack_source_fold(&source, settings, call, as_it_is ? sum : &part));
    if (source.kind == SOURCE_RECORDING)
        report_quality(call, &source.recording, quality);

    const char *name = source.recording.reader.input.name;
    if (settings->base && (part.has_base || sum->has_base))
        return error_remedy(error_new("%s already has two counts on each line", name),
                            "Leave out --diff.");
    TRY(check_alike(sum, &part, name));
    return as_it_is ? NULL : folded_merge(sum, &part, how);
}

// Only a file can be looked at without using it up.
static bool may_be_text(const char *path)
{
    struct stat status;
    scoped(input_deinit) struct input input = {0};
    return !source_named(path) &&
           (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
            (succeeded(input_open(&input, path)) && input_is_plain_text(&input)));
}

struct error *fold_inputs(struct folding_settings *settings, struct invocation *call,
                          struct fold_quality *quality, struct folded *folded)
{
    // Recordings are best merged as such, with their qualities. Anything else is folded first.
    struct input_settings *input = &settings->input;
    input->needs = (struct input_needs){.steps = !folded->keeps_order,
                                        .pids = folded->labels.pid || folded->labels.tid};
    bool singly = input->more_count && (folded->keeps_order || may_be_text(input->path));
    for (size_t i = 0; i < input->more_count && !singly; i++)
        singly = may_be_text(input->more_paths[i]);
    size_t more = singly ? input->more_count : 0;
    input->more_count -= more;
    quality = singly || settings->base ? NULL : quality;
    TRY(add_input(settings, call, quality, false, folded));
    input->more_count = 0;
    for (size_t i = 0; i < more; i++) {
        input->path = input->more_paths[i];
        TRY(add_input(settings, call, quality, false, folded));
    }
    if ((input->path = settings->base))
        TRY(add_input(settings, call, quality, true, folded));
    if (settings->normalise && !folded->has_base)
        return usage_error(call, error_new("--normalize needs --diff, or two counts on each line"));
    return NULL;
}

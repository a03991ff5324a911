#include "commands/cli/folding.h"
#include "views/text/folded.h"

struct settings {
    struct folding_settings folding;
    const char *output;
    int verbosity;
};

#define SETTINGS struct settings
static const struct option options[] = {
    OPTION_GROUP(merging_options, folding.input, NULL),
    OPTION('o', "output", output, "FILE", "Write to FILE instead of standard output"),
    OPTION('e', "event-filter", folding.event, "EVENT", "Fold this event instead of the first"),
    OPTION(0, "max-stack", folding.max_stack, "N", "Use only the innermost N frames"),
    OPTION_GROUP(verbosity_options, verbosity, NULL),
    OPTION_GROUP(filter_options, folding.input, "Filters"),
    OPTION_GROUP(naming_options, folding.input, "Names"),
    {0},
};

static void settings_deinit(struct settings *settings)
{
    filter_deinit(&settings->folding.input.filter);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct settings settings = {.output = "-"};
    TRY(invocation_parse(call, &settings));
    call->notes->verbosity = settings.verbosity;
    if (call->words[0] && (call->words[1] || settings.folding.input.path))
        return usage_error(call, error_new("name only one recording"));
    settings.folding.input.path = call->words[0] ?: settings.folding.input.path;

    scoped(recording_close) struct recording recording = {0};
    scoped(folded_deinit) struct folded folded = {0};
    TRY(fold_input(&settings.folding, call, &recording, &folded));
    warn_of_quality(call, &recording, true);
    struct output out;
    TRY(output_open_file(&out, settings.output));
    print_folded(&out, &folded);
    return output_close(&out);
}

static const struct command collapse = {
    .name = "collapse",
    .group = GROUP_SHOW,
    .summary = "Print a recording's stacks folded, one to a line",
    .usage = "[OPTION]... [FILE]",
    .description =
        "Each line is THREAD;ROOT;...;LEAF and the sum of its samples' periods: nanoseconds for\n"
        "cpu-clock. Without a file, reads standard input if it has data, and else perf.data.",
    .examples = "stethos collapse > app.folded\n"
                "stethos collapse -i old.data -e page-faults | sort -k2 -n | tail\n"
                "stethos record -g -o - ./app | stethos collapse",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(collapse);

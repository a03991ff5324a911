#include "commands/cli/command.h"
#include "views/text/catalogue.h"

struct list_settings {
    struct catalogue_query query;
    struct catalogue_style style;
    const char *output;
    struct catalogue catalogue;
};

#define SETTINGS struct list_settings
static const struct option options[] = {
    OPTION_FLAG('v', "long-desc", query.with_formats,
                "Show tracepoints' fields and PMU events' terms"),
    OPTION_FLAG(0, "verbose", query.with_formats, NULL),
    OPTION_FLAG(0, "details", style.encodings, "Show only the latter"),
    OPTION_FLAG(0, "no-desc", style.no_descriptions, "Leave out the descriptions"),
    OPTION_ALWAYS('d', NULL, NULL),
    OPTION_ALWAYS(0, "deprecated", NULL),
    OPTION_FLAG('j', "json", style.json, "Print JSON"),
    OPTION_FLAG(0, "raw-dump", style.names_only, "Print only the names"),
    OPTION('o', "output", output, "FILE", "Write to FILE"),
    OPTION_REFUSED(0, "unit", "Give the PMU as a pattern: stethos list 'cpu_atom/*'"),
    OPTION_REFUSED(0, "cputype", "Give the PMU as a pattern: stethos list 'cpu_atom/*'"),
    OPTION_REFUSED(0, "debug", "'stethos stat -vv -e EVENT true' shows how an event is encoded."),
    {0},
};

static void settings_deinit(struct list_settings *settings)
{
    string_vec_free(&settings->query.patterns);
    catalogue_deinit(&settings->catalogue);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct list_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    settings.style.encodings |= settings.query.with_formats;
    for (char **word = call->words; *word; word++)
        catalogue_query_add(&settings.query, *word);
    // As in perf, JSON has no groups: each metric names its own.
    const unsigned groups = 1U << ENTRY_METRIC_GROUP;
    if (settings.style.json && settings.query.kinds & groups)
        settings.query.kinds = (settings.query.kinds & ~groups) | 1U << ENTRY_METRIC;
    TRY(catalogue_fill(&settings.catalogue, &settings.query, call->notes));

    if (!settings.catalogue.entries.count && settings.query.patterns.count)
        return error_remedy(
            error_new("no event matches '%s'", *call->words),
            "Try a part of its name, or a kind: hw, sw, cache, pmu, tracepoint or metric.");
    if (!settings.catalogue.entries.count)
        note_warning(call->notes, "this machine has no such events; 'stethos doctor' says more");
    struct output out;
    TRY(output_open_chosen(&out, settings.output));
    show_catalogue(&out, &settings.catalogue, &settings.style);
    return output_close(&out);
}

static const struct command list_command = {
    .name = "list",
    .group = GROUP_INSPECT,
    .summary = "List the events that this machine offers",
    .usage = "[OPTION]... [KIND | PATTERN]...",
    .description =
        "A KIND is hw, sw, tool, cache, pmu, vendor, tracepoint, metric or metricgroup. A\n"
        "PATTERN is a glob or a part of a name; one with a colon is for tracepoints.",
    .examples = "stethos list hw cache\n"
                "stethos list 'tcp:*'\n"
                "stethos list -v sched:sched_switch\n"
                "stethos list --json fault",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(list_command);

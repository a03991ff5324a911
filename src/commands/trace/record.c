#include "commands/cli/presets.h"
#include "commands/trace/settings.h"

struct trace_record_settings {
    struct record_settings record;
    struct trace_selection selection;
    struct trace_source source;
    struct notes *notes;
};

#define SETTINGS struct trace_record_settings
static const struct option options[] = {
    OPTION_GROUP(trace_selection_options, selection, NULL),
    OPTION_WITH(OPTIONAL, 0, "pf", selection.faults, "all|maj|min", "Page faults too (maj)",
                option_faults),
    OPTION_FLAG(0, "sched", selection.runtimes, "Each thread's CPU time too"),
    OPTION_GROUP(rate_options, record.request, NULL),
    OPTION_REALTIME(record.request.realtime),
    OPTION_FLAG('i', NULL, record.request.no_inherit, NULL),
    OPTION_VERBOSITY,
    OPTION_GROUP(sample_field_options, record.request, "What else to keep with each sample"),
    OPTION_GROUP(record_output_options, record.request, "The file"),
    OPTION_FLAG('N', "no-buildid-cache", record.request.output.no_cache,
                "Keep no copies of the binaries in ~/.cache/stethos"),
    OPTION_GROUP(record_settled_options, record, NULL),
    {0},
};

static void settings_deinit(struct trace_record_settings *settings)
{
    trace_source_close(&settings->source);
    trace_selection_deinit(&settings->selection);
}

static struct error *choose(struct record_request *request, void *context)
{
    struct trace_record_settings *settings = context;
    struct trace_selection *selection = &settings->selection;
    if (request->waiting.off_cpu || request->waiting.wall)
        return error_new("--off-cpu and --wall belong to 'stethos record'");
    selection->syscalls = selection->syscalls ?: CHOICE_YES;
    TRY(trace_selection_check(selection));
    return trace_source_open(&settings->source, selection, request, true, settings->notes);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct trace_record_settings settings = {.notes = call->notes};
    return record_with_preset(call, &settings.record, choose);
}

const struct command trace_record_command = {
    .name = "trace record",
    .summary = "Record system calls, with their strings, into perf.data",
    .usage = "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PID | -a  [-- sleep SECONDS]",
    .description = "Events that -e names are recorded as well as the calls, unless --no-syscalls.",
    .examples = "stethos trace record make && stethos trace -i perf.data -s\n"
                "stethos trace record -g -e %file ./app    # calls on paths, with stacks",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};

// perf's `ftrace latency`. Its calls are timed as `latency` times them, with probes.
#include "views/text/kernel/ftrace.h"
#include "base/clock.h"
#include "commands/cli/target_options.h"
#include "commands/latency/measure.h"
#include "views/output.h"

#include <unistd.h>

struct ftrace_settings {
    struct record_request request;
    const char *function;
    bool nanoseconds, hides_empty;
    u64 step, from, to;
};

#define SETTINGS struct ftrace_settings
static const struct option options[] = {
    OPTION('T', "trace-funcs", function, "FUNCTION", "The kernel's function to time"),
    OPTION_FLAG('n', "use-nsec", nanoseconds, "Count from 1 ns instead of 1 us"),
    OPTION(0, "bucket-range", step, "N",
           "Rows that are N us wide, or with -n N ns, and do not double"),
    OPTION(0, "min-latency", from, "N", "With it, where they start (0)"),
    OPTION(0, "max-latency", to, "N", "And where they end (after 20 rows)"),
    OPTION_FLAG(0, "hide-empty", hides_empty, "Leave out the empty rows"),
    OPTION_ALWAYS('b', "use-bpf", NULL),
    OPTION_VERBOSITY,
    OPTION_GROUP(target_options, request.target, "What to watch, if not the command"),
    OPTION_REFUSED('e', "events", "Use 'stethos latency --from EVENT --to EVENT'."),
    {0},
};

static struct error *choose_buckets(struct call_times *times,
                                    const struct ftrace_settings *settings)
{
    if (!settings->step)
        return settings->from || settings->to
                   ? error_new("--min-latency and --max-latency need --bucket-range")
                   : NULL;
    if (settings->step > UINT32_MAX || settings->from > UINT32_MAX)
        return error_new("--bucket-range and --min-latency go up to %" PRIu32, UINT32_MAX);
    times->step = settings->step;
    times->from = settings->from;
    times->to = settings->to ?: times->from + CALL_STEPS_USUAL * times->step;
    if (times->to <= times->from)
        return error_new("--max-latency must lie above --min-latency");
    return times->to - times->from > CALL_STEPS_MAX * times->step
               ? error_new("that makes more than %d rows: widen --bucket-range", CALL_STEPS_MAX)
               : NULL;
}

static struct error *run(struct invocation *call)
{
    struct ftrace_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    if (!settings.function)
        return usage_error(call, error_new("name a function with -T"));
    struct call_times times = {settings.nanoseconds ? 1 : MICROSECOND};
    struct error *error = choose_buckets(&times, &settings);
    TRY(error ? usage_error(call, error) : NULL);
    TRY(time_kernel_function(call, settings.function, &settings.request, call_times_add, &times));
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    if (times.count)
        put_call_times(&out.text, &times, settings.hides_empty);
    return output_close(&out);
}

static const struct command ftrace_latency = {
    .name = "ftrace latency",
    .summary = "Show how long a function of the kernel takes, in perf's layout",
    .usage = "-T FUNCTION [OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "-T FUNCTION [OPTION]... -p PID | -a  [-- sleep SECONDS]",
    .examples = "stethos ftrace latency -T vfs_read -a -- sleep 5",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};

static const struct command ftrace = {
    .name = "ftrace",
    .group = GROUP_MEASURE,
    .summary = "Show how long a function of the kernel takes, in perf's layout",
    .usage = "latency -T FUNCTION [OPTION]... [COMMAND]",
    .description = "'stethos latency' says more, and times programs' functions too.",
    .examples = "stethos ftrace latency -T vfs_read -a -- sleep 5",
    .options = options,
    .subcommands = (const struct command *const[]){&ftrace_latency, NULL},
};
COMMAND(ftrace);

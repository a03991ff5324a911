#include "base/clock.h"
#include "base/parse.h"
#include "commands/cli/control_options.h"
#include "commands/cli/event_options.h"
#include "commands/cli/gate_options.h"
#include "commands/cli/target_options.h"
#include "commands/stat/settings.h"

#include <math.h>
#include <unistd.h>

static struct error *milliseconds(void *field, const char *text)
{
    int count;
    if (!parse_int(text, &count) || count < 1)
        return error_new("'%s' is not a number of milliseconds from 1 up", text);
    *(u64 *)field = count * MILLISECOND;
    return NULL;
}

static struct error *run_count(void *field, const char *text)
{
    return parse_int(text + (*text == '+'), field) && *(int *)field >= 0
               ? NULL
               : error_new("'%s' is not a number of runs", text);
}

static struct error *option_level(void *field, const char *text)
{
    int *level = field;
    return parse_int(text, level) && *level >= 0 && *level <= 6
               ? NULL
               : error_new("'%s' is not a level from 1 to 6", text);
}

#define NO_BPF_COUNTERS "Counters are opened directly, never through BPF."
#define METRIC_GROUPS "A metric's events form a group, which is broken up if it does not fit."

#define SETTINGS struct stat_settings
static const struct option options[] = {
    OPTION_GROUP(event_options, events, NULL),
    OPTION_ACTION('d', "detailed", detail, "Add cache events; -dd and -ddd add more",
                  option_increment),
    OPTION('M', "metrics", metric_names, "NAME,...",
           "Metrics or groups of them: see 'list metric'"),
    OPTION_FLAG(0, "topdown", topdown, "Where the pipeline's slots went, if the PMU can say"),
    OPTION_PARSED(0, "td-level", topdown_level, "N",
                  "Down to this level; 2 and deeper need --metrics-dir", option_level),
    OPTION(0, "metrics-dir", metrics_directory, "DIR",
           "Take metrics from a vendor's JSON files, in perf's format"),
    OPTION_FLAG('n', "null", no_events, "Count nothing; only take the time"),
    OPTION_FLAG(0, "all-user", all_user, "Count user code only"),
    OPTION_FLAG(0, "all-kernel", all_kernel, "Count the kernel only"),
    OPTION(0, "for-each-cgroup", each_cgroup, "NAME,...",
           "Count every event in each of these cgroups"),
    OPTION_FLAG('i', "no-inherit", no_inherit, "Leave out new threads and child processes"),
    OPTION_PARSED('r', "repeat", runs, "N", "Run N times and show the variation; 0 is until Ctrl-C",
                  run_count),
    OPTION_FLAG(0, "table", display.style.each_run, "With -r, list the time of each run"),
    OPTION_FLAG(0, "compare", compare, "Take each operand as a command, and compare them"),
    OPTION_PARSED(0, "fail-above", fail_above, "PERCENT",
                  "With --compare, run until it is clear, and fail on growth by more than PERCENT",
                  option_limit),
    OPTION(0, "pre", before, "CMD", "Run this shell command, uncounted, before each run"),
    OPTION(0, "post", after, "CMD", "And this one after"),
    OPTION_FLAG('S', "sync", sync, "Flush the disks before each run"),
    OPTION_PARSED('I', "interval-print", interval, "MS", "Print the counts every MS", milliseconds),
    OPTION(0, "interval-count", most_intervals, "N", "Stop after N intervals"),
    OPTION_PARSED(0, "timeout", timeout, "MS", "Stop after MS", milliseconds),
    OPTION_GROUP(control_options, control, NULL),
    OPTION('o', "output", output, "FILE",
           "Write to FILE, not standard error; - is standard output"),
    OPTION_FLAG(0, "append", append, "Add to the end of that file"),
    OPTION(0, "log-fd", log_fd, "FD", "Write to this descriptor"),
    OPTION_VERBOSITY,
    OPTION_GROUP(target_options, target, "What to measure"),
    OPTION_GROUP(display_options, display, "How to show it"),
    OPTION_REFUSED('T', "transaction", "Name the events: -e tx-start,tx-commit,tx-abort"),
    OPTION_REFUSED('b', "bpf-prog", "'bpftool prog profile' counts inside a BPF program."),
    OPTION_REFUSED(0, "bpf-counters", NO_BPF_COUNTERS),
    OPTION_REFUSED(0, "bpf-attr-map", NO_BPF_COUNTERS),
    OPTION_REFUSED(0, "cputype", "Name the core type in the event: -e cpu_core/cycles/"),
    OPTION_REFUSED('g', "group", "Put the events in braces: -e '{cycles,instructions}'"),
    OPTION_REFUSED(0, "smi-cost", "Count the interrupts with -a -e msr/smi/"),
    OPTION_REFUSED(0, "iostat", "Name the uncore's events with -e: see 'stethos list pmu'."),
    OPTION_REFUSED(0, "record-tpebs", "No metric here needs sampled latencies."),
    OPTION_REFUSED(0, "metric-no-group", METRIC_GROUPS),
    OPTION_REFUSED(0, "metric-no-merge", METRIC_GROUPS),
    OPTION_ALWAYS(0, "metric-no-threshold", NULL),
    OPTION_ALWAYS(0, "affinity", NULL),
    OPTION_ALWAYS(0, "no-affinity", NULL),
    OPTION_REFUSED(0, "tpebs-mode", "No metric here needs sampled latencies."),
    OPTION_REFUSED(0, "pmu-filter", "Name the PMU in the event: -e cpu_core/cycles/"),
    {0},
};

static void settings_deinit(struct stat_settings *settings)
{
    display_deinit(&settings->display);
    event_list_free(&settings->events);
    string_vec_free(&settings->metric_names);
    metric_choice_deinit(&settings->metrics);
}

// As in perf, three letters of a subcommand are enough. After "--" it is a program's name.
static bool take_subcommand(struct invocation *call, const char *name)
{
    const char *word = *call->words;
    bool found = word && !call->after_dashes && strlen(word) >= 3 && starts_with(name, word);
    call->words += found;
    return found;
}

static struct error *run(struct invocation *call)
{
    if (take_subcommand(call, "report"))
        return stat_report(call);
    scoped(settings_deinit) struct stat_settings settings = {
        .runs = RUNS_UNSAID, .fail_above = NAN, .log_fd = STDERR_FILENO};
    TRY(invocation_parse(call, &settings));
    if (take_subcommand(call, "report"))
        return usage_error(call, error_new("the options of 'stat report' go after 'report'"));
    if ((settings.records = take_subcommand(call, "record")))
        TRY(invocation_parse(call, &settings));
    settings.display.silent = call->notes->verbosity < 0;
    struct error *error = stat_check(&settings, call->words);
    return error ? usage_error(call, error) : stat_measure(&settings, call);
}

static const struct command stat_command = {
    .name = "stat",
    .group = GROUP_MEASURE,
    .summary = "Count events while a command runs",
    .usage = "[OPTION]... [[--] COMMAND [ARG]...]\n"
             "[OPTION]... --compare 'COMMAND A' 'COMMAND B'...\n"
             "record [OPTION]... [[--] COMMAND [ARG]...]\n"
             "report [OPTION]...",
    .description =
        "Counts events in a command, in running tasks or on whole CPUs, and prints the totals on\n"
        "standard error. With -p or -a, a command only sets how long to count. A percentage in\n"
        "parentheses marks an estimate: the event had a counter for that share of the time.\n"
        "'stat record' also keeps the counts in perf.data, or with -o in FILE.",
    .examples = "stethos stat -d ./app\n"
                "stethos stat -e 'syscalls:sys_enter_*' -p 1234 -- sleep 5\n"
                "stethos stat -e syscalls:sys_enter_read --filter 'count < 1024' ./app\n"
                "stethos stat -a --per-core -I 1000 -e cycles,instructions\n"
                "stethos stat -r 20 --compare './old input' './new input'",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
COMMAND(stat_command);

#include "base/clock.h"
#include "base/parse.h"
#include "commands/cli/control_options.h"
#include "commands/cli/record_options.h"
#include "commands/cli/target_options.h"
#include "commands/input/joining.h"
#include "commands/input/subject.h"
#include "commands/trace/settings.h"

static struct error *option_summary_mode(void *field, const char *text)
{
    return pick_name(
        field, text,
        NAMES([TALLY_BY_THREAD] = "thread", [TALLY_TOTAL] = "total", [TALLY_BY_CGROUP] = "cgroup"));
}

#define SETTINGS struct trace_settings

static const struct option capture_options[] = {
    OPTION_PARSED(0, "call-graph", request.sampling, "HOW",
                  "Show stacks: dwarf[,BYTES], or fp by frame pointers", option_call_graph),
    OPTION_ACTION('g', NULL, request.sampling, NULL, option_stacks),
    OPTION_PARSED('m', "mmap-pages", request.sampling.ring_size, "SIZE",
                  "The kernel's buffer for each CPU, in pages or as in 8M", option_ring_size),
    OPTION_FLAG(0, "no-inherit", request.no_inherit,
                "Leave out threads and processes that start later"),
    OPTION_PARSED(0, "proc-map-timeout", request.maps_timeout, "MS",
                  "Give up reading a running process's mappings after MS (500)",
                  option_milliseconds),
    OPTION_GROUP(control_options, request.control, NULL),
    {0},
};

static const struct option display_options[] = {
    OPTION('o', "output", output, "FILE", "Write FILE, not standard error; - is standard output"),
    OPTION_FLAG(0, "json", style.json, "One object for each call or event, on standard output"),
    OPTION_FLAG('s', "summary", summary_only, "Only a summary of each thread's calls"),
    OPTION_FLAG('S', "with-summary", with_summary, "The calls, and then the summary"),
    OPTION_PARSED(0, "summary-mode", style.summary_mode, "MODE",
                  "A summary for each thread or cgroup, or one total for all", option_summary_mode),
    OPTION_FLAG(0, "errno-summary", style.errnos, "Count each kind of error in the summary"),
    OPTION_FLAG(0, "sched", selection.runtimes, "Add each thread's CPU time to the summary"),
    OPTION_FLAG('T', "time", style.full_times, "Times since boot, not since the first event"),
    OPTION_FLAG(0, "no-comm", style.no_comm, "Show threads by their ids alone"),
    OPTION_PARSED(0, "max-stack", following.max_stack, "N", "Show stacks, of at most N frames",
                  option_positive),
    OPTION_PARSED(0, "min-stack", following.min_stack, "N",
                  "Show only what has a stack of N frames or more", option_positive),
    OPTION_FRAMES(input.frames),
    OPTION_FLAG(0, "tool_stats", tool_stats, "Count how descriptors got their names"),
    {0},
};

static const struct option options[] = {
    OPTION_GROUP(trace_selection_options, selection, NULL),
    OPTION_WITH(OPTIONAL, 'F', "pf", selection.faults, "all|maj|min", "Page faults too (maj)",
                option_faults),
    OPTION_FLAG(0, "failure", following.failures_only, "Only calls that fail"),
    OPTION_PARSED(0, "duration", following.longer_than, "MS", "Only calls that take longer",
                  option_milliseconds),
    OPTION_PARSED(0, "max-events", following.events_max, "N", "Stop after N calls and events",
                  option_positive),
    OPTION_PARSED(0, "filter-pids", selection.excluded, "PID,...",
                  "Leave out these processes or threads", option_ids),
    OPTION_VERBOSITY,
    OPTION_GROUP(target_options, request.target, "What to trace, if not the command"),
    {OPTION_KIND_GROUP, .help = "How to trace", .group = capture_options},
    {OPTION_KIND_GROUP, .help = "What to show", .group = display_options},
    OPTION_PARSED('i', "input", input, "FILE",
                  "Show a recording, or rotated ones; - is standard input", option_joined_input),
    OPTION_FLAG('f', "force", input.force, "Read one that belongs to another user"),
    // What these ask of perf is so here.
    OPTION_ALWAYS(0, "sort-events", NULL),
    OPTION_ALWAYS(0, "libtraceevent_print", NULL),
    OPTION_REFUSED(0, "kernel-syscall-graph",
                   "At a call's return, the kernel's frames are always the same; leave it out."),
    OPTION_REFUSED(0, "switch-on", "Use -D, or enable and disable through --control."),
    OPTION_REFUSED(0, "switch-off", "Use -D, or enable and disable through --control."),
    OPTION_REFUSED(0, "show-on-off-events", "Use -D, or enable and disable through --control."),
    OPTION_REFUSED(0, "print-sample", "Use --json."),
    OPTION_ALWAYS(0, "force-btf", NULL),
    OPTION_REFUSED(0, "show-cpu", "Use --json."),
    OPTION_REFUSED(0, "bitmask-list", "Masks are shown as the kernel prints them."),
    OPTION_ALWAYS(0, "bpf-summary", NULL),
    OPTION_ALWAYS(0, "no-bpf-summary", NULL),
    OPTION_REFUSED(0, "max-summary", "Use -s, and cut the table with head."),
    OPTION_REFUSED(0, "map-dump", "Use bpftool."),
    {0},
};

// A recording's tasks and CPUs are chosen as it is read.
static struct error *adapt_to_file(struct invocation *call, struct trace_settings *settings)
{
    const struct record_request *request = &settings->request;
    const struct target_request *target = &request->target;
    const struct trace_selection *selection = &settings->selection;
    bool has_filter = false;
    vec_each (word, &selection->events)
        has_filter |= word->filter != NULL;
    const char *live = *call->words                                         ? "a command"
                       : target->trees                                      ? "--tree"
                       : target->user || target->cgroups                    ? "-u and -G"
                       : request->sampling.ring_size || request->no_inherit ? "-m and --no-inherit"
                       : request->control.delay || request->control.channel ? "-D and --control"
                       : has_filter                                         ? "--filter"
                       : selection->string_limit || selection->no_bpf
                           ? "--string-limit and --no-bpf"
                           : NULL;
    if (live)
        return error_new("-i reads a recording, so it excludes %s", live);
    return filter_by_target(&settings->input.filter, &settings->request.target);
}

static struct error *settle(struct invocation *call, struct trace_settings *settings)
{
    struct trace_selection *selection = &settings->selection;
    struct follower_options *following = &settings->following;
    struct trace_style *style = &settings->style;
    settings->summary_only |= (style->errnos || style->summary_mode) && !settings->with_summary;
    settings->summary_only &= !settings->with_summary;
    selection->times_only = settings->summary_only;
    style->runtimes = selection->runtimes;
    following->excluded = &selection->excluded;
    following->tallies = settings->summary_only || settings->with_summary || style->runtimes;
    style->no_percentiles =
        call->as_perf; // its callers find a row by the per cent sign that ends it
    style->verbose = call->notes->verbosity > 0;
    style->no_durations = !traces_calls(selection) && !selection->faults;
    if (following->max_stack || following->min_stack)
        TRY(option_stacks(&settings->request.sampling, NULL));

    bool shows_the_rest = settings->input.path && !selection->calls.wanted.count;
    TRY(shows_the_rest ? NULL : trace_selection_check(selection));
    if (!traces_calls(selection) && (following->failures_only || following->longer_than))
        return error_new("--failure and --duration choose among calls, and none are traced");
    if (settings->summary_only && (following->events_max || settings->request.sampling.call_graph))
        return error_remedy(error_new("-s shows no lines, so it excludes stacks and --max-events"),
                            "Use -S.");
    if (style->json && settings->tool_stats)
        return error_new("--json and --tool_stats exclude each other");
    return settings->input.path ? adapt_to_file(call, settings) : NULL;
}

static void settings_deinit(struct trace_settings *settings)
{
    trace_selection_deinit(&settings->selection);
    event_list_free(&settings->request.events);
    input_settings_deinit(&settings->input);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct trace_settings settings = {
        .request.maps_timeout = 500 * MILLISECOND,
    };
    TRY(invocation_parse(call, &settings));
    struct error *error = settle(call, &settings);
    if (error)
        return usage_error(call, error);
    return (settings.input.path ? trace_recorded : trace_live)(call, &settings);
}

static const struct command trace_command = {
    .name = "trace",
    .group = GROUP_MEASURE,
    .summary = "Show system calls as strace does, mixed with any event",
    .usage = "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PID | -a  [-- sleep SECONDS]\n"
             "[OPTION]... -i FILE",
    .description =
        "Prints each call with its arguments, result and duration, without stopping the program.\n"
        "The classes are %file, %desc, %net, %process, %signal, %memory, %ipc, %creds, %clock,\n"
        "%stat and %statfs. The exit status is the command's. It needs root, or CAP_BPF and\n"
        "CAP_PERFMON.",
    .examples = "stethos trace -e %file --failure ./app    # which files does it miss?\n"
                "stethos trace -s -p 1234 -- sleep 10      # where do its calls take time?\n"
                "stethos trace -a --duration 100           # slow calls anywhere\n"
                "stethos trace -e connect --max-stack 8 ./app\n"
                "stethos trace -e '*sync,block:*rq_issue' dd if=a of=b conv=fsync\n"
                "stethos trace --json -e openat make | jq -r .arguments.filename",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
    .subcommands = (const struct command *const[]){&trace_record_command, NULL},
};
COMMAND(trace_command);

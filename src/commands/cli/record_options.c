#include "commands/cli/record_options.h"

#include "base/clock.h"
#include "base/parse.h"
#include "commands/cli/control_options.h"
#include "commands/cli/target_options.h"
#include "views/text/quality.h"

#include <unistd.h>

enum {
    PRIORITY_MAX = 99, // under SCHED_FIFO
    USUAL_LEVEL = 3,
    COMPRESSION_MAX = 22,
    COMPRESSION_NONE = -1,
    COMPRESSION_ANY = -2,
};

struct error *option_milliseconds(void *field, const char *text)
{
    u64 *nanoseconds = field;
    if (!parse_seconds(text, nanoseconds))
        return error_new("'%s' is not a number of milliseconds", text);
    *nanoseconds /= SECOND / MILLISECOND;
    return NULL;
}

static struct error *option_frequency(void *field, const char *text)
{
    *(u64 *)field = FREQUENCY_MAX;
    return streq(text, "max") ? NULL : option_positive(field, text);
}

static struct error *option_size(void *field, const char *text)
{
    return parse_size(text, field) && *(u64 *)field
               ? NULL
               : error_new("'%s' is not a size such as 500K or 1G", text);
}

struct error *option_call_graph(void *field, const char *text)
{
    static const char *const names[] = {[CALL_GRAPH_NO] = "no",
                                        [CALL_GRAPH_FP] = "fp",
                                        [CALL_GRAPH_DWARF] = "dwarf",
                                        [CALL_GRAPH_LBR] = "lbr"};
    struct sampling_request *request = field;
    autofree char *name = xstrndup(text, strcspn(text, ","));
    const char *number = strchr(text, ',');
    number = number ? number + strspn(number + 1, " ") : NULL;
    for (enum call_graph kind = CALL_GRAPH_NO; kind <= CALL_GRAPH_LBR; kind++) {
        if (!streq(name, names[kind]) ||
            (number && kind != CALL_GRAPH_FP && kind != CALL_GRAPH_DWARF))
            continue;
        request->call_graph = kind;
        request->stack_size = request->max_stack = 0;
        return !number                 ? NULL
               : kind == CALL_GRAPH_FP ? option_positive(&request->max_stack, number + 1)
                                       : option_size(&request->stack_size, number + 1);
    }
    return error_new("'%s' is not dwarf[,BYTES], fp[,FRAMES] or lbr", text);
}

struct error *option_stacks(void *field, const char *text)
{
    struct sampling_request *request = field;
    request->call_graph = request->call_graph ?: CALL_GRAPH_DWARF;
    return NULL;
}

// Pages, or bytes with a unit. Rounded up to a power of two.
struct error *option_ring_size(void *field, const char *text)
{
    u64 page = sysconf(_SC_PAGESIZE), wanted, *size = field;
    autofree char *first =
        xstrndup(text, strcspn(text, ",")); // the second is for instruction traces
    if (*text == ',')
        return NULL;
    if (parse_u64(first, &wanted))
        wanted = MIN(wanted, GIB) * page;
    else if (!parse_size(first, &wanted))
        wanted = 0;
    if (wanted == 0 || wanted > GIB)
        return error_new("'%s' is not a number of pages, or a size up to 1G", text);
    for (*size = page; *size < wanted;)
        *size *= 2;
    return NULL;
}

struct error *option_realtime(void *field, const char *text)
{
    int *priority = field;
    return parse_int(text, priority) && *priority >= 0 && *priority <= PRIORITY_MAX
               ? NULL
               : error_new("'%s' is not a priority from 1 to %d", text, PRIORITY_MAX);
}

static struct error *option_any_branch(void *field, const char *text)
{
    return branch_type_parse(text ?: "any", field);
}

static struct error *option_clock(void *field, const char *text)
{
    static const struct {
        const char *name;
        int id;
    } clocks[] = {
        {"monotonic", CLOCK_MONOTONIC},
        {"mono", CLOCK_MONOTONIC},
        {"monotonic_raw", CLOCK_MONOTONIC_RAW},
        {"raw", CLOCK_MONOTONIC_RAW},
        {"realtime", CLOCK_REALTIME},
        {"real", CLOCK_REALTIME},
        {"boottime", CLOCK_BOOTTIME},
        {"boot", CLOCK_BOOTTIME},
        {"tai", CLOCK_TAI},
    };
    struct sampling_request *request = field;
    const char *name = text + (strncasecmp(text, "clock_", 6) == 0 ? 6 : 0);
    int number = -1;
    bool is_number = parse_int(text, &number);
    for (size_t i = 0; i < ARRAY_SIZE(clocks); i++) {
        if (is_number ? number == clocks[i].id : strcasecmp(name, clocks[i].name) == 0) {
            request->clock_given = true;
            request->clock = clocks[i].id;
            return NULL;
        }
    }
    return error_new("'%s' is not monotonic, monotonic_raw, realtime, boottime or tai", text);
}

static struct error *option_registers(void *field, const char *text)
{
    const struct arch *arch = arch_native();
    u64 *mask = field, available = arch_unwind_registers(arch);
    scoped(string_vec_free) string_vec names = {0};
    string_vec_split(&names, text ?: "", ",");
    *mask = names.count ? 0 : available;
    vec_each (name, &names) {
        size_t bit = 0;
        while (arch->perf_register_names[bit] &&
               strcasecmp(arch->perf_register_names[bit], *name) != 0)
            bit++;
        if (!arch->perf_register_names[bit])
            return error_new("%s has no register '%s'", arch->name, *name);
        *mask |= UINT64_C(1) << bit;
    }
    return NULL;
}

static struct error *option_compression(void *field, const char *text)
{
    int *level = field;
    if (text && !(parse_int(text, level) && *level >= 0 && *level <= COMPRESSION_MAX))
        return error_new("'%s' is not a level from 0 to %d", text, COMPRESSION_MAX);
    *level = !text ? COMPRESSION_ANY : *level ?: COMPRESSION_NONE;
    return NULL;
}

static struct error *option_no_compression(void *field, const char *text)
{
    return option_compression(field, "0");
}

static struct error *option_switching(void *field, const char *text)
{
    static const char units[] = "smhd";
    static const u64 seconds[] = {1, 60, 3600, 86400};
    struct switch_request *request = field;
    if (!text || streq(text, "signal")) {
        request->on_signal = true;
        return NULL;
    }
    char *end;
    u64 count = strtoull(text, &end, 10);
    const char *unit = *end && !end[1] ? strchr(units, *end) : NULL;
    if (unit && count && count < 100000)
        request->interval = count * seconds[unit - units] * SECOND;
    else if (!*end || !parse_size(text, &request->size) || !request->size)
        return error_new("'%s' is not signal, a size such as 100M, or a time such as 30s", text);
    return NULL;
}

#define SETTINGS struct record_request

const struct option sampling_options[] = {
    OPTION_PARSED('F', "freq", sampling.frequency, "HZ",
                  "Samples a second of CPU time, or max (4000)", option_frequency),
    OPTION_PARSED('c', "count", sampling.period, "N", "Instead, a sample every N events",
                  option_positive),
    OPTION_FLAG(0, "strict-freq", sampling.strict_frequency,
                "Fail if the kernel does not allow that rate"),
    OPTION_ACTION('g', NULL, sampling, "Record stacks; programs need no frame pointers",
                  option_stacks),
    OPTION_PARSED(
        0, "call-graph", sampling, "HOW",
        "dwarf[,BYTES] as -g does, fp[,FRAMES] by frame pointers, or lbr by branch records",
        option_call_graph, .negation = "no"),
    OPTION_PARSED('m', "mmap-pages", sampling.ring_size, "SIZE",
                  "The kernel's buffer for each CPU, in pages or as in 8M", option_ring_size),
    OPTION_FLAG(0, "no-inherit", no_inherit, "Leave out threads and processes that start later"),
    OPTION_FLAG(0, "all-user", sampling.all_user, "Sample only user code"),
    OPTION_FLAG(0, "all-kernel", sampling.all_kernel, "Sample only the kernel"),
    OPTION_PARSED(0, "proc-map-timeout", maps_timeout, "MS",
                  "Give up reading a running process's mappings after MS (never)",
                  option_milliseconds),
    {0},
};

const struct option waiting_options[] = {
    OPTION_FLAG(0, "off-cpu", waiting.off_cpu,
                "Record the time that threads wait, and where they stopped"),
    OPTION_FLAG(0, "wall", waiting.wall, "Record all their time, running and waiting"),
    OPTION_FLAG(0, "skip-wakers", waiting.no_wakers,
                "With either, do not record who ends each wait"),
    {0},
};

const struct option rate_options[] = {
    {OPTION_KIND_GROUP, .group = sampling_options},
    {OPTION_KIND_GROUP, .group = waiting_options},
    OPTION_GROUP(control_options, control, NULL),
    OPTION_GROUP(target_options, target, "What to record, if not the command"),
    {0},
};

const struct option sample_field_options[] = {
    OPTION_FLAG('d', "data", sampling.addresses, "The address of the data, and where it came from"),
    OPTION_FLAG(0, "sample-mem-info", sampling.addresses, NULL),
    OPTION_FLAG(0, "data-mmap", sampling.addresses, NULL),
    OPTION_FLAG(0, "user-callchains", sampling.only_user_frames,
                "Of stacks, only the program's part"),
    OPTION_FLAG(0, "kernel-callchains", sampling.only_kernel_frames, "Or only the kernel's"),
    OPTION_FLAG(0, "phys-data", sampling.physical_addresses, "Its physical address"),
    OPTION_FLAG(0, "data-page-size", sampling.data_page_sizes, "The size of its page"),
    OPTION_FLAG(0, "code-page-size", sampling.code_page_sizes,
                "The size of the instruction's page"),
    OPTION_FLAG('W', "weight", sampling.weights, "The cost that the hardware gives it"),
    OPTION_ACTION('b', "branch-any", sampling.branch_type, "The last branches taken",
                  option_any_branch),
    OPTION_PARSED('j', "branch-filter", sampling.branch_type, "KINDS",
                  "Only those of some kinds: any_call, any_ret, cond, u, k, …", option_any_branch),
    OPTION_WITH(ATTACHED, 'I', "intr-regs", sampling.interrupt_registers, "NAMES",
                "The registers at the interrupt", option_registers),
    OPTION_WITH(ATTACHED, 0, "user-regs", sampling.user_registers, "NAMES",
                "The registers of user code", option_registers),
    OPTION_FLAG(0, "sample-cpu", sampling.cpu, "The CPU"),
    OPTION_FLAG(0, "sample-identifier", sampling.identifiers, NULL),
    OPTION_FLAG('R', "raw-samples", sampling.raw, "The raw record, which tracepoints always have"),
    OPTION_FLAG('P', "period", sampling.periods, "The period, even when it is fixed"),
    OPTION_ALWAYS('T', "timestamp", "The time, which they always have"),
    OPTION_PARSED(
        'k', "clockid", sampling, "CLOCK",
        "Take times from monotonic (the default), monotonic_raw, realtime, boottime or tai",
        option_clock),
    OPTION_FLAG(0, "switch-events", sampling.switches, "Also record each context switch"),
    OPTION_FLAG(0, "latency", for_latency, "The same, for 'report --latency'"),
    OPTION_FLAG(0, "namespaces", sampling.namespaces, "Also record each change of namespaces"),
    OPTION_FLAG(0, "all-cgroups", sampling.cgroups, "Have the kernel give each sample's cgroup"),
    {0},
};

const struct option record_output_options[] = {
    OPTION('o', "output", output.path, "FILE",
           "Write FILE instead of perf.data; - is standard output"),
    OPTION_WITH(ATTACHED, 'z', "compression-level", output.compression, "LEVEL",
                "Compress with zstd, which is the default", option_compression),
    OPTION_ACTION(0, "no-compress", output.compression, "Do not, for readers that cannot unpack it",
                  option_no_compression),
    OPTION_PARSED(0, "max-size", size_max, "SIZE", "Stop once the file is this large", option_size),
    OPTION_FLAG(0, "overwrite", overwrite,
                "Keep only the newest samples, as many as -m holds, and write them at the end or "
                "on SIGUSR2"),
    OPTION_WITH(ATTACHED, 0, "switch-output", switching, "WHEN",
                "Start a new FILE.TIMESTAMP on SIGUSR2, at a size (100M) or after a time (30s)",
                option_switching),
    OPTION_PARSED(0, "switch-max-files", output.files_max, "N", "Keep only the newest N of those",
                  option_positive),
    OPTION_FLAG(0, "no-buffering", no_buffering,
                "Write samples within milliseconds, and not four times a second"),
    OPTION_FLAG(0, "timestamp-filename", output.stamped, "Call the file FILE.TIMESTAMP"),
    OPTION_FLAG(0, "dry-run", dry_run, "Open the events, and then do nothing"),
    {0},
};

static bool names_call_graph(const char *word)
{
    return word && (streq(word, "fp") || streq(word, "lbr") || streq(word, "dwarf") ||
                    starts_with(word, "dwarf,"));
}

// Whether the first operand came right after a bare -g, or one at the end of a bundle.
static bool follows_g(const struct invocation *call)
{
    char **word = call->whole_line;
    while (word[1] != call->words[0])
        word++;
    return (*word)[0] == '-' && (*word)[1] != '-' && ends_with(*word, "g");
}

static struct error *check_waiting(const struct record_request *request)
{
    const struct wait_request *waiting = &request->waiting;
    const char *flag = waiting->wall ? "--wall" : "--off-cpu";
    if (waiting->off_cpu && waiting->wall)
        return error_new("--wall includes what --off-cpu records: give one of them");
    if (waiting->no_wakers && !waiting->off_cpu && !waiting->wall)
        return error_new("--skip-wakers needs --wall or --off-cpu");
    if ((waiting->off_cpu || waiting->wall) && (request->target.cpus || request->target.cgroups))
        return error_remedy(
            error_new("%s excludes -C and -G: a thread that ran elsewhere would seem to wait",
                      flag),
            "Record a command, -p or -a.");
    return NULL;
}

static struct error *check_request(struct record_request *request, bool as_perf)
{
    const struct switch_request *switching = &request->switching;
    bool switches = switching->on_signal || switching->size || switching->interval;
    request->sampling.switches |= request->for_latency;
    if (request->for_latency && (request->waiting.wall || request->waiting.off_cpu))
        return error_remedy(error_new("--latency does not go with --wall or --off-cpu"),
                            "Record with --wall alone, and report with --critical-path.");
    if (request->sampling.frequency && request->sampling.period)
        return error_new("-F and -c exclude each other");
    if (request->sampling.all_user && request->sampling.all_kernel)
        return error_new("--all-user and --all-kernel exclude each other");
    struct sampling_request *sampling = &request->sampling;
    if (sampling->only_kernel_frames &&
        (sampling->only_user_frames || request->waiting.off_cpu || request->waiting.wall))
        return error_new("--kernel-callchains excludes --user-callchains, --off-cpu and --wall");
    if (sampling->only_kernel_frames && sampling->call_graph > CALL_GRAPH_NO)
        sampling->call_graph = CALL_GRAPH_FP; // there is nothing to unwind
    if (request->output.files_max && !switches)
        return error_new("--switch-max-files needs --switch-output");
    TRY(check_waiting(request));
    request->output.stamped |= switches;

    // Tracepoints come by the million, where the quickest level is worth its larger file.
    int usual = USUAL_LEVEL, *level = &request->output.compression;
    vec_each (event, &request->events)
        usual = attr_samples_each(&event->attr) ? 1 : usual;
    if (*level == COMPRESSION_NONE || (*level == 0 && as_perf))
        *level = 0;
    else if (*level == COMPRESSION_ANY || *level == 0)
        *level = usual;
    return NULL;
}

struct error *record_parse_preset(struct invocation *call, void *settings,
                                  struct record_request *request, record_preset *preset)
{
    TRY(invocation_parse(call, settings));
    struct error *error = NULL;
    if (names_call_graph(*call->words) && follows_g(call) &&
        !(error = option_call_graph(&request->sampling, *call->words))) {
        call->words++;
        TRY(invocation_parse(call, settings));
    }
    TRY(!error && preset ? preset(request, settings) : NULL);
    error = error ?: check_request(request, call->as_perf);
    return error ? usage_error(call, error) : NULL;
}

struct error *record_parse(struct invocation *call, void *settings, struct record_request *request)
{
    return record_parse_preset(call, settings, request, NULL);
}

void say_quality(struct invocation *call, const struct quality *quality)
{
    autobuffer struct buffer line = {0}, remedies = {0};
    put_quality_briefly(&line, quality);
    put_remedies(&remedies, quality, REMEDY_INDENT);
    if (!call->as_perf)
        console_say(call->console, "[ stethos %s: %s ]%s", call->command->name,
                    buffer_string(&line), buffer_string(&remedies));
    else if (quality_is_doubtful(quality))
        note_warning(call->notes, "%s%s", buffer_string(&line), buffer_string(&remedies));
}

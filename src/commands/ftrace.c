// perf's `ftrace latency`. Its calls are timed as `latency` times them, with probes.
#include "base/clock.h"
#include "commands/cli/target_options.h"
#include "commands/latency/measure.h"
#include "views/output.h"

#include <unistd.h>

enum {
    BUCKET_COUNT = 22, // below 1, twenty powers of two, and beyond
    BAR_WIDTH = 46,
};

struct ftrace_settings {
    struct record_request request;
    const char *function;
    bool nanoseconds, hides_empty;
};

#define SETTINGS struct ftrace_settings
#define USE_LATENCY "'stethos latency --raw' prints every time."
static const struct option options[] = {
    OPTION('T', "trace-funcs", function, "FUNCTION", "The kernel's function to time"),
    OPTION_FLAG('n', "use-nsec", nanoseconds, "Count from 1 ns instead of 1 us"),
    OPTION_FLAG(0, "hide-empty", hides_empty, "Leave out the empty rows"),
    OPTION_ALWAYS('b', "use-bpf", NULL),
    OPTION_VERBOSITY,
    OPTION_GROUP(target_options, request.target, "What to watch, if not the command"),
    OPTION_REFUSED('e', "events", "Use 'stethos latency --from EVENT --to EVENT'."),
    OPTION_REFUSED(0, "bucket-range", USE_LATENCY),
    OPTION_REFUSED(0, "min-latency", USE_LATENCY),
    OPTION_REFUSED(0, "max-latency", USE_LATENCY),
    {0},
};

// Times are in `unit`s, of so many nanoseconds.
struct call_times {
    u64 unit, count, total, least, most;
    u64 buckets[BUCKET_COUNT];
};

static void add_time(void *context, u64 nanoseconds)
{
    struct call_times *times = context;
    u64 time = nanoseconds / times->unit;
    times->buckets[time ? MIN(64 - __builtin_clzll(time), BUCKET_COUNT - 1) : 0]++;
    times->least = times->count++ ? MIN(times->least, time) : time;
    times->most = MAX(times->most, time);
    times->total += nanoseconds;
}

// As in perf, 1024 of a unit are shown as one of the next.
static void put_bucket(struct buffer *text, const struct call_times *times, int bucket)
{
    static const char *const names[] = {"ns", "us", "ms", " s"};
    int step = bucket ? (bucket - 1) / 10 : 0, low = bucket ? 1 << (bucket - 1) % 10 : 0;
    const char *name = names[(times->unit > 1) + step];
    if (bucket == BUCKET_COUNT - 1)
        put_format(text, "  %4d - %-4s %s", low, "...", name);
    else
        put_format(text, "  %4d - %4d %s", low, MAX(2 * low, 1), name);
    u64 count = times->buckets[bucket];
    ptrdiff_t bar = (ptrdiff_t)(count * BAR_WIDTH / times->count);
    put_format(text, " | %10" PRIu64 " | ", count);
    put_repeated(text, '#', bar);
    put_repeated(text, ' ', BAR_WIDTH - bar);
    put_text(text, " |\n");
}

static void put_times(struct buffer *text, const struct call_times *times, bool hides_empty)
{
    put_format(text, "# %14s | %10s | %-*s |\n", "  DURATION    ", "COUNT", BAR_WIDTH, "GRAPH");
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        if (times->buckets[bucket] || !hides_empty)
            put_bucket(text, times, bucket);
    u64 total = times->total / times->unit;
    put_format(text,
               "\n# statistics  (in %s)\n  total time: %20" PRIu64 "\n    avg time: %20" PRIu64
               "\n    max time: %20" PRIu64 "\n    min time: %20" PRIu64
               "\n       count: %20" PRIu64 "\n",
               times->unit > 1 ? "usec" : "nsec", total, total / times->count, times->most,
               times->least, times->count);
}

static struct error *run(struct invocation *call)
{
    struct ftrace_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    if (!settings.function)
        return usage_error(call, error_new("name a function with -T"));
    struct call_times times = {settings.nanoseconds ? 1 : MICROSECOND};
    TRY(time_kernel_function(call, settings.function, &settings.request, add_time, &times));
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    if (times.count)
        put_times(&out.text, &times, settings.hides_empty);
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

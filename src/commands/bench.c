#include "views/text/bench.h"
#include "base/clock.h"
#include "base/parse.h"
#include "commands/cli/input_options.h"
#include "views/output.h"

#include <ctype.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define NOISY 5.0 // per cent of spread

struct bench_settings {
    struct bench_request request;
    bool simple, json, locks_memory;
};

static struct error *parse_count(u64 *count, const char *text, u64 most)
{
    return parse_u64(text, count) && *count && *count <= most
               ? NULL
               : error_new("'%s' is not a number from 1 to %" PRIu64, text, most);
}

#define COUNT_PARSER(name, most)                             \
    static struct error *name(void *field, const char *text) \
    {                                                        \
        return parse_count(field, text, most);               \
    }
COUNT_PARSER(option_few, 1000)
COUNT_PARSER(option_many, 100000)
COUNT_PARSER(option_loops, UINT64_C(1000000000000))

static struct error *option_runtime(void *field, const char *text)
{
    u64 *time = field;
    return parse_seconds(text, time) && *time >= SECOND / 100 && *time <= 86400 * SECOND
               ? NULL
               : error_new("'%s' is not a number of seconds from 0.01 to 86400", text);
}

// "1MB" and "1mb" are "1M".
static struct error *option_bytes(void *field, const char *text)
{
    autofree char *size = xstrdup(text);
    for (char *at = size; *at; at++)
        *at = at > size && !at[1] && toupper(*at) == 'B' && strchr("KMG", at[-1])
                  ? '\0'
                  : (char)toupper(*at);
    return parse_size(size, field) && *(u64 *)field
               ? NULL
               : error_new("'%s' is not a size such as 64KB or 1GB", text);
}

static struct error *option_format(void *field, const char *text)
{
    return pick_either(field, text, "default", "simple");
}

static struct error *option_function(void *field, const char *text)
{
    return streq(text, "default") || streq(text, "all")
               ? NULL
               : error_new("the only function is 'default', the C library's");
}

#define SETTINGS struct bench_settings

// After a benchmark's name, -f and -r may mean something else.
static const struct option common_options[] = {
    OPTION_PARSED(0, "format", simple, "STYLE", "default, or simple for the bare number",
                  option_format),
    OPTION_PARSED(0, "repeat", request.repeats, "N", "Take the median of N runs (9)", option_few),
    OPTION_PARSED('C', "cpu", request.cpus, "LIST", "Run on these CPUs, such as 0,2-3",
                  option_cpus),
    OPTION_FLAG(0, "json", json, "Write one JSON object"),
    {0},
};

#define COMMON                                     \
    {                                              \
        OPTION_KIND_GROUP, .group = common_options \
    }

static const struct option options[] = {
    COMMON,
    OPTION_PARSED('f', NULL, simple, "STYLE", "Before the names, the same as --format",
                  option_format),
    OPTION_PARSED('r', NULL, request.repeats, "N", "Before the names, the same as --repeat",
                  option_few),
    {0},
};

static const struct option memory_options[] = {
    OPTION_PARSED('s', "size", request.size, "SIZE", "One size, such as 1MB, instead of a sweep",
                  option_bytes),
    OPTION_PARSED('l', "nr_loops", request.loops, "N",
                  "Calls in a run (enough for a few milliseconds)", option_loops),
    OPTION_PARSED('f', "function", request, "NAME", NULL, option_function),
    OPTION_REFUSED('k', "chunk", "Each call takes the whole size."),
    OPTION_REFUSED('p', "page", "The memory has the pages that the kernel gives any program."),
    OPTION_REFUSED('c', "cycles", "Count them with 'stethos stat stethos bench'."),
    COMMON,
    {0},
};

static const struct option pipe_options[] = {
    OPTION_PARSED('l', "loop", request.loops, "N", "Round trips in a run (20000)", option_loops),
    OPTION_FLAG('T', "threaded", request.threaded, "Use threads instead of processes"),
    OPTION_REFUSED('n', "nonblocking", "Each task sleeps until the other has written."),
    OPTION_REFUSED('s', "write-size", "To time larger messages, use 'bench sched messaging -p'."),
    OPTION_REFUSED('G', "cgroups", "Start stethos in the cgroup."),
    COMMON,
    {0},
};

static const struct option messaging_options[] = {
    OPTION_PARSED('g', "group", request.groups, "N", "Groups of 40 tasks (10)", option_few),
    OPTION_PARSED('l', "nr_loops", request.loops, "N",
                  "Messages from each sender to each receiver (100)", option_loops),
    OPTION_FLAG('p', "pipe", request.pipes, "Use pipes instead of sockets"),
    OPTION_FLAG('t', "thread", request.threaded, "Use threads instead of processes"),
    COMMON,
    {0},
};

static const struct option syscall_options[] = {
    OPTION_PARSED('l', "loop", request.loops, "N", "Calls in a run (500000)", option_loops),
    COMMON,
    {0},
};

static const struct option futex_options[] = {
    OPTION_PARSED('t', "threads", request.threads, "N", "Threads (one for each CPU)", option_many),
    OPTION_FLAG('S', "shared", request.shared, "Use shared futexes instead of private ones"),
    OPTION_FLAG('m', "mlockall", locks_memory, "Lock all memory first"),
    OPTION_ALWAYS('s', "silent", NULL),
    OPTION_REFUSED('b', "buckets", "The kernel chooses the size of its table."),
    COMMON,
    {0},
};

static const struct option hash_options[] = {
    OPTION_PARSED('f', "futexes", request.futexes, "N", "Futexes for each thread (1024)",
                  option_many),
    OPTION_PARSED('r', "runtime", request.runtime, "SECONDS",
                  "The length of all the runs together (1)", option_runtime),
    {OPTION_KIND_GROUP, .group = futex_options},
    {0},
};

static const struct option wake_options[] = {
    OPTION_PARSED('w', "nwakes", request.wakes, "N", "Threads woken by each call (1)", option_many),
    {OPTION_KIND_GROUP, .group = futex_options},
    {0},
};

static const struct entry {
    const char *collection, *name;
    benchmark *run;
    enum headline headline;
    const struct option *options;
    const char *summary, *example;
    u64 perf_loops; // which a bare total time has to be of
} entries[] = {
    // clang-format off
    {"sched", "messaging", bench_messaging, HEADLINE_TOTAL, messaging_options,
     "Hundreds of tasks that send each other messages", "-g 2 -t"},
    {"sched", "pipe", bench_pipe, HEADLINE_OPERATION, pipe_options,
     "A round trip between two tasks through pipes", "-C 0,1", 1000000},
    {"syscall", "basic", bench_syscall, HEADLINE_OPERATION, syscall_options,
     "The cheapest system call", "--json", 10000000},
    {"mem", "memcpy", bench_memcpy, HEADLINE_BANDWIDTH, memory_options,
     "Copying, in each cache and in memory", "-s 1MB"},
    {"mem", "memset", bench_memset, HEADLINE_BANDWIDTH, memory_options,
     "Filling, in each cache and in memory", "-s 1MB"},
    {"futex", "hash", bench_futex_hash, HEADLINE_RATE, hash_options,
     "Looking up futexes on every CPU at once", "-r 5"},
    {"futex", "wake", bench_futex_wake, HEADLINE_WAKING, wake_options,
     "Waking the threads that wait on a futex", "-t 100"},
    // clang-format on
};

#define each_entry(entry) \
    for (const struct entry *entry = entries; entry < entries + ARRAY_SIZE(entries); entry++)

// A name that is NULL or "all" fits any.
static bool is_among(const struct entry *entry, const char *collection, const char *name)
{
    return (!collection || streq(collection, "all") || streq(collection, entry->collection)) &&
           (!name || streq(name, "all") || streq(name, entry->name));
}

static void put_list(struct buffer *text, const char *collection)
{
    each_entry (entry)
        if (is_among(entry, collection, NULL))
            put_format(text, "  %-8s%-11s%s\n", entry->collection, entry->name, entry->summary);
    put_format(text, "  %-8s%-11sAll of these", collection ?: "all", collection ? "all" : "");
}

static struct error *check_names(const struct invocation *call, const char *collection,
                                 const char *name)
{
    each_entry (entry)
        if (is_among(entry, collection, name))
            return NULL;
    autobuffer struct buffer list = {0};
    put_list(&list, NULL);
    struct error *error =
        error_new("there is no benchmark '%s%s%s'", collection, name ? " " : "", name ?: "");
    return usage_error(call, error_remedy(error, "These are the ones:\n%s", buffer_string(&list)));
}

// The words after the names have the options of that one benchmark, or only the common ones.
static struct error *parse_rest(struct invocation *call, struct bench_settings *settings,
                                const char *collection, const char *name)
{
    struct command command = *call->command;
    autofree char *full_name = NULL, *example = NULL;
    each_entry (entry) {
        if (!name || !streq(collection, entry->collection) || !streq(name, entry->name))
            continue;
        full_name = xasprintf("bench %s %s", collection, name);
        example = xasprintf("stethos %s %s", full_name, entry->example);
        command = (struct command){full_name,
                                   .summary = entry->summary,
                                   .usage = "[OPTION]...",
                                   .description = command.description,
                                   .examples = example,
                                   .options = entry->options};
    }
    command.operands = OPERANDS_NONE;
    struct invocation rest = *call;
    rest.command = &command;
    return invocation_parse(&rest, settings);
}

static struct error *run_entry(const struct entry *entry, const struct bench_settings *settings,
                               const struct invocation *call, struct output *out, struct json *json)
{
    autofree char *name = xasprintf("%s/%s", entry->collection, entry->name);
    if (!settings->json && !settings->simple) {
        put_format(&out->text, "# Running '%s' benchmark:\n", name);
        output_flush(out);
    }
    struct bench_request request = settings->request;
    if (!request.loops && (settings->simple || call->as_perf))
        request.loops = entry->perf_loops;
    if (call->as_perf) { // scripts use its benchmarks as workloads of a known length
        request.size = request.size ?: MIB;
        request.repeats = request.repeats ?: 1;
    }
    scoped(bench_results_free) bench_results results = {0};
    TRY(entry->run(&request, &results));
    if (settings->json) {
        write_bench(json, name, &results);
    } else {
        (settings->simple ? put_bench_simply : put_bench)(&out->text, entry->headline, &results);
        put_text(&out->text, settings->simple ? "" : "\n");
        output_flush(out);
    }
    size_t noisy = 0;
    vec_each (result, &results)
        noisy += result->spread > NOISY;
    if (noisy > results.count / 4)
        note_warning(call->notes,
                     "the runs of %s differ by more than %g%%.\nIf the machine is busy, choose "
                     "idle CPUs with -C; or use a larger --repeat.",
                     name, NOISY);
    return NULL;
}

static struct error *run_entries(const struct invocation *call,
                                 const struct bench_settings *settings, const char *collection,
                                 const char *name)
{
    scoped(output_abandon) struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    struct json json = {.out = &out.text};
    if (settings->json) {
        json_open(&json, NULL, '{');
        json_open(&json, "results", '[');
    }
    each_entry (entry)
        if (!out.failure && is_among(entry, collection, name))
            TRY(run_entry(entry, settings, call, &out, &json));
    if (settings->json) {
        json_close(&json, ']');
        json_close(&json, '}');
    }
    return output_close(&out);
}

static struct error *show_list(const char *collection)
{
    struct output out;
    output_open_fd(&out, STDOUT_FILENO);
    put_text(&out.text, "Run one with 'stethos bench COLLECTION NAME':\n\n");
    put_list(&out.text, collection);
    put_char(&out.text, '\n');
    return output_close(&out);
}

static void settings_deinit(struct bench_settings *settings)
{
    vec_free(&settings->request.cpus);
}

static const char *take_name(struct invocation *call)
{
    return *call->words && **call->words != '-' ? *call->words++ : NULL;
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct bench_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    const char *collection = take_name(call);
    bool is_all = collection && streq(collection, "all");
    const char *name = is_all ? NULL : take_name(call);
    TRY(check_names(call, collection, name));
    TRY(parse_rest(call, &settings, collection, name));
    if (settings.json && (settings.simple || !(name || is_all)))
        return usage_error(call, error_new("--json needs a benchmark, and no --format"));
    if (!name && !is_all)
        return show_list(collection);
    TRY(bench_settle_cpus(&settings.request));
    if (settings.locks_memory && mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        return error_remedy(error_errno(errno, "cannot lock memory"), "Raise 'ulimit -l'.");
    return run_entries(call, &settings, collection, name);
}

static const struct command bench = {
    .name = "bench",
    .group = GROUP_MEASURE,
    .summary = "Measure this machine's memory, scheduler, system calls and futexes",
    .usage = "[OPTION]... [COLLECTION [NAME [ITS OPTION]...]]",
    .description =
        "A benchmark is pinned, warmed up and repeated. It gives the median of its runs and their\n"
        "spread, which is the median distance of the runs from that result.",
    .examples = "stethos bench                        # list them\n"
                "stethos bench mem memcpy             # in each cache and in memory\n"
                "stethos bench sched pipe --help      # its own options\n"
                "stethos bench -r 21 -C 2 --json all",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
COMMAND(bench);

#include "views/text/heap.h"
#include "base/parse.h"
#include "commands/cli/record_options.h"
#include "commands/cli/target_options.h"
#include "record/heap/recorder.h"

enum {
    COMPRESSION = 1 // samples come by the million with --exact
};

struct heap_settings {
    struct heap_request request;
    u64 interval;
    bool is_exact, is_plain;
};

static struct error *option_interval(void *field, const char *text)
{
    u64 *bytes = field;
    return parse_size(text, bytes) && *bytes && *bytes <= GIB
               ? NULL
               : error_new("'%s' is not a size from 1 to 1G, such as 512K", text);
}

#define SETTINGS struct heap_settings
static const struct option options[] = {
    OPTION('o', "output", request.record.output.path, "FILE",
           "Write FILE instead of perf.data; - is standard output"),
    OPTION_PARSED(0, "interval", interval, "SIZE",
                  "Take a sample every SIZE bytes on average (from 4K up, as the cost allows)",
                  option_interval),
    OPTION_FLAG(0, "exact", is_exact, "Take every allocation"),
    OPTION('p', "pid", request.record.target.pids, "PID,...",
           "Running processes, through probes; this needs root"),
    OPTION(0, "tree", request.record.target.trees, "PID,...", TREE_HELP),
    OPTION_FLAG(0, "probes", request.uses_probes,
                "Use probes for a command too, such as a static one"),
    OPTION_FLAG(0, "no-compress", is_plain, "Do not compress, for readers that cannot unpack zstd"),
    OPTION_FLAG('N', "no-buildid-cache", request.record.output.no_cache,
                "Keep no copies of the binaries in ~/.cache/stethos"),
    OPTION_ALWAYS('g', NULL, NULL),
    OPTION_VERBOSITY,
    OPTION_REFUSED('a', "all-cpus", "Name the processes with -p or --tree."),
    OPTION_REFUSED('t', "tid", "Threads share a heap: name their process with -p."),
    {0},
};

static struct error *check_settings(struct invocation *call, struct heap_settings *settings)
{
    struct heap_request *request = &settings->request;
    struct spool_options *output = &request->record.output;
    bool attaches = target_names_tasks(&request->record.target);
    if (settings->is_exact && settings->interval)
        return error_new("--exact and --interval exclude each other");
    if (!attaches && !*call->words)
        return error_new("name a command to run, or a process with -p");
    request->interval = settings->is_exact ? 0 : settings->interval ?: HEAP_PACED;
    request->uses_probes |= attaches;
    request->record.owns_stdout = streq(output->path, "-");
    output->compression = settings->is_plain ? 0 : COMPRESSION;
    return NULL;
}

static void summarise(struct invocation *call, const struct heap_recorder *recorder)
{
    const struct spool *spool = &recorder->writer.spool;
    const char *name = *vec_last(&spool->finished);
    if (recorder->quality.samples) {
        autobuffer struct buffer summary = {0};
        put_heap_summary(&summary, &recorder->books, recorder->resident_max);
        console_say(call->console, "%s\n", buffer_string(&summary));
    }
    console_say(call->console, "[ stethos heap: wrote %.3f MB to %s ]",
                (double)spool->finished_size / MIB, streq(name, "-") ? "standard output" : name);
    say_quality(call, &recorder->quality);
}

static struct error *record(struct invocation *call, struct heap_request *request)
{
    scoped(heap_recorder_deinit) struct heap_recorder recorder = {0};
    TRY(heap_recorder_run(&recorder, request, call->words, call->whole_line, call->notes));
    summarise(call, &recorder);
    call->status = recorder.session.status;
    return NULL;
}

static struct error *run(struct invocation *call)
{
    struct heap_settings settings = {.request.record.output.path = "perf.data"};
    TRY(invocation_parse(call, &settings));
    struct error *error = check_settings(call, &settings);
    if (error)
        return usage_error(call, error);
    error = record(call, &settings.request);
    event_list_free(&settings.request.record.events);
    return error;
}

static const struct command heap = {
    .name = "heap",
    .group = GROUP_MEASURE,
    .summary = "Record who allocates memory, who holds it and who leaks it",
    .usage = "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PID | --tree PID  [-- sleep SECONDS]",
    .description =
        "Samples malloc(), operator new and anonymous mappings, with whole stacks, until the\n"
        "command ends or Ctrl-C. The recording has the events heap-live, heap-peak and\n"
        "heap-allocated, in bytes, and heap-count. The exit status is the command's.\n"
        "A running process pays microseconds for each call, and what it allocated before is\n"
        "unknown.",
    .examples = "stethos heap ./app && stethos flame        # what it still held at its end\n"
                "stethos flame -e heap-allocated            # all that it allocated\n"
                "stethos report --time +10s,+20s            # allocated then, and never freed\n"
                "stethos heap -p 1234 -- sleep 30           # a running process, as root",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
COMMAND(heap);

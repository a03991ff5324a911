#include "commands/cli/event_options.h"
#include "commands/cli/presets.h"
#include "stream/recording.h"

#include <unistd.h>

#define SETTINGS struct record_settings
#define NO_CLANG "BPF programs are not events here."
const struct option record_settled_options[] = {
    // What these ask of perf is so here.
    OPTION_MOOT(VALUE, 0, "off-cpu-thresh"), // every wait is a sample with its time
    OPTION_ALWAYS('f', "force", NULL),       // as in "sched -f record"
    OPTION_ALWAYS(0, "buildid-all", NULL),
    OPTION_ALWAYS(0, "buildid-mmap", NULL),
    OPTION_ALWAYS(0, "no-bpf-event", NULL),
    OPTION_ALWAYS(0, "timestamp-boundary", NULL),
    OPTION_ALWAYS(0, "running-time", NULL),
    OPTION_MOOT(ATTACHED, 0, "aio"),
    OPTION_MOOT(ATTACHED, 0, "threads"),
    OPTION_MOOT(VALUE, 0, "affinity"),
    OPTION_MOOT(VALUE, 0, "mmap-flush"),
    OPTION_REFUSED('s', "stat", "Count with 'stethos stat --per-thread'."),
    OPTION_REFUSED('n', "no-samples", "Count with 'stethos stat'."),
    OPTION_REFUSED('S', "snapshot",
                   "Instruction traces are not recorded. For samples, use --overwrite."),
    OPTION_REFUSED(0, "aux-sample", "Instruction traces are not recorded."),
    OPTION_REFUSED(0, "kcore", "The file holds the kernel's names without it."),
    OPTION_ALWAYS(0, "tail-synthesize", NULL),
    OPTION_REFUSED(0, "switch-output-event",
                   "Use --switch-output=signal, or 'snapshot' through --control."),
    OPTION_REFUSED(0, "group", "Put the events in braces: -e '{cycles,instructions}'"),
    OPTION_REFUSED(0, "transaction", "The flags of transactions are not recorded."),
    OPTION_REFUSED(0, "clang-path", NO_CLANG),
    OPTION_REFUSED(0, "clang-opt", NO_CLANG),
    OPTION_REFUSED(0, "setup-filter", NO_CLANG),
    OPTION_MOOT(VALUE, 0, "synth"),
    OPTION_MOOT(VALUE, 0, "num-thread-synthesize"),
    OPTION_MOOT(VALUE, 0, "vmlinux"),
    OPTION_REFUSED(0, "debuginfod", "Set DEBUGINFOD_URLS for 'stethos report'."),
    {0},
};

const struct option record_options[] = {
    OPTION_GROUP(event_options, request.events, NULL),
    OPTION_GROUP(rate_options, request, NULL),
    OPTION_REALTIME(request.realtime),
    OPTION_FLAG('i', "per-thread", request.no_inherit, NULL),
    OPTION_VERBOSITY,
    OPTION_GROUP(sample_field_options, request, "What else to keep with each sample"),
    OPTION_GROUP(record_output_options, request, "The file"),
    OPTION_FLAG('N', "no-buildid-cache", request.output.no_cache,
                "Keep no copies of the binaries in ~/.cache/stethos"),
    OPTION_FLAG('B', "no-buildid", request.output.no_cache, NULL),
    OPTION_GROUP(record_settled_options, request, NULL),
    {0},
};

static void say_written(const struct recorder *recorder, void *context)
{
    struct invocation *call = context;
    const char *name = *vec_last(&recorder->spool.finished);
    double size = (double)recorder->spool.finished_size / MIB;
    const struct recent *recent = &recorder->spool.recent;
    autobuffer struct buffer kept = {0};
    if (recent->dropped) {
        put_text(&kept, ": the newest ");
        put_grouped(&kept, recent->released);
        put_text(&kept, " of ");
        put_grouped(&kept, recent->released + recent->dropped);
        put_text(&kept, " samples");
    }
    if (call->as_perf)
        console_say(
            call->console, "[ perf record: Captured and wrote %.3f MB %s (%" PRIu64 " samples) ]",
            size, name,
            recorder->spool.options.recent_bytes ? recent->released
                                                 : recorder->session.stream.quality.samples);
    else
        console_say(call->console, "[ stethos %s: wrote %.3f MB to %s%s ]", call->command->name,
                    size, streq(name, "-") ? "standard output" : name, buffer_string(&kept));
}

// The recorder's own figures are of all that it saw, so those of what it kept are read back. A
// pipe's are left to its reader.
static struct error *say_quality_of_kept(struct invocation *call, const char *path)
{
    struct stat status;
    if (streq(path, "-") || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    scoped(recording_close) struct recording recording = {0};
    TRY(recording_open(&recording, path, &(struct stream_options){.shown_frames = FRAMES_LANGUAGE},
                       NULL));
    TRY(recording_walk_all(&recording));
    frames_resolve(&recording.stream.frames);
    say_quality(call, recording_quality(&recording));
    return NULL;
}

static struct error *record_to_file(struct invocation *call, struct record_settings *settings)
{
    struct record_request *request = &settings->request;
    request->owns_stdout = streq(request->output.path, "-");
    scoped(recorder_deinit) struct recorder recorder = {.on_switch = say_written, .context = call};
    TRY(recorder_run(&recorder, request, call->words, call->whole_line, call->notes));
    if (!request->dry_run) {
        say_written(&recorder, call);
        if (recorder.spool.options.recent_bytes)
            TRY(say_quality_of_kept(call, *vec_last(&recorder.spool.finished)));
        else
            say_quality(call, stream_quality(&recorder.session.stream));
    }
    call->status = recorder.session.status;
    return NULL;
}

struct error *record_with_preset(struct invocation *call, struct record_settings *settings,
                                 record_preset *preset)
{
    struct stat output;
    bool pours = call->as_perf && fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode);
    settings->request.output.path = pours ? "-" : "perf.data";
    struct error *error = record_parse_preset(call, settings, &settings->request, preset);
    error = error ?: record_to_file(call, settings);
    event_list_free(&settings->request.events);
    return error;
}

static struct error *run(struct invocation *call)
{
    return record_with_preset(call, &(struct record_settings){0}, NULL);
}

static const struct command record = {
    .name = "record",
    .group = GROUP_MEASURE,
    .summary = "Sample a command, a process or the machine into perf.data",
    .usage = "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PID | -a  [-- sleep SECONDS]",
    .description =
        "Samples CPU cycles, or CPU time where there are no counters, until the command ends or\n"
        "Ctrl-C. The exit status is the command's. A previous file is kept as FILE.old.",
    .examples = "stethos record -g ./app                   # with stacks\n"
                "stethos record -g -p 1234 -- sleep 10     # a running process, for ten seconds\n"
                "stethos record -ag -F 99 -- sleep 30      # the whole machine\n"
                "stethos record --wall ./app               # running and waiting\n"
                "stethos record -g -e page-faults -c 1 ./app\n"
                "stethos record -ae sched:sched_process_exec",
    .options = record_options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
COMMAND(record);

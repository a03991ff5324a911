#include "analysis/oprofile/samples.h"
#include "commands/cli/record_options.h"
#include "commands/cli/target_options.h"
#include "commands/oprofile/common.h"
#include "commands/oprofile/sessions.h"
#include "host/kernel.h"
#include "views/text/quality.h"

#include <errno.h>
#include <unistd.h>

// Between samples. Where cycles cannot be counted, these are nanoseconds.
enum {
    USUAL_COUNT = 250000,
    USUAL_COUNT_WITH_STACKS = 1000000,
};

struct operf_settings {
    struct op_common common;
    struct record_request request;
    const char *session_directory;
    char *vmlinux;
    bool append, call_graph, by_thread;
};

static struct error *option_events(void *field, const char *text)
{
    return op_events_parse(field, text, true);
}

static struct error *option_vmlinux(void *field, const char *path)
{
    char **real = field;
    free(*real);
    if (!(*real = realpath(path, NULL)))
        return error_errno(errno, "cannot read %s", path);
    struct binary *binary = binary_open(*real);
    struct build_id its = binary ? binary->build_id : (struct build_id){0};
    struct build_id running = host_kernel_build_id();
    struct error *error = !binary ? error_new("%s is not a kernel's ELF file", path)
                          : running.size && !build_id_equal(&its, &running)
                              ? error_new("%s is not the kernel that is running", path)
                              : NULL;
    binary_destroy(binary);
    return error;
}

#define SETTINGS struct operf_settings
static const struct option options[] = {
    OPTION('p', "pid", request.target.pids, "PID", "Profile a running process, until Ctrl-C"),
    OPTION(0, "tree", request.target.trees, "PID", TREE_HELP),
    OPTION_FLAG('s', "system-wide", request.target.all_cpus, "Profile the machine, until Ctrl-C"),
    OPTION_PARSED('e', "events", request.events, "EVENTS",
                  "What to sample: NAME:COUNT[:UNITMASK[:KERNEL[:USER]]],…", option_events),
    OPTION_FLAG('g', "callgraph", call_graph, "Record stacks, for opreport --callgraph"),
    OPTION_FLAG('t', "separate-thread", by_thread, "Report each thread in a column"),
    OPTION_FLAG('c', "separate-cpu", request.sampling.cpu, "Report each CPU in a column"),
    OPTION_FLAG('a', "append", append, "Add to the current session instead of starting one"),
    OPTION('d', "session-dir", session_directory, "DIR",
           "Write to DIR instead of " SESSION_DIRECTORY),
    OPTION_PARSED('k', "vmlinux", vmlinux, "FILE", "The kernel's ELF file, for its lines",
                  option_vmlinux),
    OPTION_ALWAYS('l', "lazy-conversion", NULL), // nothing is converted
    OPTION_PARSED('V', "verbose", common.verbosity, "LEVEL", "Say what is being done",
                  option_op_verbose),
    OPTION_GROUP(op_common_options, common, NULL),
    {0},
};

static void settings_deinit(struct operf_settings *settings)
{
    event_list_free(&settings->request.events);
    free(settings->vmlinux);
}

static struct error *complete_request(struct record_request *request, void *context)
{
    const struct operf_settings *settings = context;
    request->sampling.call_graph = settings->call_graph ? CALL_GRAPH_DWARF : CALL_GRAPH_UNSET;
    if (!request->events.count)
        request->sampling.period = settings->call_graph ? USUAL_COUNT_WITH_STACKS : USUAL_COUNT;
    return NULL;
}

// The words that the reports look for, then the command.
static void spell_out(const struct operf_settings *settings, char *const *command, string_vec *line)
{
    string_vec_split(line, "stethos operf", " ");
    if (settings->by_thread)
        vec_push(line, xstrdup(OP_SEPARATE_THREAD));
    if (settings->request.sampling.cpu)
        vec_push(line, xstrdup(OP_SEPARATE_CPU));
    if (settings->vmlinux)
        vec_push(line, xasprintf(OP_VMLINUX "%s", settings->vmlinux));
    vec_push(line, xstrdup("--"));
    for (; *command; command++)
        vec_push(line, xstrdup(*command));
    vec_push(line, NULL);
}

struct operf_run {
    struct invocation *call;
    struct new_session session;
};

static void run_deinit(struct operf_run *run)
{
    new_session_deinit(&run->session);
}

static struct error *begin(const struct recorder *recorder, void *context)
{
    struct operf_run *run = context;
    TRY(new_session_begin(&run->session));
    if (!*run->call->words)
        console_say(run->call->console, "operf: Press Ctl-c or 'kill -SIGINT %d' to stop profiling",
                    getpid());
    console_say(run->call->console, "operf: Profiler started");
    return NULL;
}

static void say_done(struct invocation *call, const struct quality *quality)
{
    if (quality->throttles) {
        console_say(call->console,
                    "* * * * WARNING: Profiling rate was throttled back by the kernel * * * *");
        console_say(call->console, "There are fewer samples than were asked for, though their "
                                   "shares are probably right.");
        console_say(call->console, "To avoid this, give --events a higher count.");
    }
    console_say(call->console, "%s", "");
    console_say(call->console, "Profiling done.");
    autobuffer struct buffer line = {0}, remedies = {0};
    put_quality_briefly(&line, quality);
    put_remedies_for_oprofile(&remedies, quality);
    console_say(call->console, "[ stethos operf: %s ]%s", buffer_string(&line),
                buffer_string(&remedies));
}

static struct error *profile(struct invocation *call)
{
    scoped(settings_deinit) struct operf_settings settings = {0};
    struct record_request *request = &settings.request;
    TRY(record_parse_preset(call, &settings, request, complete_request));
    bool done;
    TRY(op_common_apply(call, &settings.common, &done));
    if (done)
        return NULL;
    const struct target_request *target = &request->target;
    if (target_names_tasks(target) ? target->all_cpus : !target->all_cpus && !*call->words)
        return usage_error(call,
                           error_new("name one of a command, --pid, --tree and --system-wide"));

    scoped(run_deinit) struct operf_run run = {call};
    TRY(new_session_init(&run.session, settings.session_directory, settings.append));
    request->output.path = run.session.path;
    scoped(string_vec_free) string_vec line = {0};
    spell_out(&settings, call->words, &line);
    scoped(recorder_deinit) struct recorder recorder = {.on_start = begin, .context = &run};
    TRY(recorder_run(&recorder, request, call->words, line.items, call->notes));
    say_done(call, stream_quality(&recorder.session.stream));
    call->status = recorder.session.status;
    return NULL;
}

static const struct command operf = {
    .name = "operf",
    .group = GROUP_MEASURE,
    .summary = "Profile as OProfile does, for opreport and opannotate",
    .usage = "[OPTION]... COMMAND [ARGUMENT]...\n"
             "[OPTION]... --pid PID | --system-wide  [sleep SECONDS]",
    .description =
        "Samples CPU cycles, or CPU time where there are no counters, into\n" SESSION_DIRECTORY
        "/samples/current. The session that was there becomes session:previous.",
    .examples = "stethos operf ./app && stethos opreport -l\n"
                "stethos operf --pid 2807\n"
                "stethos operf --callgraph --events CPU_CLK_UNHALTED:500000 ./app\n"
                "stethos operf --system-wide --separate-cpu sleep 10",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = profile,
};
COMMAND(operf);

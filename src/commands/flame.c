#include "views/svg/flame.h"
#include "commands/cli/folding.h"
#include "commands/cli/record_options.h"
#include "views/text/quality.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

struct settings {
    struct folding_settings folding;
    struct record_request request;
    const char *output;
    struct flame_style style;
    int verbosity;
};

#define SETTINGS struct settings
static const struct option options[] = {
    OPTION_GROUP(merging_options, folding.input, NULL),
    OPTION('o', "output", output, "FILE",
           "Write to FILE instead of flame.svg; - is standard output"),
    OPTION('e', "event", folding.event, "EVENT", "The event to show, or to sample"),
    OPTION(0, "title", style.title, "TEXT", "The heading"),
    OPTION(0, "max-stack", folding.max_stack, "N", "Use only the innermost N frames"),
    OPTION_GROUP(verbosity_options, verbosity, NULL),
    OPTION_GROUP(rate_options, request, "When recording"),
    OPTION_GROUP(filter_options, folding.input, "Filters"),
    OPTION_GROUP(naming_options, folding.input, "Names"),
    {0},
};

static void settings_deinit(struct settings *settings)
{
    filter_deinit(&settings->folding.input.filter);
    event_list_free(&settings->request.events);
}

// Records into a file that has no name, and gives the path by which it can be read.
static struct error *record_privately(struct invocation *call, struct settings *settings, int *fd,
                                      char **path)
{
    struct record_request *request = &settings->request;
    if ((*fd = memfd_create("perf.data", MFD_CLOEXEC)) < 0)
        return error_errno(errno, "cannot make a temporary file");
    request->output.path = settings->folding.input.path = *path =
        xasprintf("/proc/self/fd/%d", *fd);
    request->output.no_cache = true;
    request->sampling.call_graph = request->sampling.call_graph ?: CALL_GRAPH_DWARF;
    const char *event = take(settings->folding.event);
    TRY(event ? event_list_parse(&request->events, event) : NULL);
    scoped(recorder_deinit) struct recorder recorder = {0};
    TRY(recorder_run(&recorder, request, call->words, call->whole_line, call->notes));
    call->status = recorder.status;
    return NULL;
}

static struct error *draw(struct invocation *call, struct settings *settings, struct output *out)
{
    scoped(recording_close) struct recording recording = {0};
    scoped(folded_deinit) struct folded folded = {0};
    TRY(fold_input(&settings->folding, call, &recording, &folded));
    const struct quality *quality = recording_quality(&recording);
    autobuffer struct buffer subtitle = {0};
    put_format(&subtitle, "%s: ", folded.event);
    put_quality_briefly(&subtitle, quality);
    settings->style.subtitle = buffer_string(&subtitle);
    draw_flame_graph(out, &folded, &settings->style);

    bool to_file = !streq(settings->output, "-");
    TRY(output_close(out));
    warn_of_quality(call, &recording, !to_file);
    if (to_file) {
        console_say(call->console, "[ stethos flame: wrote %s ]", settings->output);
        say_quality(call, quality);
    }
    return NULL;
}

// An operand is a recording if it is all there is, and is a file that cannot be run.
static bool names_input(const struct invocation *call)
{
    const char *word = call->words[0];
    return word && !call->after_dashes &&
           (streq(word, "-") || (access(word, F_OK) == 0 && access(word, X_OK) != 0) ||
            ends_with(word, ".data"));
}

static struct error *parse(struct invocation *call, struct settings *settings, bool *records)
{
    struct input_settings *input = &settings->folding.input;
    TRY(record_parse(call, settings, &settings->request));
    while (names_input(call)) {
        TRY(input_settings_add(input, (char *[]){*call->words++, NULL}));
        TRY(invocation_parse(call, settings));
    }
    const struct record_request *request = &settings->request;
    const struct target_request *target = &request->target;
    *records = *call->words || target->pids || target->tids || target->user || target->cpus ||
               target->cgroups || target->all_cpus;
    if (*records && input->path)
        return usage_error(call,
                           error_new("give a recording to read or something to record, not both"));
    if (!*records &&
        (request->sampling.frequency || request->sampling.period || request->sampling.call_graph ||
         request->sampling.ring_size || request->no_inherit || request->control.delay ||
         request->control.channel || request->sampling.all_user || request->sampling.all_kernel))
        return usage_error(call, error_new("the options for recording need a command, -p or -a"));
    return NULL;
}

static bool stdout_is_redirected(void)
{
    struct stat status;
    return fstat(STDOUT_FILENO, &status) == 0 && !S_ISCHR(status.st_mode);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct settings settings = {.style.title = "Flame Graph"};
    bool records;
    TRY(parse(call, &settings, &records));
    call->notes->verbosity = settings.verbosity;
    settings.output = settings.output ?: !records && stdout_is_redirected() ? "-" : "flame.svg";
    settings.request.owns_stdout = streq(settings.output, "-");

    // The output is opened first, so that a long run does not end with nowhere to go.
    scoped(output_abandon) struct output out = {0};
    TRY(output_open_file(&out, settings.output));
    autoclose int fd = -1;
    autofree char *path = NULL;
    TRY(records ? record_privately(call, &settings, &fd, &path) : NULL);
    const struct wait_request *waiting = &settings.request.waiting;
    if (!settings.folding.event && (waiting->wall || waiting->off_cpu))
        settings.folding.event = waiting->wall ? WALL_CLOCK_MEASURE : SLEEPING_EVENT;
    return draw(call, &settings, &out);
}

static const struct command flame = {
    .name = "flame",
    .group = GROUP_SHOW,
    .summary = "Draw a flame graph of a command or a recording",
    .usage = "[OPTION]... -- COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PID | -a  [-- sleep SECONDS]\n"
             "[OPTION]... [-i FILE]",
    .description =
        "Writes an SVG file to open in a browser: click to zoom, / to search. Without a command "
        "it\n"
        "reads FILE, else standard input if that has data, else perf.data; and then writes to\n"
        "standard output if that is redirected.",
    .examples = "stethos flame -- python3 app.py\n"
                "stethos flame --wall -- ./app    # running and waiting\n"
                "stethos flame -p 1234 -o server.svg -- sleep 10\n"
                "stethos record -g ./app && stethos flame > app.svg",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
COMMAND(flame);

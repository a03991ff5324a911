#include "commands/cli/waker_options.h"
#include "commands/input/subject.h"
#include "views/text/explanation.h"

#include <unistd.h>

// Shares need no more than this, and half a recording's usual rate disturbs the program less.
enum {
    USUAL_FREQUENCY = 1999
};

struct explain_settings {
    struct input_settings input;
    struct record_request request;
    const char *output;
    bool json, path, threads;
};

#define SETTINGS struct explain_settings
static const struct option options[] = {
    OPTION_GROUP(input_options, input, NULL),
    OPTION('o', "output", output, "FILE", "Write to FILE instead of standard output"),
    OPTION_FLAG('j', "json", json, "Print JSON; the command's own output goes to standard error"),
    OPTION_FLAG(0, "critical-path", path,
                "Follow the main thread, or that of -t, even if the work is done beside it"),
    OPTION_FLAG(0, "threads", threads, "Instead, add up all the threads that are at work"),
    OPTION_VERBOSITY,
    OPTION_GROUP(subject_options, request, "When recording; -p and -t also choose within a FILE"),
    OPTION_GROUP(locating_options, input, "Names"),
    {0},
};

static void settings_deinit(struct explain_settings *settings)
{
    input_settings_deinit(&settings->input);
    event_list_free(&settings->request.events);
}

// ---- The subject

static void put_shell_word(struct buffer *out, const char *word)
{
    static const char plain[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789%+,-./:=@_";
    bool is_plain = *word && !word[strspn(word, plain)];
    put_text(out, out->size ? " " : "");
    put_text(out, is_plain ? "" : "'");
    for (; *word; word++)
        put_format(out, *word == '\'' ? "'\\%c'" : "%c", *word);
    put_text(out, is_plain ? "" : "'");
}

static void put_target(struct buffer *out, const struct target_request *target,
                       char *const *command)
{
    const char *const choices[][2] = {{"-p", target->pids},
                                      {"--tree", target->trees},
                                      {"--tid", target->tids},
                                      {"-u", target->user}};
    for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
        for (size_t part = 0; choices[i][1] && part < 2; part++)
            put_shell_word(out, choices[i][part]);
    if (target->all_cpus)
        put_shell_word(out, "-a");
    if (*command)
        put_shell_word(out, "--");
    for (; *command; command++)
        put_shell_word(out, *command);
}

static struct error *check_settings(const struct explain_settings *settings, bool records)
{
    const struct target_request *target = &settings->request.target;
    if (settings->path && settings->threads)
        return error_new("--critical-path and --threads exclude each other");
    if (settings->request.waiting.off_cpu)
        return error_new("explain records with --wall, which includes what --off-cpu does");
    if (target->cpus || target->cgroups || settings->input.filter.cpus.count)
        return error_remedy(
            error_new("-C and -G leave out part of a thread's time, which would seem a wait"),
            "Give a command, -p, --tree or -a.");
    if (settings->input.more_count)
        return error_new("explain reads one recording");
    if (!records && !settings->input.path && !stdin_has_data() && access("perf.data", F_OK) != 0)
        return error_remedy(error_new("there is nothing to explain"),
                            "Give it a command to run, a process with -p, or a recording with -i.");
    return NULL;
}

// ---- Explaining

// Where a recording cannot have one, that is an error only if the user asked for it.
static struct error *find_path(const struct explain_settings *settings, struct recording *recording)
{
    struct filter wanted = settings->input.filter;
    wanted.critical_path = true;
    struct error *error =
        prepare_wakers(&wanted, recording, input_settings_path(&settings->input, recording), NULL);
    if (!error || settings->path || recording->stream.path)
        return error;
    error_free(error);
    return NULL;
}

static struct error *nothing_to_explain(struct recording *recording,
                                        const struct episodes *episodes)
{
    if (episodes->list.count)
        return error_remedy(error_new("%s has no time of those threads", recording->stream.name),
                            "'stethos report --tasks' lists its threads.");
    if (!recording->stream.quality.samples)
        return no_samples(recording);
    return error_remedy(error_new("%s has no samples of time or cycles", recording->stream.name),
                        "Make a recording that has with 'stethos record --wall COMMAND'.");
}

static struct error *explain(struct explain_settings *settings, struct invocation *call,
                             struct explained_subject subject, struct output *out)
{
    const struct filter *filter = &settings->input.filter;
    settings->input.frames = FRAMES_ALL; // a runtime's own frames tell its locks
    settings->input.needs.records = true;
    scoped(recording_close) struct recording recording = {0};
    TRY(input_settings_open(&settings->input, call, false, &recording));
    TRY(settings->threads ? NULL : find_path(settings, &recording));
    const struct critical_path *path = recording.stream.path;
    scoped(episodes_deinit) struct episodes episodes = {0};
    TRY(episodes_load(&episodes, &recording.stream));
    warn_of_quality(call, &recording, false);

    scoped(explanation_deinit) struct explanation explanation = {0};
    struct cost_request request = {settings->path || filter->tids.count, &filter->pids,
                                   &filter->tids};
    if (episodes.list.count)
        explanation_build(&explanation, &episodes, &recording.gauges, &request);
    if (!explanation.costs.total)
        return nothing_to_explain(&recording, &episodes);
    subject.chosen_tid = path && filter->pids.count + filter->tids.count ? path->tid : 0;
    subject.quality = recording_quality(&recording);
    (settings->json ? show_explanation_json : show_explanation)(out, &explanation, &subject);
    return output_close(out);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct explain_settings settings = {.output = "-"};
    struct record_request *request = &settings.request;
    scoped(subject_deinit) struct drawn_subject subject = {&settings.input, request};
    TRY(subject_parse(&subject, call, &settings));
    struct error *mistake = check_settings(&settings, subject.records);
    TRY(mistake ? usage_error(call, mistake) : NULL);
    TRY(subject_spare(&subject, settings.output, NULL));

    // The output is opened first, so that a long run does not end with nowhere to go.
    scoped(output_abandon) struct output out = {0};
    TRY(output_open_file(&out, settings.output));
    autobuffer struct buffer target = {0}, file = {0};
    bool has_file = !subject.records || request->output.path;
    if (subject.records) {
        put_target(&target, &request->target, call->words);
        if (!*call->words)
            console_say(call->console, "[ stethos explain: measuring until Ctrl-C ]");
        request->waiting.wall = true;
        request->sampling.usual_frequency = USUAL_FREQUENCY;
        request->owns_stdout = settings.json && streq(settings.output, "-");
        TRY(subject_record(&subject, call, NULL));
    }
    put_shell_word(&file, settings.input.path ?: "perf.data");
    return explain(&settings, call,
                   (struct explained_subject){subject.records ? buffer_string(&target) : NULL,
                                              has_file ? buffer_string(&file) : NULL},
                   &out);
}

static const struct command explain_command = {
    .name = "explain",
    .group = GROUP_START,
    .summary = "Say where a program's time goes, and why it is slow",
    .usage = "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PID | --tree PID  [-- sleep SECONDS]\n"
             "[OPTION]... [-i FILE]",
    .description =
        "Accounts for the elapsed time, and lists the few findings that matter, largest first: "
        "each\n"
        "with its share, its function and line, and the command that shows more. As root, it\n"
        "follows each wait to the thread or process that ended it. A FILE is best recorded with\n"
        "--wall. The exit status is the command's.",
    .examples = "stethos explain -- make -j8\n"
                "stethos explain --tree 1234 -- sleep 10    # a server and its workers\n"
                "stethos explain --keep -- ./app            # and keep perf.data, to look further\n"
                "stethos explain --json -i perf.data | jq '.findings[0]'",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
COMMAND(explain_command);

#include "commands/input/merging.h"
#include "views/export/perf_json.h"

struct data_settings {
    struct input_settings input;
    const char *output;
};

#define SETTINGS struct data_settings
#define NO_CTF "Use --to-json, or 'stethos export --format chrome'."
static const struct option options[] = {
    OPTION(0, "to-json", output, "FILE", "Write JSON to FILE; - is standard output"),
    OPTION_GROUP(input_options, input, NULL),
    OPTION_PARSED(0, "time", input.filter, "SPAN", "Only START,END, as for report", option_time),
    OPTION_VERBOSITY,
    OPTION_REFUSED(0, "to-ctf", NO_CTF),
    OPTION_REFUSED(0, "tod", NO_CTF),
    OPTION_REFUSED(0, "all", NO_CTF),
    {0},
};

static void settings_deinit(struct data_settings *settings)
{
    input_settings_deinit(&settings->input);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct data_settings settings = {
        .input = {.frames = FRAMES_ALL, .needs.records = true}};
    TRY(invocation_parse(call, &settings));
    if (!settings.output)
        return usage_error(call, error_new("name a file with --to-json"));
    scoped(recording_close) struct recording recording = {0};
    settings.input.no_inline = true;
    TRY(input_settings_open(&settings.input, call, false, &recording));
    scoped(output_abandon) struct output out = {0};
    TRY(output_open_file(&out, settings.output));
    u64 samples;
    TRY(export_perf_json(&out, &recording, &settings.input.filter, &samples));
    TRY(output_close(&out));
    warn_of_quality(call, &recording, true);
    console_say(call->console, "[ %s data convert: wrote %s (%" PRIu64 " samples) ]",
                call->as_perf ? "perf" : "stethos", settings.output, samples);
    return NULL;
}

static const struct command convert = {
    .name = "data convert",
    .summary = "Write a recording as perf's JSON",
    .usage = "--to-json FILE [OPTION]...",
    .examples = "stethos data convert --to-json perf.json",
    .options = options,
    .run = run,
};

static const struct command data = {
    .name = "data",
    .group = GROUP_SHOW,
    .summary = "Write a recording as perf's JSON",
    .usage = "convert --to-json FILE [OPTION]...",
    .description = "'stethos script --json' says more of each sample.",
    .examples = "stethos data convert --to-json perf.json",
    .options = options,
    .subcommands = (const struct command *const[]){&convert, NULL},
};
COMMAND(data);

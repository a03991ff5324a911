#include "commands/cli/label_options.h"
#include "commands/cli/record_options.h"
#include "commands/input/databases.h"
#include "commands/input/sending.h"
#include "commands/input/timelines.h"
#include "record/injector.h"
#include "views/export/formats.h"

#include <unistd.h>

#define FORMAT_NAMES "pprof, speedscope, firefox, chrome, sqlite, perf, llvm or bolt"

struct format {
    const char *name, *path;
    void (*write)(struct output *out, const struct timeline *timeline); // or NULL
    bool needs_times, is_copy;
    struct error *(*write_for_compiler)(struct output *out, const struct execution *execution);
};

static const struct format formats[] = {
    {"pprof", "profile.pb.gz", export_pprof},
    {"speedscope", "profile.speedscope.json", export_speedscope},
    {"firefox", "profile.firefox.json", export_firefox, true},
    {"chrome", "profile.trace.json", export_chrome, true},
    {"sqlite", "profile.sqlite"},
    {"perf", "perf.plain.data", .is_copy = true},
    {"llvm", "profile.prof", .write_for_compiler = export_llvm},
    {"bolt", "profile.fdata", .write_for_compiler = export_bolt},
};

struct export_settings {
    struct input_settings input;
    const struct format *format;
    const char *output;
    string_vec urls;
    struct label_settings labels;
    u64 max_stack;
};

static struct error *option_format(void *field, const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        if (streq(text, formats[i].name)) {
            *(const struct format **)field = &formats[i];
            return NULL;
        }
    }
    return error_new("'%s' is not " FORMAT_NAMES, text);
}

#define SETTINGS struct export_settings
static const struct option options[] = {
    OPTION_PARSED(0, "format", format, "FORMAT", FORMAT_NAMES, option_format),
    OPTION_GROUP(merging_options, input, NULL),
    OPTION('o', "output", output, "FILE",
           "Write to FILE, gzipped if its name ends in .gz; - is standard output"),
    OPTION_PARSED(0, "max-stack", max_stack, "N", "Use only the innermost N frames",
                  option_positive),
    OPTION_PARSED(0, "to", urls, "URL",
                  "Instead, send to clickhouse://HOST:PORT/DATABASE, pyroscope+http://... or "
                  "otlp+http://...; may be repeated",
                  option_url),
    OPTION_GROUP(label_options, labels, NULL),
    OPTION_VERBOSITY,
    OPTION_GROUP(filter_options, input, "Filters"),
    OPTION_SHAPING(input.filter),
    OPTION_GROUP(naming_options, input, "Names"),
    {0},
};

static void settings_deinit(struct export_settings *settings)
{
    input_settings_deinit(&settings->input);
    string_vec_free(&settings->urls);
}

static struct error *check_copy(const struct export_settings *settings)
{
    const struct input_settings *input = &settings->input;
    const struct filter *filter = &input->filter;
    if (input->more_count)
        return error_remedy(error_new("a perf.data holds addresses, so it cannot merge by name"),
                            "Export each recording by itself, or use another format.");
    if (!filter_is_empty(filter) || settings->max_stack || input->no_inline || input->no_demangle)
        return error_new("--format perf copies every record: it takes no filter, --max-stack, "
                         "--no-inline or --no-demangle");
    return ends_with(settings->output, ".gz") ? error_new("perf cannot read a gzipped recording")
                                              : NULL;
}

static struct error *copy(struct invocation *call, struct export_settings *settings,
                          struct recording *recording)
{
    struct error *error = check_copy(settings);
    TRY(error ? usage_error(call, error) : NULL);
    scoped(injector_deinit) struct injector injector = {0};
    settings->input.copied_chunks = &injector.chunks;
    TRY(input_settings_open(&settings->input, call, true, recording));
    struct inject_request request = {settings->output, .build_ids = true, .plain = true,
                                     .drops_identities = true};
    return injector_run(&injector, recording, &request);
}

static struct error *convert(struct invocation *call, const struct format *format,
                             struct export_settings *settings, struct recording *recording)
{
    scoped(output_abandon) struct output out = {0};
    TRY(output_open_file(&out, settings->output));
    if (!format->write && isatty(out.fd))
        return error_remedy(error_new("a database cannot go to a terminal"),
                            "Name a file with -o.");
    if (format->write == export_pprof || ends_with(settings->output, ".gz")) {
        if (isatty(out.fd))
            return error_remedy(error_new("compressed data cannot go to a terminal"),
                                "Name a file with -o.");
        output_compress(&out);
    }
    if (!format->write) {
        TRY(export_sqlite(&settings->input, call, settings->max_stack, recording, &out));
        return output_close(&out);
    }
    scoped(timeline_deinit) struct timeline timeline = {0};
    TRY(load_timeline(&settings->input, call, settings->max_stack, recording, &timeline));
    vec_each (origin, &timeline.origins)
        if (format->needs_times && !origin->end)
            return error_remedy(error_new("%s has no times, which this format needs",
                                          origin->recording->reader.input.name),
                                "Use pprof or speedscope, or record with -T.");
    format->write(&out, &timeline);
    return output_close(&out);
}

struct execution_count {
    struct execution *execution;
    const struct filter *filter;
};

static struct error *count_executions(struct recording *recording, void *context)
{
    const struct execution_count *count = context;
    return execution_add(count->execution, &recording->stream, count->filter);
}

static struct error *feed_compiler(struct invocation *call, struct export_settings *settings,
                                   struct recording *recording)
{
    struct input_settings *input = &settings->input;
    if (settings->max_stack || input->no_inline || input->no_demangle || input->frames)
        return usage_error(call, error_new("--format %s takes no --max-stack, --frames, "
                                           "--no-inline or --no-demangle",
                                           settings->format->name));
    scoped(output_abandon) struct output out = {0};
    TRY(output_open_file(&out, settings->output));
    if (ends_with(settings->output, ".gz"))
        output_compress(&out);
    scoped(execution_deinit) struct execution execution = {0};
    input->frames = FRAMES_NATIVE;
    input->needs.records = true;
    TRY(input_settings_open(input, call, true, recording));
    TRY(input_settings_each(input, call, recording, count_executions,
                            &(struct execution_count){&execution, &input->filter}));
    TRY(execution.all_samples ? execution_finish(&execution) : no_samples(recording));
    TRY(settings->format->write_for_compiler(&out, &execution));
    console_say(call->console, "[ stethos export: %s has %.1f%% of the samples of %s%s ]",
                execution.image->name, percent(execution.samples, execution.all_samples),
                execution.event, execution.by_branches ? ", with branch records" : "");
    if (execution.of_other_builds)
        note_warning(call->notes,
                     "%.1f%% are of other builds of %s, and were left out: this is build %s.\n"
                     "To choose, give only the recordings of one build.",
                     percent(execution.of_other_builds, execution.all_samples),
                     execution.image->name, build_id_text(&execution.image->build_id).hex);
    return output_close(&out);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct export_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    TRY(input_settings_add(&settings.input, call->words));
    const struct format *format = settings.format;
    const struct labelling *labelling = &settings.labels.labelling;
    if (settings.urls.count && (format || settings.output))
        return usage_error(call, error_new("--to writes no file, so it takes no --format or -o"));
    if (settings.urls.count)
        return send_inputs(&settings.input, call, labelling, settings.max_stack, &settings.urls);
    if (labelling->given_count || labelling->cmdlines)
        return usage_error(call, error_new("--label and --cmdlines need --to"));
    if (!format)
        return usage_error(call, error_new("choose a --format: " FORMAT_NAMES));
    settings.input.needs.steps = format->write && !format->needs_times;
    settings.output = settings.output ?: format->path;

    scoped(recording_close) struct recording recording = {0};
    TRY(format->is_copy              ? copy(call, &settings, &recording)
        : format->write_for_compiler ? feed_compiler(call, &settings, &recording)
                                     : convert(call, format, &settings, &recording));
    bool to_file = !streq(settings.output, "-");
    warn_of_quality(call, &recording, !to_file);
    if (to_file) {
        console_say(call->console, "[ stethos export: wrote %s ]", settings.output);
        say_quality(call, recording_quality(&recording));
    }
    return NULL;
}

static const struct command export = {
    .name = "export",
    .group = GROUP_SHOW,
    .summary = "Convert recordings for pprof, other viewers and compilers",
    .usage = "--format FORMAT [OPTION]... [FILE]...\n"
             "--to URL [OPTION]... [FILE]...",
    .description =
        "  pprof       profile.pb.gz            go tool pprof, Pyroscope, Parca\n"
        "  speedscope  profile.speedscope.json  speedscope\n"
        "  firefox     profile.firefox.json     the Firefox Profiler, samply load\n"
        "  chrome      profile.trace.json       Perfetto, chrome://tracing\n"
        "  sqlite      profile.sqlite           sqlite3, pandas: the tables of 'stethos sql'\n"
        "  perf        perf.plain.data          whatever reads an uncompressed perf.data\n"
        "  llvm        profile.prof             clang -fprofile-sample-use, rustc\n"
        "  bolt        profile.fdata            llvm-bolt -data\n"
        "perf also repairs the file of a recorder that was killed. The last two describe one\n"
        "binary: the busiest program, or the one that --dsos names.",
    .examples = "stethos export --format pprof && go tool pprof -top profile.pb.gz\n"
                "stethos export --format firefox -o fleet.json.gz web1.data web2.data\n"
                "stethos export --format perf -i killed.data -o repaired.data\n"
                "stethos export --to clickhouse://db:8123/ci --label commit=$GIT_COMMIT",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(export);

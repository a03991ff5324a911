#include "views/text/script.h"
#include "commands/input/merging.h"
#include "record/counts/file.h"
#include "views/counts.h"
#include "views/text/about.h"
#include "views/text/dump.h"

#include <unistd.h>

struct script_settings {
    struct input_settings input;
    struct script_style style;
    bool header, header_only, topology, json, splits;
};

static struct error *option_fields(void *field, const char *text)
{
    return field_choice_parse(field, text);
}

#define SETTINGS struct script_settings
#define NO_SCRIPTS "Ask with 'stethos sql', or pipe 'stethos script --json' into a program."
#define NO_GUESTS "Record inside the guest."
#define NO_TRACES "Instruction traces are not decoded."
static const struct option options[] = {
    OPTION_GROUP(merging_options, input, NULL),
    OPTION_PARSED('F', "fields", style.fields, "FIELDS",
                  "A list, or changes as +FIELD,-FIELD; after hw:, sw:, trace:, raw: or break: for "
                  "those events only. comm pid tid cpu misc tod time period event trace addr "
                  "data_src weight ins_lat retire_lat cgroup ip sym symoff dso dsoff srcline iregs "
                  "uregs brstack brstacksym brstackoff phys_addr data_page_size code_page_size",
                  option_fields),
    OPTION_FLAG('G', "hide-call-graph", style.hide_stacks, "One line for each sample"),
    OPTION(0, "max-stack", style.max_stack, "N", "Show only the innermost N frames"),
    OPTION_FLAG(0, "ns", style.nanoseconds, "Show times to the nanosecond"),
    OPTION_FLAG(0, "reltime", style.relative_time, "Show times from the first line"),
    OPTION_FLAG(0, "deltatime", style.delta_time, "Show times from the line before"),
    OPTION_FLAG(0, "full-source-path", style.full_paths,
                "Show source files with their directories"),
    OPTION_FLAG(0, "header", header, "Start with where and how the recording was made"),
    OPTION_FLAG(0, "header-only", header_only, "Show only that"),
    OPTION_FLAG('I', "show-info", topology, "With either, add which CPUs share a core or socket"),
    OPTION_FLAG(0, "json", json,
                "Write an object for each sample, one to a line; -F +srcline adds lines"),
    OPTION_FLAG(0, "show-task-events", style.show_tasks, "Also show forks, execs and exits"),
    OPTION_FLAG(0, "show-mmap-events", style.show_mappings, "Also show mappings"),
    OPTION_FLAG(0, "show-switch-events", style.show_switches, "Also show context switches"),
    OPTION_FLAG(0, "show-lost-events", style.show_lost, "Also show where records were lost"),
    OPTION_FLAG(0, "show-namespace-events", style.show_namespaces,
                "Also show changes of namespaces"),
    OPTION_FLAG(0, "show-cgroup-events", style.show_cgroups, "Also show cgroups as they are met"),
    OPTION_FLAG(0, "show-bpf-events", style.show_bpf, "Also show BPF programs coming and going"),
    OPTION_FLAG(0, "show-text-poke-events", style.show_pokes, "Also show changes to kernel code"),
    OPTION_FLAG('D', "dump-raw-trace", style.dumps, "Also show each record's bytes and fields"),
    OPTION_FLAG(0, "per-event-dump", splits, "Write each event's samples to FILE.EVENT.dump"),
    OPTION_ALWAYS(0, "merge-callchains", NULL),
    OPTION_FLAG(0, "show-round-events", style.show_rounds, NULL),
    OPTION_VERBOSITY,
    OPTION_GROUP(filter_options, input,
                 "Filters (-c, -S and -C are short for --comms, --symbols and --cpu)"),
    OPTION_PARSED('c', NULL, input.filter.comms, "NAMES", NULL, option_names),
    OPTION_PARSED('S', NULL, input.filter.symbols, "NAMES", NULL, option_names),
    OPTION_PARSED('C', NULL, input.filter.cpus, "CPUS", NULL, option_cpus),
    OPTION_GROUP(switch_options, input, NULL),
    OPTION_SHAPING(input.filter),
    OPTION_GROUP(naming_options, input, "Names"),
    OPTION_REFUSED('s', "script", NO_SCRIPTS),
    OPTION_REFUSED('g', "gen-script", NO_SCRIPTS),
    OPTION_REFUSED('l', "list", NO_SCRIPTS),
    OPTION_REFUSED(0, "dlfilter", NO_SCRIPTS),
    OPTION_REFUSED(0, "list-dlfilters", NO_SCRIPTS),
    OPTION_REFUSED(0, "dlarg", NO_SCRIPTS),
    OPTION_REFUSED('a', "all-cpus", NO_SCRIPTS),
    OPTION_REFUSED(0, "xed", NO_TRACES),
    OPTION_REFUSED(0, "graph-function", NO_TRACES),
    OPTION_REFUSED(0, "max-blocks", NO_TRACES),
    OPTION_REFUSED(0, "insn-trace", NO_TRACES),
    OPTION_REFUSED(0, "call-trace", NO_TRACES),
    OPTION_REFUSED(0, "call-ret-trace", NO_TRACES),
    OPTION_REFUSED(0, "guestmount", NO_GUESTS),
    OPTION_REFUSED(0, "guestvmlinux", NO_GUESTS),
    OPTION_REFUSED(0, "guestkallsyms", NO_GUESTS),
    OPTION_REFUSED(0, "guestmodules", NO_GUESTS),
    OPTION_REFUSED(0, "guest-code", NO_GUESTS),
    OPTION_REFUSED(0, "dump-unsorted-raw-trace", "Records are always put in order."),
    OPTION_REFUSED('d', "debug-mode", "Records are always put in order."),
    OPTION_REFUSED('L', "Latency", "Use -F to choose the fields."),
    OPTION_REFUSED(0, "addr-range", "Use --symbols."),
    OPTION_REFUSED(0, "show-kernel-path", "Use -v to see which files are read."),
    OPTION_REFUSED(0, "stop-bt", "Use --max-stack."),
    {0},
};

static void settings_deinit(struct script_settings *settings)
{
    input_settings_deinit(&settings->input);
}

static struct error *check_settings(const struct script_settings *settings)
{
    const struct script_style *style = &settings->style;
    if (style->relative_time && style->delta_time)
        return error_new("--reltime and --deltatime exclude each other");
    if (settings->splits && (style->dumps || settings->input.more_count))
        return error_new("--per-event-dump takes one recording, and no -D");
    bool shapes_text = settings->header || settings->header_only || style->relative_time ||
                       style->delta_time || script_shows_records(style) ||
                       field_choice_names(&style->fields, ~FIELD_SRCLINE);
    return settings->json && shapes_text
               ? error_new("--json shows samples only, with all their fields")
               : NULL;
}

// Where --per-event-dump puts one event.
struct event_file {
    struct output out;
    struct script script;
    char *path;
    u64 samples;
};

struct script_sink {
    struct sink sink;
    struct script *script;
    const struct script_settings *settings;
    VEC(struct event_file *) files, by_event;
};

// Opens the event's file when it is first asked for. Events of one name share it.
static struct error *file_of_event(struct script_sink *printer, const struct recorded_event *event,
                                   struct event_file **found)
{
    vec_extend(&printer->by_event, event->index + 1, 0);
    if ((*found = printer->by_event.items[event->index]))
        return NULL;
    autofree char *name = xstrdup(event->name);
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '_';
    const char *input = printer->settings->input.path;
    autofree char *path =
        xasprintf("%s.%s.dump", input && !streq(input, "-") ? input : "perf.data", name);
    vec_each (file, &printer->files)
        if (streq((*file)->path, path)) {
            *found = printer->by_event.items[event->index] = *file;
            return NULL;
        }
    struct event_file *file = *vec_push(&printer->files, xcalloc(1, sizeof *file));
    *found = printer->by_event.items[event->index] = file;
    file->script = (struct script){&file->out, printer->script->stream, printer->script->style};
    file->path = take(path);
    return output_open_as(&file->out, file->path, FILE_PRIVATE);
}

// An event without samples gets an empty file. After an error none appears.
static struct error *close_event_files(struct script_sink *printer, struct invocation *call,
                                       struct error *error)
{
    vec_each (event, &printer->script->stream->header->events)
        if (printer->settings->splits && !error && !event_is_dummy(*event))
            error = file_of_event(printer, *event, &(struct event_file *){0});
    vec_each (each, &printer->files) {
        struct event_file *file = *each;
        script_drain(&file->script, true);
        if (error)
            output_abandon(&file->out);
        else if (!(error = output_close(&file->out)))
            console_say(call->console, "[ %s script: Wrote %s (%" PRIu64 " samples) ]",
                        call->as_perf ? "perf" : "stethos", file->path, file->samples);
        script_deinit(&file->script);
        free(file->path);
        free(file);
    }
    vec_free(&printer->files);
    vec_free(&printer->by_event);
    return error;
}

static struct error *print_moments(struct sink *sink, const struct moment *moments, size_t count)
{
    struct script_sink *printer = container_of(sink, struct script_sink, sink);
    const struct script_settings *settings = printer->settings;
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        struct script *script = printer->script;
        bool is_sample = moment->kind != MOMENT_OTHER;
        if (!is_sample && moment->thread &&
            !filter_covers(&settings->input.filter, &moment->sample))
            continue;
        if (unlikely(settings->style.dumps))
            put_dumped_record(&script->out->text, recording_of(script->stream), moment);
        if (unlikely(settings->splits) && is_sample) {
            struct event_file *file;
            TRY(file_of_event(printer, moment->sample.event, &file));
            file->samples++;
            script = &file->script;
        }
        if (is_sample)
            (settings->json ? script_print_json : script_print_sample)(script, moment);
        else
            script_print_record(script, moment);
        script_drain(script, false);
    }
    if (printer->script->out->failure)
        sink->wish = SINK_LEAVES;
    return NULL;
}

static struct error *flush(struct sink *sink, const struct tick *tick)
{
    struct script *script = container_of(sink, struct script_sink, sink)->script;
    script_drain(script, true);
    output_flush(script->out);
    return NULL;
}

static struct error *print_records(struct script *script, const struct script_settings *settings,
                                   struct invocation *call)
{
    const struct filter *filter = &settings->input.filter;
    if (!settings->json && !settings->splits && !filter_has_gates(filter) &&
        script_suits_bulk(script))
        return script_print_in_bulk(script, filter);
    stream_expect_naming(script->stream);
    struct script_sink printer = {
        {.records = print_moments, .tick = flush, .takes = TAKES_OTHER_RECORDS | TAKES_ROUNDS},
        script,
        settings};
    if (!settings->splits)
        return script_run_in_shards(script, filter, settings->json, &printer.sink);
    return close_event_files(&printer, call, stream_run(script->stream, filter, &printer.sink));
}

struct script_job {
    struct output *out;
    const struct script_settings *settings;
    struct invocation *call;
};

// The records of `stat record` have one layout, and no filter applies to them.
static bool prints_counts(const struct script_settings *settings, const struct recording *recording)
{
    return recording->reader.header.features[FEATURE_STAT].present && !settings->json &&
           !settings->splits && !field_choice_names(&settings->style.fields, ~0) &&
           !script_shows_records(&settings->style) && !recording->stream.filter;
}

struct count_printer {
    struct count_reader reader;
    struct output *out;
};

static struct error *print_round(void *context, const struct count_round *round)
{
    struct count_printer *printer = context;
    put_readings(&printer->out->text, &printer->reader.events, round);
    output_drain(printer->out);
    return NULL;
}

static struct error *print_counts(struct output *out, struct recording *recording)
{
    struct count_printer printer = {.out = out};
    count_reader_init(&printer.reader, &recording->reader);
    put_readings_heading(&out->text);
    struct error *error = count_reader_play(&printer.reader, print_round, &printer);
    count_reader_deinit(&printer.reader);
    return error;
}

// Each file's samples follow those of the one before.
static struct error *print_recording(struct recording *recording, void *context)
{
    const struct script_job *job = context;
    const struct script_settings *settings = job->settings;
    struct invocation *call = job->call;
    struct output *out = job->out;
    if (out->failure)
        return NULL;
    TRY(field_choice_check(&settings->style.fields, recording->stream.header, call->as_perf,
                           call->notes));
    struct frame_detail *detail = &recording->stream.frames.detail;
    detail->lines = field_choice_names(&settings->style.fields, FIELD_SRCLINE);
    bool shows_stacks = header_sample_types(recording->stream.header) & PERF_SAMPLE_CALLCHAIN &&
                        !settings->style.hide_stacks;
    const struct filter *filter = &settings->input.filter;
    detail->inlines &= shows_stacks || filter->symbols.count || filter->shape.rules.count;
    if (isatty(STDOUT_FILENO))
        recording->progress = recording->stream.frames.notes = NULL;
    scoped(script_deinit) struct script printer = {out, &recording->stream, &settings->style};
    if (settings->header || settings->header_only)
        print_header(out, &recording->reader, settings->topology);
    struct error *error = settings->header_only ? NULL
                          : prints_counts(settings, recording)
                              ? print_counts(out, recording)
                              : print_records(&printer, settings, call);
    script_drain(&printer, true);
    return error;
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct script_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    struct error *error = check_settings(&settings);
    if (error)
        return usage_error(call, error);
    scoped(recording_close) struct recording recording = {0};
    settings.input.usual_frames = call->as_perf ? FRAMES_AS_PERF : FRAMES_ALL;
    TRY(input_settings_open(&settings.input, call, false, &recording));

    struct output out;
    output_open_paged(&out);
    error = input_settings_each(&settings.input, call, &recording, print_recording,
                                &(struct script_job){&out, &settings, call});
    bool read_whole = !out.failure; // the shares of a part would mislead
    TRY(error_first(error, output_close(&out)));
    bool has_counts = prints_counts(&settings, &recording);
    if (has_counts && !recording.merged)
        return NULL;
    if (!has_counts && !settings.header_only && !recording.stream.quality.samples &&
        recording.reader.header.features[FEATURE_STAT].present)
        note_warning(call->notes, "counts are not printed.\n'stethos stat report' shows them.");
    if (!read_whole)
        return NULL;
    warn_of_quality(call, &recording, true);
    bool has_shown = script_shows_records(&settings.style);
    for (const struct recording *each = &recording; each; each = each->merged)
        has_shown |= each->stream.quality.samples > each->stream.filtered_out;
    return has_shown || !recording.stream.filter ? NULL : check_filtered(call, &recording);
}

static const struct command script_command = {
    .name = "script",
    .group = GROUP_SHOW,
    .summary = "Print every sample of a recording, in time order",
    .usage = "[OPTION]...",
    .examples = "stethos script | less\n"
                "stethos script -F comm,time,ip,sym --hide-call-graph\n"
                "stethos script -F +srcline --max-stack 5\n"
                "stethos script --json | jq .symbol",
    .options = options,
    .run = run,
};
COMMAND(script_command);

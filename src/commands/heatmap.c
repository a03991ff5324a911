#include "analysis/latency_trace.h"
#include "analysis/trace_headings.h"
#include "base/clock.h"
#include "commands/cli/picture_options.h"
#include "commands/input/folding.h"
#include "commands/input/joining.h"
#include "views/svg/heat_map.h"

struct heatmap_settings {
    struct folding_settings folding;
    struct latency_trace trace;
    struct heat_request request;
    struct heat_style style;
    const char *output;
};

static struct error *option_time_unit(void *field, const char *text)
{
    const struct time_unit *unit = time_unit_called(slice_of(text));
    if (!unit)
        return error_new("'%s' is not s, ms, us or ns", text);
    *(const char **)field = unit->name;
    return NULL;
}

#define SETTINGS struct heatmap_settings
static const struct option latency_options[] = {
    OPTION(0, "columns", trace.columns, "TIME,LATENCY",
           "Those columns, by heading or number from 1"),
    OPTION_PARSED(0, "unitstime", trace.time_unit, "UNIT", "The unit of the times: s, ms, us or ns",
                  option_time_unit),
    OPTION(0, "unitslabel", trace.latency_unit, "TEXT", "The unit of the latencies, for labels"),
    OPTION(0, "unitslatency", trace.latency_unit, "TEXT", NULL),
    OPTION(0, "minlat", request.least, "NUMBER", "Leave out lower latencies"),
    OPTION_PARSED(0, "maxlat", request.most, "NUMBER", "Leave out higher ones", option_above_zero),
    OPTION_PARSED(0, "steplat", request.row_step, "NUMBER", "The latencies that a row spans",
                  option_above_zero),
    OPTION_FLAG(0, "log", request.logarithmic, "Use a logarithmic scale"),
    OPTION_FLAG(0, "linear", request.linear, "Use a linear one, however widely they are spread"),
    {0},
};

static const struct option options[] = {
    OPTION_GROUP(joining_options, folding.input, NULL),
    OPTION('o', "output", output, "FILE",
           "Write to FILE instead of heatmap.svg; - is standard output"),
    OPTION(0, "title", style.title, "TEXT", "The heading"),
    OPTION_PARSED(0, "stepsec", request.column_seconds, "SECONDS", "The time that a column spans",
                  option_above_zero),
    OPTION_PARSED(0, "maxcol", request.columns_max, "N", "Draw only the first N columns",
                  option_pixels),
    OPTION_PARSED(0, "rows", request.rows, "N", "The number of rows (about 50)", option_pixels),
    OPTION_PARSED(0, "boxsize", style.box_size, "PIXELS", "The width and height of a cell",
                  option_pixels),
    OPTION_FLAG(0, "grid", style.grid, "Draw grid lines"),
    OPTION(0, "fonttype", style.font, "FONT", "The font (sans-serif)"),
    OPTION_PARSED(0, "fontsize", style.font_size, "PIXELS", "Its size (12)", option_font_size),
    OPTION('e', "event", folding.event, "EVENT", "Of a recording's events, show this one"),
    OPTION_FRAMES(folding.input.frames),
    OPTION_VERBOSITY,
    {OPTION_KIND_GROUP, .help = "For latencies", .group = latency_options},
    OPTION_GROUP(filter_options, folding.input, "For samples"),
    {0},
};

static void settings_deinit(struct heatmap_settings *settings)
{
    folding_settings_deinit(&settings->folding);
    latency_trace_deinit(&settings->trace);
}

static struct error *read_latencies(struct heatmap_settings *settings, struct invocation *call,
                                    struct line_reader *text)
{
    const char *option = option_beyond_text(&settings->folding, &(struct folded_labels){0});
    if (option)
        return usage_error(call, error_new("%s does not apply to a trace of latencies", option));
    TRY(latency_trace_read(&settings->trace, text, call->notes));
    settings->style.unit = settings->trace.latency_unit;
    settings->style.source = buffer_string(&settings->trace.reading);
    return NULL;
}

static struct error *read_samples(struct heatmap_settings *settings, struct invocation *call,
                                  struct stack_source *source, struct buffer *subtitle)
{
    struct heat_request *request = &settings->request;
    const char *name = source->recording.reader.input.name;
    if (settings->trace.time_unit || settings->trace.columns || settings->trace.latency_unit ||
        request->least || request->most || request->row_step || request->logarithmic ||
        request->linear)
        return usage_error(
            call,
            error_new("%s has samples, to which the options for latencies do not apply", name));
    // The times of stand-ins are spread evenly, so they would fill in the program's pauses.
    source->recording.stream.options.hides_unsampled = true;
    scoped(folded_deinit) struct folded folded = {.keeps_order = true};
    TRY(stack_source_fold(source, &settings->folding, call, &folded));
    if (source->kind == SOURCE_RECORDING)
        warn_of_quality(call, &source->recording, true);
    vec_each (sample, &folded.samples) {
        if (sample->time == NO_TIME)
            return error_remedy(error_new("the samples in %s have no times", name),
                                "Record with -T, and print with 'script -F +time'.");
        double since = (double)(i64)(sample->time - folded.samples.items[0].time);
        vec_push(&settings->trace.points, (struct heat_point){since / SECOND});
    }
    put_grouped(subtitle, folded.samples.count);
    put_format(subtitle, " samples%s%s", folded.event ? " of " : "", folded.event ?: "");
    settings->style.subtitle = buffer_string(subtitle);
    request->of_offsets = true;
    return NULL;
}

static struct error *parse(struct invocation *call, struct heatmap_settings *settings)
{
    TRY(invocation_parse(call, settings));
    const struct heat_request *request = &settings->request;
    TRY(input_settings_add(&settings->folding.input, call->words));
    if (request->most && request->least >= request->most)
        return usage_error(call, error_new("--minlat must be less than --maxlat"));
    if (request->logarithmic && request->linear)
        return usage_error(call, error_new("give --log or --linear, not both"));
    if (request->logarithmic && request->row_step)
        return usage_error(call, error_new("with --log, give --rows instead of --steplat"));
    return NULL;
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct heatmap_settings settings = {
        .folding = {.input.needs.records = true, .threads_only = true}, .trace.began = clock_now()};
    TRY(parse(call, &settings));

    scoped(stack_source_close) struct stack_source source = {0};
    TRY(stack_source_open(&source, &settings.folding.input, call));
    if (source.kind != SOURCE_RECORDING && settings.folding.input.more_count)
        return usage_error(call, error_new("name only one file, or rotated recordings"));
    TRY(input_settings_join(&settings.folding.input, call, &source.recording));
    autobuffer struct buffer subtitle = {0};
    TRY(source.kind == SOURCE_OTHER_TEXT ? read_latencies(&settings, call, &source.text)
                                         : read_samples(&settings, call, &source, &subtitle));
    scoped(heat_map_deinit) struct heat_map map = {0};
    TRY(heat_map_init(&map, &settings.trace.points, &settings.request));

    const char *path = settings.output ?: picture_path("heatmap.svg");
    struct output out;
    TRY(output_open_file(&out, path));
    draw_heat_map(&out, &map, &settings.style);
    TRY(output_close(&out));
    if (map.shown < map.too_low + map.too_high || (settings.request.most && map.open_top))
        note_warning(call->notes,
                     "%s latencies are outside --minlat and --maxlat: they run from %g to %g",
                     map.open_top ? "all" : "most", map.lowest, map.highest);
    if (!streq(path, "-"))
        console_say(call->console, "[ stethos heatmap: wrote %s ]", path);
    if (!streq(path, "-") && settings.style.source)
        console_say(call->console, "[ stethos heatmap: %s ]", settings.style.source);
    return NULL;
}

static const struct command heatmap = {
    .name = "heatmap",
    .group = GROUP_SHOW,
    .summary = "Draw latencies, or a recording's samples, over time",
    .usage = "[OPTION]... [FILE]...",
    .description =
        "Given lines of TIME LATENCY, shows how the latencies were spread at each time. Given a\n"
        "recording or the text of 'perf script', shows when in each second its samples fell.\n"
        "Without a file, reads standard input if it has data, and else perf.data. Writes an SVG\n"
        "file, or to standard output if that is redirected.",
    .examples = "stethos heatmap --unitstime us --unitslabel us out.lat_us > out.svg\n"
                "stethos heatmap --log --grid requests.csv\n"
                "stethos record -a -- sleep 60 && stethos heatmap",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(heatmap);

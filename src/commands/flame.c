#include "views/svg/flame.h"
#include "commands/cli/picture_options.h"
#include "commands/input/folding.h"
#include "commands/input/subject.h"
#include "profile/builds.h"

#define COLOUR_BOOK "palette.map"

struct flame_settings {
    struct folding_settings folding;
    struct record_request request;
    const char *output;
    struct flame_style style;
    bool chart, keeps_colours;
};

#define SETTINGS struct flame_settings
static const struct option drawing_options[] = {
    OPTION_FLAG(0, "reverse", folding.reversed, "Merge stacks from their leaves"),
    OPTION_FLAG(0, "flamechart", chart, "Keep the samples in order, from left to right"),
    OPTION_GROUP(flame_style_options, style, NULL),
    OPTION_FLAG(0, "cp", keeps_colours,
                "Take colours from " COLOUR_BOOK ", and add new ones to it"),
    {0},
};

static const struct option options[] = {
    OPTION_GROUP(merging_options, folding.input, NULL),
    OPTION('o', "output", output, "FILE",
           "Write to FILE instead of flame.svg; - is standard output"),
    OPTION('e', "event", folding.event, "EVENT", "The event to show, or to sample"),
    OPTION_GROUP(folding_options, folding, NULL),
    OPTION_VERBOSITY,
    {OPTION_KIND_GROUP, .help = "The picture", .group = drawing_options},
    OPTION_GROUP(comparison_options, folding, "Comparing"),
    OPTION_GROUP(subject_options, request, "When recording"),
    OPTION_GROUP(sample_filter_options, folding.input,
                 "Filters (with a FILE, -p, -t and -C are filters too)"),
    OPTION_WAKERS(folding.input.filter),
    OPTION_SHAPING(folding.input.filter),
    OPTION_GROUP(naming_options, folding.input, "Names"),
    {0},
};

static void settings_deinit(struct flame_settings *settings)
{
    folding_settings_deinit(&settings->folding);
    event_list_free(&settings->request.events);
}

static struct error *check_drawable(const struct folded *folded)
{
    if (folded->keeps_order && folded->has_base)
        return error_remedy(error_new("a comparison has no order in time"),
                            "Leave out --flamechart.");
    if (folded->whole.period == 0)
        return error_remedy(error_new("every stack has a count of 0"), "There is nothing to draw.");
    return NULL;
}

static struct error *draw(struct invocation *call, struct flame_settings *settings,
                          struct output *out)
{
    bool to_file = !streq(settings->output, "-");
    scoped(fold_quality_deinit) struct fold_quality quality = {.said_later = to_file};
    scoped(folded_deinit) struct folded folded = {.keeps_order = settings->chart};
    TRY(fold_inputs(&settings->folding, call, &quality, &folded));
    TRY(check_drawable(&folded));
    if (folded.has_base && !call->as_filter)
        TRY(folded_match_builds(&folded, settings->folding.reversed));

    struct flame_style style = settings->style;
    style.normalised = settings->folding.normalise;
    if (style.negated && !folded.has_base && !call->as_filter)
        note_warning(call->notes, "--negate changes nothing, since this is no comparison");
    if (style.total &&
        style.total * (double)folded_unit(&folded) < 0.999 * (double)folded.whole.period)
        note_warning(call->notes,
                     "--total is less than the sum of the counts, which is used instead");
    autofree char *subtitle =
        xasprintf("%s%s%s", folded.event ?: "", quality.brief.size ? ": " : "",
                  buffer_string(&quality.brief));
    style.subtitle = style.subtitle ?: *subtitle ? subtitle : NULL;
    scoped(colour_book_deinit) struct colour_book book = {0};
    style.book = settings->keeps_colours ? &book : NULL;
    TRY(style.book ? colour_book_read(&book, COLOUR_BOOK, call->notes) : NULL);
    draw_flame_graph(out, &folded, &style);
    TRY(style.book ? colour_book_write(&book, COLOUR_BOOK) : NULL);

    TRY(output_close(out));
    if (to_file)
        console_say(call->console, "[ stethos flame: wrote %s ]", settings->output);
    if (to_file && quality.brief.size)
        console_say(call->console, "[ stethos flame: %s ]%s", buffer_string(&quality.brief),
                    buffer_string(&quality.remedies));
    return NULL;
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct flame_settings settings = {0};
    scoped(subject_deinit) struct drawn_subject subject = {&settings.folding.input,
                                                           &settings.request};
    TRY(subject_parse(&subject, call, &settings));
    settings.output = settings.output ?: subject.records ? "flame.svg" : picture_path("flame.svg");
    settings.request.owns_stdout = streq(settings.output, "-");

    TRY(subject_spare(&subject, settings.output, settings.folding.base));

    // The output is opened first, so that a long run does not end with nowhere to go.
    scoped(output_abandon) struct output out = {0};
    TRY(output_open_file(&out, settings.output));
    TRY(subject.records ? subject_record(&subject, call, take(settings.folding.event)) : NULL);
    const struct wait_request *waiting = &settings.request.waiting;
    if (!settings.folding.event && (waiting->wall || waiting->off_cpu))
        settings.folding.event = waiting->wall ? WALL_CLOCK_MEASURE : SLEEPING_EVENT;
    return draw(call, &settings, &out);
}

static const struct command flame = {
    .name = "flame",
    .group = GROUP_SHOW,
    .summary = "Draw a flame graph of a command, a recording or folded stacks",
    .usage = "[OPTION]... -- COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PID | -a  [-- sleep SECONDS]\n"
             "[OPTION]... [FILE]...",
    .description =
        "Writes an SVG file to open in a browser: click to zoom, / to search. A FILE is a "
        "recording,\n"
        "the text of 'perf script' or folded stacks. With nothing to record or read, it takes\n"
        "standard input if that has data, else perf.data. When it does not record, it writes to\n"
        "standard output if that is redirected.",
    .examples = "stethos flame -- python3 app.py\n"
                "stethos flame --wall -- ./app    # running and waiting\n"
                "stethos flame --critical-path -- make -j8\n"
                "stethos flame -p 1234 -o server.svg -- sleep 10\n"
                "stethos flame --colors java --title API app.folded > app.svg\n"
                "stethos flame --diff before.data after.data > change.svg",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
COMMAND(flame);

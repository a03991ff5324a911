#include "commands/cli/annotation_options.h"
#include "commands/cli/display_options.h"
#include "commands/cli/screen_options.h"
#include "commands/input/joining.h"
#include "symbols/code.h"
#include "views/text/annotation.h"
#include "views/text/quality.h"
#include "views/tui/browser.h"

struct annotate_settings {
    struct input_settings input;
    struct source_search search;
    struct annotation_style style;
    const char *symbol;
    double percent_limit;
    bool intel_syntax, skip_missing, json, groups;
    enum choice colour, screen;
};

#define SETTINGS struct annotate_settings
#define NO_TYPES "Samples are not traced to data types."
static const struct option options[] = {
    OPTION_GROUP(joining_options, input, NULL),
    OPTION('s', "symbol", symbol, "SYMBOL", "Annotate this function instead of all"),
    OPTION_FLAG(0, "source", style.source,
                "Mix in the source (the default; --no-source leaves it out)"),
    OPTION_FLAG(0, "source-only", style.source_only, "Show the source without instructions"),
    OPTION_FLAG('l', "print-line", style.summary, "Start each function with its hottest lines"),
    OPTION_FLAG('n', "show-nr-samples", style.show_samples, "Show sample counts, not percentages"),
    OPTION_FLAG(0, "show-total-period", style.show_period, "Show event counts, not percentages"),
    OPTION_PARSED(0, "percent-type", style.basis, "KIND",
                  "local-period (the default), local-hits, global-period or global-hits",
                  option_basis),
    OPTION_FLAG(0, "group", groups, "One listing for all the events, with a column for each"),
    OPTION(0, "percent-limit", percent_limit, "PERCENT", "Leave out lighter functions"),
    OPTION_PARSED('M', "disassembler-style", intel_syntax, "STYLE", "att (the default) or intel",
                  option_syntax),
    OPTION_FLAG(0, "asm-raw", style.raw, "Show each instruction's bytes"),
    OPTION_FLAG('P', "full-paths", style.full_paths, "Show files with their directories"),
    OPTION_FLAG(0, "skip-missing", skip_missing, "Say nothing of functions whose code is missing"),
    OPTION_FLAG(0, "json", json, "Write one JSON object"),
    OPTION_GROUP(screen_options, screen, NULL),
    OPTION_ACTION(0, "stdio2", screen, "The same as --stdio", option_no),
    OPTION_WITH(OPTIONAL, 0, "stdio-color", colour, "WHEN", "always, never or auto", option_colour),
    OPTION_VERBOSITY,
    OPTION_GROUP(source_search_options, search, "Sources that have moved"),
    OPTION_GROUP(filter_options, input, "Filters (-d and -C are short for --dsos and --cpu)"),
    OPTION_PARSED('d', NULL, input.filter.dsos, "NAMES", NULL, option_names),
    OPTION_PARSED('C', NULL, input.filter.cpus, "CPUS", NULL, option_cpus),
    OPTION_GROUP(locating_options, input, "Names"),
    OPTION_FRAMES(input.frames),
    OPTION_FLAG(0, "no-demangle", input.no_demangle, "Show names as the linker has them"),
    OPTION_ALWAYS(0, "demangle-kernel", NULL),
    OPTION_ALWAYS('m', "modules", NULL),
    OPTION_MOOT(VALUE, 0, "objdump"),
    OPTION_MOOT(VALUE, 0, "addr2line"),
    OPTION_ALWAYS(0, "ignore-vmlinux", NULL),
    OPTION_REFUSED(0, "data-type", NO_TYPES),
    OPTION_REFUSED(0, "code-with-type", NO_TYPES),
    OPTION_REFUSED(0, "type-stat", NO_TYPES),
    OPTION_REFUSED(0, "insn-stat", NO_TYPES),
    OPTION_ALWAYS(0, "skip-empty", NULL),
    OPTION_REFUSED(0, "itrace", "Instruction traces are not decoded."),
    OPTION_REFUSED('D', "dump-raw-trace", "Use 'stethos script'."),
    {0},
};

static void settings_deinit(struct annotate_settings *settings)
{
    input_settings_deinit(&settings->input);
    source_search_deinit(&settings->search);
}

static struct error *parse(struct invocation *call, struct annotate_settings *settings)
{
    TRY(invocation_parse(call, settings));
    if (*call->words && (settings->symbol || call->words[1]))
        return usage_error(call, error_new("name one function, or none for all"));
    settings->symbol = settings->symbol ?: *call->words;
    if (settings->search.prefix_strip && !settings->search.prefix)
        return usage_error(call, error_new("--prefix-strip needs --prefix"));
    if (settings->style.source_only && !settings->style.source)
        return usage_error(call, error_new("--source-only does not go with --no-source"));
    if (settings->style.show_samples && settings->style.show_period)
        return usage_error(call, error_new("-n does not go with --show-total-period"));
    if (settings->groups && settings->json)
        return usage_error(call, error_new("--group does not go with --json"));
    return screen_settle(&settings->screen,
                         settings->json            ? "--json"
                         : settings->style.summary ? "-l"
                         : settings->groups        ? "--group"
                         : settings->colour        ? "--stdio-color"
                                                   : NULL,
                         call);
}

// Why an annotation lacks what was asked for, or NULL.
static struct error *shortcoming(struct annotation *annotation,
                                 const struct annotate_settings *settings)
{
    if (annotation->image->language)
        return annotation->lines.count ? NULL
                                       : error_new("%s has no line numbers", annotation->name);
    if (settings->style.source_only)
        return annotation->lines.count
                   ? NULL
                   : error_remedy(error_new("%s has no line numbers", annotation->image->name),
                                  "Compile with -g, or install its debug package.");
    const struct error *reason = annotation->no_code;
    struct error *error = reason ? error_new("cannot disassemble: %s", reason->cause) : NULL;
    return error && reason->remedy ? error_remedy(error, "%s", reason->remedy) : error;
}

struct annotate_output {
    const struct annotate_settings *settings;
    struct annotator *annotator;
    struct output out;
    struct json json;
    size_t shown;
    size_t width; // how many measures stand side by side
};

typedef VEC(struct annotation) annotation_vec;

static void annotations_free(annotation_vec *annotations)
{
    vec_each (annotation, annotations)
        annotation_deinit(annotation);
    vec_free(annotations);
}

// A function without code still has its lines to show, if it has any.
static struct error *show_function(struct annotate_output *listing, const struct hot_function *hot,
                                   const struct measures *measures)
{
    const struct annotate_settings *settings = listing->settings;
    scoped(annotations_free) annotation_vec annotations = {0};
    autobuffer struct buffer names = {0};
    for (size_t i = 0; i < listing->width; i++) {
        annotation_build(vec_push(&annotations, (struct annotation){0}), listing->annotator,
                         hot + i);
        put_format(&names, "%s%s", i ? ", " : "", measures->list.items[hot[i].measure].name);
    }
    const char *event = buffer_string(&names);
    struct error *error = shortcoming(annotations.items, settings);
    bool is_empty = error && !(annotations.items->lines.count && settings->style.source);
    if (is_empty && settings->symbol && !settings->skip_missing)
        return error;
    warn_of(settings->skip_missing ? NULL : listing->annotator->files.notes, error);
    if (settings->json)
        write_annotation(&listing->json, annotations.items, event, &settings->style);
    else if (!is_empty)
        print_annotation(&listing->out, annotations.items, annotations.count, event,
                         &settings->style);
    listing->shown += !is_empty;
    output_drain(&listing->out);
    return NULL;
}

static bool is_heavy_enough(const struct annotate_output *listing, const struct hot_function *hot)
{
    for (size_t i = 0; i < listing->width; i++)
        if (percent(hot[i].weight.period, hot[i].whole.period) >= listing->settings->percent_limit)
            return true;
    return false;
}

static struct error *show_all(const struct annotate_settings *settings, struct annotator *annotator,
                              const struct hotspots *hotspots, size_t width,
                              const struct quality *quality)
{
    struct annotate_output listing = {settings, annotator, .json.out = &listing.out.text,
                                      .width = width};
    output_open_paged(&listing.out);
    if (settings->colour != CHOICE_UNSET)
        listing.out.colour = settings->colour == CHOICE_YES;
    if (settings->json) {
        json_open(&listing.json, NULL, '{');
        write_quality(&listing.json, "quality", quality);
        json_open(&listing.json, "functions", '[');
    }
    struct error *error = NULL;
    for (size_t i = 0; i < hotspots->functions.count && !error && !listing.out.failure; i += width)
        if (is_heavy_enough(&listing, &hotspots->functions.items[i]))
            error = show_function(&listing, &hotspots->functions.items[i], &hotspots->measures);
    if (settings->json) {
        json_close(&listing.json, ']');
        json_close(&listing.json, '}');
    }
    TRY(error_first(error, output_close(&listing.out)));
    source_files_warn_of_missing(&annotator->files, SOURCE_REMEDY);
    return listing.shown || settings->json || settings->skip_missing
               ? NULL
               : error_new("no function could be annotated%s",
                           settings->percent_limit > 0 ? " above the limit" : "");
}

// Without a name, the hottest function lies on top of a list of them all.
static struct error *browse(struct ui *ui, const struct annotate_settings *settings,
                            struct annotator *annotator, const struct hotspots *hotspots,
                            const struct profile *profile)
{
    scoped(columns_deinit) struct columns columns = {0};
    TRY(columns_choose(
        &columns, &(struct column_choice){&(string_vec){0}, &(string_vec){0}, "dso,symbol"}, NULL));
    scoped(histogram_deinit) struct histogram histogram;
    histogram_build(&histogram, profile, &(struct histogram_options){&columns});
    struct browser_source source = {
        .histogram = &histogram,
        .quality = recording_quality(profile->recording),
        .percent_limit = settings->percent_limit,
        .listing = {annotator, settings->style},
    };
    if (!settings->symbol)
        browser_open(ui, &source);
    const struct hot_function *hot = hotspots->functions.items;
    struct error *error = listing_open(ui, &source.listing, profile, hot->function,
                                       hotspots->measures.list.items[hot->measure].first->index);
    if (error && !settings->symbol)
        ui_complain(ui, take(error));
    ui_run(ui);
    ui_close(ui);
    return error;
}

// A report with stacks also lists code that only calls others, and its place is enough to show it.
static struct error *choose(struct hotspots *hotspots, const struct profile *profile,
                            const char *word, struct notes *notes)
{
    struct error *error = hotspots_choose(hotspots, word);
    function_id function =
        error ? function_at_place(profile->frames, &profile->recording->stream.images, word)
              : NO_ID;
    if (function == NO_ID)
        return error;
    error_free(error);
    u32 event = hotspots->measures.list.items[hotspots->functions.items->measure].first->index;
    hotspots_deinit(hotspots);
    if (!hotspots_build_one(hotspots, profile, function, event)->weight.samples)
        note_warning(notes, "%s has no samples of its own", word);
    return NULL;
}

// Labels count in the whole, but have no code to list.
static void drop_labels(struct hotspots *hotspots)
{
    vec_keep(hot, &hotspots->functions,
             !image_is_label(hotspots->frames->functions.items[hot->function].image));
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct annotate_settings settings = {
        .style.source = true, .input = {.needs.records = true, .no_inline = true}};
    TRY(parse(call, &settings));
    scoped(recording_close) struct recording recording = {0};
    TRY(input_settings_open(&settings.input, call, false, &recording));
    TRY(input_settings_join(&settings.input, call, &recording));
    recording.stream.options.hides_inlined = false; // an inlined method has lines of its own
    // The text of one function needs no other names, and it is seldom the kernel's.
    struct frames *frames = &recording.stream.frames;
    frames->defers_kernel = settings.symbol && !settings.json &&
                            !screen_is_wanted(settings.screen) &&
                            !settings.input.filter.symbols.count;
    scoped(profile_deinit) struct profile profile = {0};
    TRY(profile_load(&profile, &recording.stream,
                     &(struct profile_request){.filter = &settings.input.filter}));
    if (profile.tallies.count == 0)
        return no_samples(&recording);
    scoped(hotspots_deinit) struct hotspots hotspots;
    hotspots_build(&hotspots, &profile);
    if (frames->defers_kernel && !hotspots_has_in_program(&hotspots, settings.symbol)) {
        frames_resolve_kernel(frames);
        hotspots_deinit(&hotspots);
        hotspots_build(&hotspots, &profile);
    }
    if (!settings.symbol)
        drop_labels(&hotspots);
    warn_of_quality(call, &recording, true);
    if (hotspots.functions.count == 0)
        return error_remedy(error_new("no sample is in a known function"),
                            "-v shows where binaries were sought; --symfs names another place.");
    TRY(settings.symbol ? choose(&hotspots, &profile, settings.symbol, call->notes) : NULL);
    scoped(annotator_deinit) struct annotator annotator = {
        .frames = frames,
        .files = {&settings.search, call->notes},
        .intel_syntax = settings.intel_syntax,
        .without_text = !settings.style.source && !screen_is_wanted(settings.screen),
    };
    scoped(ui_close) struct ui ui = {0};
    if (screen_is_wanted(settings.screen))
        TRY(screen_open(&ui, settings.screen, call->notes));
    if (ui_is_open(&ui))
        return browse(&ui, &settings, &annotator, &hotspots, &profile);
    size_t width = settings.groups ? hotspots_join_measures(&hotspots, &profile) : 1;
    return show_all(&settings, &annotator, &hotspots, width, recording_quality(&recording));
}

static const struct command annotate = {
    .name = "annotate",
    .group = GROUP_SHOW,
    .summary = "Show the samples of each source line and instruction",
    .usage = "[OPTION]... [SYMBOL]",
    .description =
        "Lists a function's instructions among their source lines; without a name, every function\n"
        "that has samples, hottest first. A sample often lands just after the slow instruction.\n"
        "On a terminal the listing is browsed, and ? lists the keys.",
    .examples = "stethos annotate parse_row\n"
                "stethos annotate --source-only parse_row    # the source alone\n"
                "stethos annotate -l -M intel -d libz.so.1 --percent-limit 5\n"
                "stethos annotate --source-dir ~/src/app --json main",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(annotate);

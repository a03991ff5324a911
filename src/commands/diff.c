#include "base/parse.h"
#include "commands/cli/display_options.h"
#include "commands/cli/gate_options.h"
#include "commands/input/merging.h"
#include "commands/input/sources.h"
#include "commands/input/turns.h"
#include "views/text/difference.h"
#include "views/text/pooled.h"

#include <errno.h>
#include <math.h>

enum {
    OFFENDERS_NAMED_MAX = 10,
    USUAL_RUNS = 10,
};

struct diff_settings {
    struct input_settings input;
    struct difference_style style;
    string_vec sort;
    u64 order;
    double fail_above; // NAN for no gate
    bool relative, children, any_events, json, markdown;
    bool runs_commands;
    u64 runs; // of each, or 0 to choose
    const char *events;
};

static struct error *option_formula(void *field, const char *text)
{
    struct formula *formula = field;
    static const char *const names[] = {
        [FORMULA_DELTA_ABS] = "delta-abs", [FORMULA_DELTA] = "delta", [FORMULA_RATIO] = "ratio"};
    for (formula->kind = 0; formula->kind < ARRAY_SIZE(names); formula->kind++)
        if (streq(text, names[formula->kind]))
            return NULL;
    scoped(string_vec_free) string_vec pieces = {0};
    string_vec_split(&pieces, text, ":,");
    formula->kind = FORMULA_WEIGHTED;
    int *weights = formula->weights;
    if (pieces.count == 3 && streq(pieces.items[0], "wdiff") &&
        parse_int(pieces.items[1], &weights[0]) && parse_int(pieces.items[2], &weights[1]) &&
        weights[0] > 0 && weights[1] > 0)
        return NULL;
    return error_new("'%s' is not delta, delta-abs, ratio, or wdiff:W1,W2 with weights above 0",
                     text);
}

static struct error *option_source(void *field, const char *text)
{
    return source_named(text) ? option_string(field, text)
                              : error_remedy(error_new("%s is not an agent's store", text),
                                             "Name recordings without -i, the baseline first.");
}

#define SETTINGS struct diff_settings
#define NO_BRANCHES "Branch stacks are not compared."
static const struct option options[] = {
    OPTION_PARSED('i', "input", input.source, "STORE",
                  "Compare parts of an agent's store: each is KEY=VALUE, START,END, or a time such "
                  "as 1d by which to move --since or --time back",
                  option_source),
    OPTION_PARSED('s', "sort", sort, "KEYS",
                  "What tells rows apart: any of report's keys (dso,symbol)", option_keys),
    OPTION_PARSED(
        'c', "compute", style.formula, "HOW",
        "delta-abs (the default) or delta of shares; ratio or wdiff:W1,W2 of event counts",
        option_formula),
    OPTION('o', "order", order, "N", "Order by the change in file N, or by the baseline for 0 (1)"),
    OPTION_PARSED(0, "fail-above", fail_above, "PERCENT",
                  "Fail on growth by more than PERCENT of the whole, and by more than noise",
                  option_limit),
    OPTION_FLAG(0, "run", runs_commands,
                "Take the two operands as commands, and record them in turn"),
    OPTION_PARSED('r', "repeat", runs, "N",
                  "Run each N times (10; with --fail-above, until the verdict is clear)",
                  option_positive),
    OPTION('e', "event", events, "EVENTS", "With --run, what to record"),
    OPTION_FLAG(0, "markdown", markdown, "With --run or vs, write Markdown for a pull request"),
    OPTION_FLAG('b', "baseline-only", style.baseline_only,
                "Leave out rows that the baseline lacks"),
    OPTION_FLAG('p', "period", style.show_period, "Add columns of event counts"),
    OPTION_FLAG('F', "formula", style.show_formula, "Show how each change is computed"),
    OPTION_FLAG(0, "children", children, "Count what a function calls as its own"),
    OPTION_PARSED(0, "percentage", relative, "KIND",
                  "Of all samples (absolute), or of those that pass the filters (relative)",
                  option_percentage),
    OPTION_FLAG(0, "any-events", any_events, "Compare different events, paired in order"),
    OPTION('t', "field-separator", style.separator, "TEXT", "Put TEXT between columns"),
    OPTION_FLAG(0, "json", json, "Write one JSON object"),
    OPTION_FLAG('f', "force", input.force, "Read files that belong to another user"),
    OPTION_JOBS,
    OPTION_VERBOSITY,
    OPTION_GROUP(filter_options, input, "Filters (-C, -d and -S are short for the first three)"),
    OPTION_PARSED('C', NULL, input.filter.comms, "NAMES", NULL, option_names),
    OPTION_PARSED('d', NULL, input.filter.dsos, "NAMES", NULL, option_names),
    OPTION_PARSED('S', NULL, input.filter.symbols, "NAMES", NULL, option_names),
    OPTION_SHAPING(input.filter),
    OPTION_GROUP(naming_options, input, "Names"),
    OPTION_ALWAYS('m', "modules", NULL),
    OPTION_REFUSED(0, "cycles-hist", NO_BRANCHES),
    OPTION_REFUSED(0, "stream", NO_BRANCHES),
    OPTION_REFUSED('D', "dump-raw-trace", "Use 'stethos script'."),
    {0},
};

static void settings_deinit(struct diff_settings *settings)
{
    filter_deinit(&settings->input.filter);
    string_vec_free(&settings->sort);
}

static struct error *choose_columns(struct columns *columns, const struct diff_settings *settings,
                                    const struct recording *recording)
{
    if (!settings->sort.count || settings->sort.items[0][0] == '+') {
        TRY(columns_add(columns, "dso", &recording->stream));
        TRY(columns_add(columns, "symbol", &recording->stream));
    }
    vec_each (name, &settings->sort) {
        TRY(columns_add(columns, *name + (**name == '+'), &recording->stream));
        const struct column_type *type = vec_last(&columns->list)->type;
        if (type->kind < COLUMN_OF_CONTEXT || type->parts & (CONTEXT_BRANCH | CONTEXT_PARALLELISM))
            return error_new("rows cannot be matched by '%s'", *name);
    }
    if (columns->request.parts & CONTEXT_CPU &&
        !(header_sample_types(recording->stream.header) & PERF_SAMPLE_CPU))
        return error_remedy(error_new("the recording does not say which CPU each sample is from"),
                            "Record with --sample-cpu.");
    return NULL;
}

static bool has_samples(const struct recording *recording)
{
    while (recording && !recording->stream.quality.samples)
        recording = recording->merged;
    return recording;
}

// Whether an event without samples surely did not happen.
static bool misses_nothing(struct recording *recording, const struct filter *filter)
{
    const struct quality *quality = recording_quality(recording);
    return !quality->cut_short && !quality_lost(quality) && !filter->spans.count &&
           !filter->cpus.count;
}

static void release_paths(struct input_settings **input)
{
    free((*input)->more_paths);
    string_vec_free(&(*input)->listed);
}

// A directory is one side: the sum of the recordings in it.
static struct error *add_recording(struct invocation *call, const struct diff_settings *settings,
                                   struct difference *difference, size_t side, const char *path)
{
    // Opening fits the filter's spans to the recording, so each gets its own.
    struct input_settings input = settings->input;
    autofree struct time_span *spans = input.filter.spans.items =
        xcalloc(input.filter.spans.count + 1, sizeof *spans);
    for (size_t i = 0; i < input.filter.spans.count; i++)
        spans[i] = settings->input.filter.spans.items[i];
    scoped(release_paths) struct input_settings *paths = &input;
    TRY(input_settings_add(paths, (char *[]){(char *)path, NULL}));
    input.needs = (struct input_needs){1, {&settings->sort}};
    input.no_inline |= !settings->children && !shape_needs_stacks(&input.filter.shape);
    scoped(recording_close) struct recording recording = {0};
    struct error *error = input_settings_open(&input, call, false, &recording);
    if (error && error->number == ENOENT) {
        free(take(error->remedy));
        return error_remedy(error, "Name the recordings to compare, the baseline first.");
    }
    TRY(error);
    if (settings->children &&
        !(header_sample_types(recording.stream.header) & PERF_SAMPLE_CALLCHAIN))
        return error_remedy(error_new("%s has no call graphs", input.path), "Record with -g.");

    scoped(columns_deinit) struct columns columns = {0};
    TRY(choose_columns(&columns, settings, &recording));
    struct profile_request request = columns.request;
    request.stacks = settings->children;
    request.filter = &input.filter;
    recording.stream.frames.detail.lines = columns.needs_lines;
    scoped(profile_deinit) struct profile profile = {0};
    TRY(input_settings_load(&input, call, &recording, &profile, &request));
    bool is_thorough = misses_nothing(&recording, &input.filter), may_be_empty = is_thorough;
    vec_each (event, &recording.stream.header->events)
        may_be_empty &= event_is_dummy(*event) || difference_takes_none(difference, *event);
    if (!may_be_empty &&
        (!has_samples(&recording) || (!profile.tallies.count && settings->relative)))
        return no_samples(&recording);
    if (!profile.tallies.count && input.filter.shape.rules.count)
        warn_of(call->notes, no_samples(&recording));
    warn_of_quality(call, &recording, true);
    scoped(histogram_deinit) struct histogram histogram;
    histogram_build(&histogram, &profile,
                    &(struct histogram_options){.columns = &columns,
                                                .children = settings->children,
                                                .relative = settings->relative});
    bool is_covered = may_be_empty;
    vec_each (table, &histogram.tables)
        is_covered |= table->whole.samples > 0;
    return is_covered ? difference_add(difference, side, &histogram, is_thorough)
                      : no_samples(&recording);
}

// Says so if the rows are keyed by something that changed, such as the ids of threads.
static struct error *check_overlap(struct invocation *call, const struct difference *difference)
{
    size_t rows = 0;
    vec_each (table, &difference->tables) {
        rows += table->rows.count;
        for (size_t side = 1; side < difference->count; side++) {
            u64 all = 0, matched = 0;
            vec_each (row, &table->rows) {
                all += row->weights[side].period;
                matched += row->weights[0].samples ? row->weights[side].period : 0;
            }
            if (matched < all / 4 && difference->keys.count > 1)
                note_warning(call->notes,
                             "little of %s matches a row of %s.\n"
                             "To match functions wherever they are, use --sort symbol.",
                             difference->paths[side], difference->paths[0]);
        }
    }
    return rows ? NULL
                : error_remedy(error_new("no sample passes the filters"),
                               "'stethos report' shows the names that there are.");
}

struct diff_gate {
    const struct diff_settings *settings;
    const struct difference *difference;
    struct error *failure;
    size_t offenders;
};

// Without `cells`, it is the whole that is checked.
static void check_row(struct diff_gate *gate, const struct compared_table *table, size_t side,
                      const struct compared_row *row)
{
    double limit = gate->settings->fail_above;
    struct change change = change_of(&gate->settings->style.formula, table, row->weights, side);
    if (change.is_noise || change.growth <= limit || gate->offenders++ >= OFFENDERS_NAMED_MAX)
        return;
    autobuffer struct buffer name = {0};
    for (size_t key = 0; row->cells && key < gate->difference->keys.count; key++)
        put_format(&name, "  %s", row->cells[key]);
    gate->failure = error_remedy(
        gate->failure
            ?: error_new("growth of more than %g%% since %s", limit, gate->difference->paths[0]),
        "%+7.2f%%%s  (%s, %s)", change.growth, row->cells ? buffer_string(&name) : "  in all",
        table->events[side], gate->difference->paths[side]);
}

// Shares stay as they were when a program slows down evenly.
static void warn_of_blind_gate(const struct diff_gate *gate, const struct compared_table *table,
                               size_t side)
{
    struct change change = change_of(&(struct formula){FORMULA_RATIO}, table, table->wholes, side);
    if (gate->settings->style.formula.kind <= FORMULA_DELTA && !change.is_noise &&
        change.growth > gate->settings->fail_above)
        note_warning(gate->difference->notes,
                     "%s has %.1f%% more %s in all, which a gate on shares does not judge.\n"
                     "To judge totals, give several runs of each with 'vs', or use --run.",
                     gate->difference->paths[side], change.growth, table->events[side]);
}

static struct error *check_gate(const struct diff_settings *settings, struct difference *difference)
{
    struct diff_gate gate = {settings, difference};
    vec_each (table, &difference->tables)
        for (size_t side = 1; side < difference->count; side++) {
            if (!table->events[side])
                continue;
            warn_of_blind_gate(&gate, table, side);
            check_row(&gate, table, side, &(struct compared_row){NULL, table->wholes});
            vec_each (row, &table->rows)
                if (difference_shows(&settings->style, row))
                    check_row(&gate, table, side, row);
        }
    return gate.offenders > OFFENDERS_NAMED_MAX
               ? error_remedy(gate.failure, "and %zu more", gate.offenders - OFFENDERS_NAMED_MAX)
               : gate.failure;
}

// ---- Repeated runs

static struct error *check_pooled_options(const struct diff_settings *settings)
{
    const struct difference_style *style = &settings->style;
    if (style->formula.kind || settings->order != 1 || style->baseline_only || style->show_period ||
        style->show_formula || style->separator)
        return error_new("repeated runs are compared by their means: leave out -c, -o, -b, -p, -F "
                         "and -t");
    if (settings->runs == 1 || settings->runs > POOLED_MAX / 2)
        return error_new("-r is from 2 to %d: one run cannot show how much runs vary",
                         POOLED_MAX / 2);
    return settings->json && settings->markdown ? error_new("choose --json or --markdown") : NULL;
}

static struct error *conclude(struct invocation *call, const struct diff_settings *settings,
                              struct difference *difference, const char *before, const char *after)
{
    difference_match(difference, settings->children);
    scoped(pooled_deinit) struct pooled pooled = {difference, {before, after}};
    pooled_fill(&pooled);
    if (!pooled.tables.count)
        return error_new("no event has samples in every run");
    TRY(filter_is_empty(&settings->input.filter) && !pooled.tables.items->rows.count
            ? NULL
            : check_overlap(call, difference));
    struct output out;
    output_open_paged(&out);
    (settings->json       ? print_pooled_json
     : settings->markdown ? print_pooled_markdown
                          : print_pooled)(&out, &pooled, settings->fail_above);
    TRY(output_close(&out));
    struct error *failure = NULL;
    vec_each (table, &pooled.tables)
        if (!isnan(settings->fail_above))
            judge_growth(&failure, call->notes, table->event, table->whole.ratio,
                         settings->fail_above);
    return failure;
}

static struct error *check_distinct(char *const *paths, size_t count)
{
    scoped(interner_deinit) struct interner files = {0};
    for (size_t i = 0; i < count; i++) {
        struct stat status;
        size_t known = files.entries.count;
        if (stat(paths[i], &status) == 0 &&
            intern_bytes(&files, (u64[]){status.st_dev, status.st_ino}, 2 * sizeof(u64)) < known)
            return error_remedy(error_new("%s is given twice", paths[i]),
                                "Name it once, or the runs would seem to vary less than they do.");
    }
    return NULL;
}

// The operands are the baseline's recordings, "vs" at index `split`, and the others.
static struct error *pool_files(struct invocation *call, const struct diff_settings *settings,
                                size_t split, size_t named)
{
    size_t count = named - 1;
    if (split < 2 || count - split < 2 || count > POOLED_MAX)
        return usage_error(call,
                           error_new("'vs' needs two recordings or more on each side, to show "
                                     "how much runs vary, and at most %d in all",
                                     POOLED_MAX));
    char *paths[POOLED_MAX];
    bool in_baseline[POOLED_MAX];
    for (size_t i = 0; i < count; i++) {
        in_baseline[i] = i < split;
        paths[i] = call->words[i + (i >= split)];
    }
    TRY(check_distinct(paths, count));
    scoped(difference_deinit) struct difference difference = {paths, count, settings->any_events,
                                                              call->notes, in_baseline};
    for (size_t i = 0; i < count; i++)
        TRY(add_recording(call, settings, &difference, i, paths[i]));
    autofree char *before = xasprintf("%s to %s", paths[0], paths[split - 1]);
    autofree char *after = xasprintf("%s to %s", paths[split], paths[count - 1]);
    return conclude(call, settings, &difference, before, after);
}

static bool is_settled(const struct difference *difference, size_t count, double limit)
{
    vec_each (table, &difference->tables)
        if (!gate_is_settled(pooled_whole(difference, table, count).ratio, count / 2, limit))
            return false;
    return true;
}

// The order is A B B A, so that neither drift nor going first favours one.
static struct error *take_turns(struct invocation *call, const struct diff_settings *settings)
{
    bool until_settled = !settings->runs && !isnan(settings->fail_above);
    size_t most = 2 * (until_settled ? GATE_RUNS_MAX : settings->runs ?: USUAL_RUNS), done = 0;
    char *commands[POOLED_MAX];
    bool in_baseline[POOLED_MAX];
    scoped(difference_deinit) struct difference difference = {
        commands, most, settings->any_events, call->notes, in_baseline, .took_turns = true};
    scoped(turns_deinit) struct turns turns = {settings->events, settings->children};
    for (; done < most; done++) {
        if (until_settled && done && done % 2 == 0 &&
            is_settled(&difference, done, settings->fail_above))
            break;
        in_baseline[done] = done % 4 == 0 || done % 4 == 3;
        commands[done] = call->words[!in_baseline[done]];
        TRY(turns_record(&turns, commands[done]));
        struct error *error = add_recording(call, settings, &difference, done, turns.path);
        if (error)
            return error_context(error, "'%s'", commands[done]);
    }
    difference.count = done;
    return conclude(call, settings, &difference, call->words[0], call->words[1]);
}

// ---- The command

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct diff_settings settings = {.order = 1, .fail_above = NAN};
    TRY(invocation_parse(call, &settings));
    settings.style.quiet = call->notes->verbosity < 0;
    size_t named = 0, split = SIZE_MAX;
    for (; call->words[named]; named++)
        split = split == SIZE_MAX && streq(call->words[named], "vs") ? named : split;
    if (settings.runs_commands ? named != 2 : settings.runs || settings.events)
        return usage_error(call, error_new("%s", settings.runs_commands
                                                     ? "--run needs two commands, each in quotes"
                                                     : "-r and -e are for --run"));
    if (settings.input.source && (named < 2 || settings.runs_commands))
        return usage_error(call, error_new("with -i, name two parts to compare, such as version=1 "
                                           "version=2, or 09:00,10:00 10:00,11:00"));
    if (settings.runs_commands || split != SIZE_MAX) {
        struct error *error = check_pooled_options(&settings);
        TRY(error ? usage_error(call, error) : NULL);
        return settings.runs_commands ? take_turns(call, &settings)
                                      : pool_files(call, &settings, split, named);
    }
    if (settings.markdown)
        return usage_error(call, error_new("--markdown is for --run and 'vs'"));
    char *usual[] = {"perf.data.old", named ? call->words[0] : "perf.data"};
    scoped(difference_deinit) struct difference difference = {
        named < 2 ? usual : call->words, MAX(named, 2), settings.any_events, call->notes};
    if (difference.count > COMPARED_MAX)
        return usage_error(call, error_new("at most %d recordings can be compared", COMPARED_MAX));
    if (settings.order >= difference.count)
        return usage_error(call, error_new("-o: the files are 0 to %zu", difference.count - 1));
    if (settings.style.separator && !*settings.style.separator)
        return usage_error(call, error_new("-t: the separator is empty"));

    for (size_t side = 0; side < difference.count; side++)
        TRY(add_recording(call, &settings, &difference, side, difference.paths[side]));
    difference_match(&difference, settings.children);
    TRY(check_overlap(call, &difference));
    difference_sort(&difference, &settings.style.formula, settings.order);
    struct output out;
    output_open_paged(&out);
    (settings.json ? print_difference_json : print_difference)(&out, &difference, &settings.style);
    TRY(output_close(&out));
    return isnan(settings.fail_above) ? NULL : check_gate(&settings, &difference);
}

static const struct command diff = {
    .name = "diff",
    .group = GROUP_SHOW,
    .summary = "Compare recordings, and tell real changes from noise",
    .usage = "[OPTION]... [BASELINE] [FILE]...\n"
             "[OPTION]... BASELINE... vs FILE...\n"
             "[OPTION]... -i STORE BASELINE PART...\n"
             "[OPTION]... --run 'COMMAND A' 'COMMAND B'",
    .description =
        "Compares each FILE with BASELINE: by default, perf.data with perf.data.old. Rows are\n"
        "matched by name, so a rebuilt program compares. A ~ marks a change within sampling "
        "noise.\n"
        "Given several runs of each side, with vs or --run, it compares their means, and judges "
        "noise\n"
        "by how the runs vary.",
    .examples = "stethos diff                                   # the last two recordings\n"
                "stethos diff -c ratio --sort symbol old.data new.data\n"
                "stethos diff main/*.data vs branch/*.data\n"
                "stethos diff -i /srv/profiles --since 1h 1d 0d  # this hour against yesterday's\n"
                "stethos diff --fail-above 5 --run './old input' './new input'    # a gate for CI",
    .options = options,
    .operands = OPERANDS_WORDS,
    .run = run,
};
COMMAND(diff);

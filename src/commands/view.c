#include "commands/cli/annotation_options.h"
#include "commands/input/sources.h"
#include "commands/input/subject.h"
#include "commands/input/timelines.h"
#include "views/html/browser.h"
#include "views/html/page.h"

#include <errno.h>
#include <unistd.h>

enum {
    STEPS = 360 // in time, of a store's sums
};

struct view_settings {
    struct input_settings input;
    struct record_request request;
    struct source_search search;
    const char *output, *base, *event, *title;
    u64 max_stack;
    bool open, source;
};

#define SETTINGS struct view_settings
static const struct option options[] = {
    OPTION_GROUP(merging_options, input, NULL),
    OPTION('o', "output", output, "FILE",
           "Write to FILE instead of profile.html; - is standard output"),
    OPTION(0, "diff", base, "BASE",
           "Start by comparing with the recording BASE, or as in flame with a part of a store"),
    OPTION(0, "title", title, "TEXT", "The heading, instead of the busiest process"),
    OPTION_FLAG(0, "open", open, "Open a browser if there is one (the default; or --no-open)"),
    OPTION_FLAG(0, "source", source, "Include the text of hot lines (the default; or --no-source)"),
    OPTION_PARSED(0, "max-stack", max_stack, "N", "Use only the innermost N frames",
                  option_positive),
    OPTION_VERBOSITY,
    OPTION_GROUP(subject_options, request, "When recording"),
    OPTION('e', "event", event, "EVENTS", "The events to sample"),
    OPTION_GROUP(sample_filter_options, input, "Filters"),
    OPTION_WAKERS(input.filter),
    OPTION_SHAPING(input.filter),
    OPTION_GROUP(naming_options, input, "Names"),
    OPTION_GROUP(source_search_options, search, "Sources that have moved"),
    {0},
};

static void settings_deinit(struct view_settings *settings)
{
    input_settings_deinit(&settings->input);
    event_list_free(&settings->request.events);
    source_search_deinit(&settings->search);
}

// The page takes its first recording for the baseline.
static struct error *put_base_first(struct input_settings *input, const char *base)
{
    const char *first = input->path ?: stdin_has_data() ? "-" : "perf.data";
    input->path = base;
    TRY(input_settings_add(input, (char *[]){(char *)first, NULL}));
    memmove(input->more_paths + 1, input->more_paths, (input->more_count - 1) * sizeof first);
    input->more_paths[0] = first;
    return NULL;
}

// The first that both the baseline and another recording have samples of, or NO_ID.
static u32 shared_measure(const struct timeline *timeline)
{
    for (u32 measure = 0; measure < timeline->measures.list.count; measure++) {
        bool has[2] = {false, false};
        vec_each (track, &timeline->tracks) {
            bool *side = &has[track->origin > 0];
            *side = *side || track_has_measure(timeline, track, measure);
        }
        if (has[0] && has[1])
            return measure;
    }
    return NO_ID;
}

static const char *first_event(const struct timeline *timeline, bool of_base)
{
    vec_each (track, &timeline->tracks)
        if ((track->origin == 0) == of_base && track->samples.count) {
            u32 id = timeline_measure(timeline, timeline_tally(timeline, track->samples.items));
            return timeline->measures.list.items[id].name;
        }
    return "nothing";
}

static struct error *check_comparable(const struct timeline *timeline, const char *base)
{
    bool has_base = timeline->origins.items[0].recording == timeline->profile.recording;
    if (!has_base || timeline->origins.count < 2)
        return error_new("there is nothing to compare: %s %s the samples", base,
                         has_base ? "has all" : "has none of");
    if (shared_measure(timeline) != NO_ID)
        return NULL;
    return error_remedy(error_new("%s has samples of %s and the other of %s, which do not compare",
                                  base, first_event(timeline, true), first_event(timeline, false)),
                        "Record both with the same -e, and with --wall in both or neither.");
}

static struct error *draw(struct invocation *call, struct view_settings *settings,
                          struct output *out)
{
    scoped(recording_close) struct recording recording = {0};
    scoped(timeline_deinit) struct timeline timeline = {.matches_builds = true};
    TRY(load_timeline(&settings->input, call, settings->max_stack, &recording, &timeline));
    TRY(settings->base ? check_comparable(&timeline, settings->base) : NULL);
    scoped(source_files_deinit) struct source_files sources = {&settings->search, call->notes,
                                                               &out->file};
    struct page_style style = {
        .title = settings->title,
        .compares = settings->base,
        .measure = settings->base ? shared_measure(&timeline) : NO_ID,
        .sources = settings->source ? &sources : NULL,
    };
    write_page(out, &timeline, &style);
    bool is_file = out->file.path && !out->file.in_place;
    bool is_private = is_file && new_file_is_private(&out->file);
    TRY(output_close(out));

    bool to_stdout = streq(settings->output, "-");
    warn_of_quality(call, &recording, to_stdout);
    if (!to_stdout) {
        console_say(call->console, "[ stethos view: wrote %s%s ]", settings->output,
                    is_private ? ", for you alone: it has source from a private directory" : "");
        say_quality(call, recording_quality(&recording));
    }
    if (is_file && settings->open)
        open_in_browser(settings->output);
    return NULL;
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct view_settings settings = {
        .input.needs.steps = STEPS, .output = "profile.html", .open = true, .source = true};
    struct input_settings *input = &settings.input;
    scoped(subject_deinit) struct drawn_subject subject = {input, &settings.request};
    TRY(subject_parse(&subject, call, &settings));
    const struct wait_request *waiting = &settings.request.waiting;
    if (!subject.records && (settings.event || waiting->wall || waiting->off_cpu))
        return usage_error(call, error_new("-e, --wall and --off-cpu are for recording: the page "
                                           "has menus of events and states"));
    TRY(subject_spare(&subject, settings.output, settings.base));

    // The output is opened first, so that a long run does not end with nowhere to go.
    scoped(output_abandon) struct output out = {0};
    TRY(output_open_file(&out, settings.output));
    if (settings.base && !streq(settings.base, "-") && !source_named(settings.base) &&
        !is_selection(input, settings.base) && access(settings.base, R_OK) != 0)
        return error_errno(errno, "cannot read %s", settings.base);
    settings.request.owns_stdout = streq(settings.output, "-");
    TRY(subject.records ? subject_record(&subject, call, settings.event) : NULL);
    TRY(settings.base ? put_base_first(input, settings.base) : NULL);
    return draw(call, &settings, &out);
}

static const struct command view = {
    .name = "view",
    .group = GROUP_SHOW,
    .summary = "Explore a command or recordings in one offline page",
    .usage = "[OPTION]... -- COMMAND [ARGUMENT]...\n"
             "[OPTION]... -p PID | -a  [-- sleep SECONDS]\n"
             "[OPTION]... [FILE]...",
    .description = "Writes an HTML file that needs no server or network: a timeline, a heat map, "
                   "flame graphs,\n"
                   "a table of functions and the hot source lines. Drag over a range of time to "
                   "see only that.",
    .examples = "stethos view -- python3 app.py\n"
                "stethos view --wall -- ./app              # running and waiting\n"
                "stethos view web1.data web2.data          # merged by name\n"
                "stethos view --diff old.data new.data",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
COMMAND(view);

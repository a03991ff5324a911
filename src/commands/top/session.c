#include "commands/top/session.h"

#include "base/clock.h"
#include "host/interrupt.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define SURVIVAL (7.0 / 8) // of a sample, from one picture to the next
#define FIRST_PICTURE (400 * MILLISECOND)

enum {
    TEXT_MARGIN = 16, // lines around a table's rows
    ROWS_USUAL = 25,
    OVERDUE = 8, // times the growth after which the stream would usually forget
};

static struct top_session *session_of(struct sink *sink)
{
    return container_of(sink, struct top_session, sink);
}

static bool has_stacks(const struct header *header)
{
    bool found = false;
    vec_each (event, &header->events)
        found |= event_has_stacks(*event);
    return found;
}

// ---- Pictures

static void describe_status(struct top_session *session, u64 now)
{
    const struct target *target = &session->live->target;
    struct buffer *text = &session->status;
    text->size = 0;
    put_grouped(text, session->new_samples * SECOND / MAX(now - session->shown_at, 1));
    put_format(text, " samples/s, %.0f%% kernel, ",
               percent(session->new_in_kernel, session->new_samples));
    const struct target_request *asked = &target->request;
    if (target->kind == TARGET_CPUS)
        put_format(text, "%zu CPU%s", target->cpus.count, target->cpus.count == 1 ? "" : "s");
    else if (asked->trees)
        put_format(text, "tree %s", asked->trees);
    else
        put_format(text, "%s %s", asked->pids ? "pid" : asked->tids ? "tid" : "user", asked->pids ?: asked->tids ?: asked->user);
    session->source.status = buffer_string(text);
}

static void tabulate(struct top_session *session)
{
    histogram_build(&session->histogram, session->shown,
                    &(struct histogram_options){
                        .columns = session->columns,
                        .children = session->settings->children && session->request.stacks,
                        .graphs = session->request.stacks,
                        .join_groups = true,
                    });
}

static void close_views(struct top_session *session)
{
    while (session->ui.views.count > 1)
        ui_pop(&session->ui);
}

static void start_annotator(struct top_session *session)
{
    struct top_settings *settings = session->settings;
    session->annotator = (struct annotator){
        &session->live->stream.frames, {&settings->search, session->notes}, settings->intel_syntax};
}

// Only the frames of samples that have yet to fade are taken along. The picture on the screen keeps
// the old ones until it is replaced.
static void forget(struct top_session *session)
{
    scoped(profile_deinit) struct profile past;
    profile_builder_hand_over(&session->builder, &past);
    profile_builder_carry_over(&session->builder, &past, 1);
    if (!session->shown->names) {
        session->shown->names = take(past.names);
        session->shown->frames = session->annotator.frames = past.frames;
    }
}

// Views above the browser refer to functions by their ids, so forgetting waits until they are left
// unless it is overdue.
static void build_histogram(struct top_session *session)
{
    struct stream *stream = &session->live->stream;
    jits_catch_up(&stream->tasks.jits, false);
    if (session->pictures && session->ui.views.count <= 1 && stream_has_grown(stream, 1))
        forget(session);
    if (session->shown->names) {
        close_views(session);
        annotator_deinit(&session->annotator);
        start_annotator(session);
    }
    frames_rename_jit(&stream->frames);
    histogram_deinit(&session->histogram);
    struct profile *spent = session->shown;
    profile_deinit(spent);
    *spent = (struct profile){0};
    session->shown = session->growing;
    profile_builder_rotate(&session->builder, session->growing = spent);
    profile_builder_carry_over(&session->builder, session->shown,
                               session->settings->zeroes ? 0 : SURVIVAL);
    session->source.quality = stream_quality(stream);
    tabulate(session);
}

static void print_picture(struct top_session *session)
{
    struct report_style style = session->settings->style;
    struct winsize size = {0};
    bool on_terminal = terminal_is_ours() && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
    if (!style.rows_max)
        style.rows_max = size.ws_row ? MAX(size.ws_row - TEXT_MARGIN, 5) : ROWS_USUAL;
    put_format(&session->out.text, "%s# stethos top: %s\n", on_terminal ? CLEAR_SCREEN : "",
               session->source.status);
    print_report(&session->out, &session->histogram, session->source.quality, &style);
    output_flush(&session->out);
}

static void show_picture(struct top_session *session, u64 now)
{
    build_histogram(session);
    describe_status(session, now);
    if (ui_is_open(&session->ui))
        ui_refresh(&session->ui);
    else
        print_picture(session);
    session->pictures++;
    session->new_samples = session->new_in_kernel = 0;
    session->shown_at = now;
    session->due = now + session->settings->delay;
}

// ---- Keys

static struct top_session *session_behind(struct view *view)
{
    return ((struct browser *)view)->source->context;
}

static void toggle_freezing(struct view *view, int key)
{
    struct top_session *session = session_behind(view);
    session->frozen ^= true;
    session->shown_at = clock_now();
    session->new_samples = session->new_in_kernel = 0;
    session->source.status =
        session->frozen ? "frozen: f resumes" : buffer_string(&session->status);
}

static void toggle_zeroing(struct view *view, int key)
{
    bool zeroes = session_behind(view)->settings->zeroes ^= true;
    ui_say(view->ui, zeroes ? "Each refresh has only new samples" : "Old samples fade");
}

static const struct binding bindings[] = {
    {{'f'}, "f", "Freeze the picture, or resume", toggle_freezing},
    {{'z'}, "z", "Show only new samples, or let old ones fade", toggle_zeroing},
    {{0}},
};

// ---- The sink

static struct error *open_display(struct top_session *session)
{
    const struct top_settings *settings = session->settings;
    output_open_fd(&session->out, STDOUT_FILENO);
    output_make_live(&session->out);
    if (screen_is_wanted(settings->screen))
        TRY(screen_open(&session->ui, settings->screen, session->notes));
    if (!ui_is_open(&session->ui))
        return NULL;
    session->source = (struct browser_source){
        .histogram = &session->histogram,
        .quality = session->source.quality,
        .graph = settings->style.graph,
        .percent_limit = settings->style.percent_limit,
        .listing = {&session->annotator, {.source = true}},
        .status = "starting",
        .bindings = bindings,
        .context = session,
    };
    browser_open(&session->ui, &session->source);
    return NULL;
}

static struct error *begin(struct sink *sink, struct stream *stream)
{
    struct top_session *session = session_of(sink);
    struct top_settings *settings = session->settings;
    start_annotator(session);
    build_histogram(session);
    TRY(open_display(session));
    ui_refresh(&session->ui);
    session->live->wake_fd = ui_is_open(&session->ui) ? terminal_fd() : -1;
    session->shown_at = clock_now();
    session->due =
        session->shown_at +
        (ui_is_open(&session->ui) ? MIN(FIRST_PICTURE, settings->delay) : settings->delay);
    return NULL;
}

static struct error *add_samples(struct sink *sink, const struct moment *moments, size_t count)
{
    struct top_session *session = session_of(sink);
    if (session->frozen)
        return NULL;
    for (const struct moment *moment = moments; moment < moments + count; moment++) {
        session->new_samples += !moment_is_stand_in(moment);
        session->new_in_kernel += sample_cpumode(&moment->sample) == PERF_RECORD_MISC_KERNEL;
    }
    return session->builder.sink.records(&session->builder.sink, moments, count);
}

static struct error *attend(struct sink *sink, const struct tick *tick)
{
    struct top_session *session = session_of(sink);
    u64 now = clock_now();
    if (stream_has_grown(&session->live->stream, OVERDUE)) {
        histogram_deinit(&session->histogram);
        forget(session);
        close_views(session);
        tabulate(session);
        ui_refresh(&session->ui);
    }
    if (now >= session->due && !session->frozen) {
        if (tick->is_cut)
            show_picture(session, now);
        else
            sink->wish = SINK_WANTS_CUT;
    }
    bool is_over =
        ui_is_open(&session->ui)
            ? !ui_attend(&session->ui)
            : session->out.failure ||
                  (session->pictures && session->pictures == session->settings->iterations);
    if (is_over)
        sink->wish = SINK_LEAVES;
    return NULL;
}

// The last picture of a target that has ended stays until the user leaves.
static void show_the_end(struct top_session *session)
{
    if (session->new_samples || !session->pictures)
        show_picture(session, clock_now());
    if (!ui_is_open(&session->ui))
        return;
    session->source.status = "the target has ended";
    ui_refresh(&session->ui);
    ui_run(&session->ui);
}

struct error *session_run(struct top_session *session)
{
    struct top_settings *settings = session->settings;
    struct stream *stream = &session->live->stream;
    stream->images.options = settings->symbols;
    stream->frames.detail = (struct frame_detail){.lines = session->columns->needs_lines,
                                                  .mangled = settings->no_demangle};
    session->request = session->columns->request;
    session->request.stacks = has_stacks(stream->header);
    session->request.max_stack = settings->max_stack;
    session->shown = &session->profiles[0];
    session->growing = &session->profiles[1];
    profile_builder_init(&session->builder, session->growing, stream, &session->request);
    unsigned takes =
        session->builder.sink.takes & ~(settings->hides_unsampled ? TAKES_STAND_INS : 0);
    session->sink = (struct sink){begin, add_samples, attend, .takes = takes};

    struct error *error = stream_run(stream, &settings->filter, &session->sink);
    if (!error && !interrupted() && session->sink.wish != SINK_LEAVES)
        show_the_end(session);
    ui_close(&session->ui);
    annotator_deinit(&session->annotator);
    histogram_deinit(&session->histogram);
    profile_builder_deinit(&session->builder);
    profile_deinit(session->shown);
    profile_deinit(session->growing);
    buffer_free(&session->status);
    return error_first(error, output_close(&session->out));
}

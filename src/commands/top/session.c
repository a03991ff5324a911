#include "commands/top/session.h"

#include "base/clock.h"
#include "host/interrupt.h"
#include "record/facts.h"

#include <malloc.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SURVIVAL (7.0 / 8) // of a sample, from one picture to the next
#define FIRST_PICTURE (400 * MILLISECOND)
#define CLEAR_SCREEN "\033[H\033[2J"

enum {
    BACKLOG = 32 * MIB,
    FEW_COUNTERS = 256, // reading one interrupts its CPU
    TEXT_MARGIN = 16,   // lines around a table's rows
    ROWS_USUAL = 25,

    // How much a recorder may learn before it is renewed.
    FRAMES_MOST = 400000,
    NEW_IMAGES_MOST = 1000,
    NAMES_MOST = 100000,
};

static struct session *session_of(struct watcher *watcher)
{
    return (struct session *)((char *)watcher - offsetof(struct session, watcher));
}

static bool has_stacks(const struct header *header)
{
    bool found = false;
    vec_each (event, &header->events)
        found |= event_has_stacks(*event);
    return found;
}

// ---- Pictures

static void describe_status(struct session *session, u64 now)
{
    const struct target *target = &session->recorder->target;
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

static void build_histogram(struct session *session)
{
    struct recorder *recorder = session->recorder;
    jits_catch_up(&recorder->stream.tasks.jits, false);
    frames_rename_jit(&recorder->stream.frames);
    histogram_deinit(&session->histogram);
    profile_deinit(&session->shown);
    session->shown = live_take(&session->live, session->settings->zeroes ? 0 : SURVIVAL);
    if (recorder->counters.count <= FEW_COUNTERS)
        recorder_measure(recorder, false);
    session->source.quality = stream_quality(&recorder->stream);
    histogram_build(&session->histogram, &session->shown,
                    &(struct histogram_options){
                        .columns = session->columns,
                        .children = session->settings->children && session->request.stacks,
                        .graphs = session->request.stacks,
                        .join_groups = true,
                    });
}

static void print_picture(struct session *session)
{
    struct report_style style = session->settings->style;
    struct winsize size = {0};
    bool on_terminal = terminal_is_ours() && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
    if (!style.rows_most)
        style.rows_most = size.ws_row ? MAX(size.ws_row - TEXT_MARGIN, 5) : ROWS_USUAL;
    put_format(&session->out.text, "%s# stethos top: %s\n", on_terminal ? CLEAR_SCREEN : "",
               session->source.status);
    print_report(&session->out, &session->histogram, session->source.quality, &style);
    output_flush(&session->out);
}

static void show_picture(struct session *session, u64 now)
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

static struct session *session_behind(struct view *view)
{
    return ((struct browser *)view)->source->context;
}

static void toggle_freezing(struct view *view, int key)
{
    struct session *session = session_behind(view);
    session->frozen ^= true;
    session->shown_at = clock_now();
    session->new_samples = session->new_in_kernel = 0;
    session->source.status =
        session->frozen ? "frozen: f resumes" : buffer_string(&session->status);
}

static void toggle_zeroing(struct view *view, int key)
{
    bool zeroes = session_behind(view)->settings->zeroes ^= true;
    ui_say(view->ui, zeroes ? "Each picture has only new samples" : "Old samples fade");
}

static const struct binding bindings[] = {
    {{'f'}, "f", "Freeze the picture, or resume", toggle_freezing},
    {{'z'}, "z", "Show only new samples, or let old ones fade", toggle_zeroing},
    {{0}},
};

// ---- The watcher

static struct error *open_display(struct session *session)
{
    const struct top_settings *settings = session->settings;
    output_open_fd(&session->out, STDOUT_FILENO);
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

static struct error *begin(struct watcher *watcher, struct recorder *recorder)
{
    struct session *session = session_of(watcher);
    struct top_settings *settings = session->settings;
    struct stream *stream = &recorder->stream;
    stream->images.options = settings->symbols;
    stream->yields_unsampled = !settings->hides_unsampled;
    stream->frames.detail = (struct frame_detail){.lines = session->columns->needs_lines,
                                                  .mangled = settings->no_demangle};
    session->request = session->columns->request;
    session->request.stacks = has_stacks(stream->header);
    session->request.max_stack = settings->max_stack;
    session->request.filter = &settings->filter;
    session->live = (struct live_profile){.stream = stream, .request = &session->request};
    live_begin(&session->live);
    session->annotator = (struct annotator){
        &stream->frames, {&settings->search, session->notes}, settings->intel_syntax};
    build_histogram(session);

    TRY(session->renews ? NULL : open_display(session));
    session->renews = false;
    ui_refresh(&session->ui);
    watcher->fd = ui_is_open(&session->ui) ? terminal_fd() : -1;
    session->first_images = 0;
    session->new_samples = session->new_in_kernel = 0;
    session->shown_at = clock_now();
    session->due =
        session->shown_at +
        (ui_is_open(&session->ui) ? MIN(FIRST_PICTURE, settings->delay) : settings->delay);
    return NULL;
}

static void see(struct watcher *watcher, const struct moment *moment)
{
    struct session *session = session_of(watcher);
    struct recorder *recorder = session->recorder;
    if (moment->record.type != PERF_RECORD_SAMPLE || session->frozen)
        return;
    bool traced = event_has_stacks(moment->sample.event);
    if (traced)
        stream_trace_live(&recorder->stream, moment, &recorder->copier, &recorder->trace);
    live_add(&session->live, moment, traced ? &recorder->trace : NULL);
    session->new_samples += !moment_is_stand_in(moment);
    session->new_in_kernel += sample_cpumode(&moment->sample) == PERF_RECORD_MISC_KERNEL;
}

static bool has_learnt_too_much(struct session *session)
{
    const struct stream *stream = &session->recorder->stream;
    session->first_images = session->first_images ?: stream->images.list.count;
    return stream->frames.list.count > FRAMES_MOST ||
           stream->images.list.count > session->first_images + NEW_IMAGES_MOST ||
           stream->tasks.comms.entries.count > NAMES_MOST;
}

static void attend(struct watcher *watcher)
{
    struct session *session = session_of(watcher);
    const struct top_settings *settings = session->settings;
    u64 now = clock_now();
    if (now >= session->due && !session->frozen) {
        show_picture(session, now);
        session->renews = has_learnt_too_much(session);
    }
    bool is_over = ui_is_open(&session->ui)
                       ? !ui_attend(&session->ui)
                       : session->out.failure ||
                             (session->pictures && session->pictures == settings->iterations);
    session->renews &= !is_over;
    if (is_over || session->renews)
        watcher->wish = WATCHER_LEAVES;
}

// The last picture of a target that has ended stays until the user leaves.
static void show_the_end(struct session *session)
{
    if (session->new_samples || !session->pictures)
        show_picture(session, clock_now());
    if (!ui_is_open(&session->ui))
        return;
    session->source.status = "the target has ended";
    ui_refresh(&session->ui);
    ui_run(&session->ui);
}

struct error *session_run(struct session *session, struct record_request *request)
{
    const struct symbol_options *symbols = &session->settings->symbols;
    session->watcher = (struct watcher){
        .begin = begin,
        .see = see,
        .attend = attend,
        .backlog = BACKLOG,
        .names_kernel = !symbols->kallsyms && !symbols->vmlinux,
    };
    struct recorder recorder = {.watcher = &session->watcher};
    session->recorder = &recorder;
    struct error *error = recorder_run(&recorder, request, (char *[]){NULL}, NULL, session->notes);
    if (!error && !interrupted() && session->watcher.wish == WATCHER_GOES_ON)
        show_the_end(session);
    session->renews &= !error && !interrupted();
    // Only the browser can outlive the names.
    while (session->renews && session->ui.views.count > 1)
        ui_pop(&session->ui);
    if (!session->renews)
        ui_close(&session->ui);
    annotator_deinit(&session->annotator);
    histogram_deinit(&session->histogram);
    session->histogram = (struct histogram){0};
    profile_deinit(&session->shown);
    session->shown = (struct profile){0};
    live_deinit(&session->live);
    recorder_deinit(take(session->recorder));
    malloc_trim(0);
    return error;
}

struct error *session_close(struct session *session)
{
    buffer_free(&session->status);
    return output_close(&session->out);
}

#include "views/text/latency.h"
#include "base/clock.h"
#include "commands/cli/input_options.h"
#include "commands/cli/record_options.h"
#include "commands/cli/target_options.h"
#include "commands/input/joining.h"
#include "commands/latency/measure.h"
#include "commands/latency/plan.h"
#include "perfdata/features.h"
#include "stream/time_span.h"
#include "views/svg/flame.h"
#include "views/svg/heat_map.h"
#include "views/words.h"

#include <unistd.h>

enum {
    HEAT_POINTS_MAX = 1 << 21
};

struct latency_settings {
    struct timing_request timing;
    struct record_request request;
    struct input_settings input;
    const char *output, *heatmap;
    bool raw, nanoseconds, json, compares;
};

static struct error *option_threshold(void *field, const char *text)
{
    return ends_with(text, "s") && parse_duration(text, field) && *(u64 *)field
               ? NULL
               : error_new("'%s' is not a time with its unit, such as 500us, 10ms or 1.5s", text);
}

#define SETTINGS struct latency_settings
static const struct option options[] = {
    OPTION('x', "exec", timing.program.executable, "PATH",
           "The function, or --from and --to, are in this program or library"),
    OPTION('m', "module", timing.program.module, "NAME|PATH", "It is in this kernel module"),
    OPTION('k', "vmlinux", timing.program.vmlinux, "PATH", "The kernel's file with debug data"),
    OPTION_FLAG(0, "return-probes", timing.return_probes,
                "For C++ and Rust: see tail calls too, but let an exception end the program"),
    OPTION(0, "syscall", timing.syscalls, "NAMES",
           "Time these system calls: names, globs or classes"),
    OPTION_FLAG(0, "block", timing.blocks, "Time disk requests, from issue to completion"),
    OPTION(0, "from", timing.from, "EVENT", "Start timing at this tracepoint or probe"),
    OPTION(0, "to", timing.to, "EVENT", "Stop at this one"),
    OPTION(0, "key", timing.key, "FIELDS",
           "Pair those two by these fields instead of tid; START=END if their names differ"),
    OPTION(0, "by", timing.by, "FIELDS",
           "Split by comm, pid, tid, cpu, a field, or a function's variable or retval"),
    OPTION(0, "slowest", timing.slowest, "N",
           "Show the N slowest: their fields, their stacks, and where they ran and waited"),
    OPTION_PARSED(
        0, "above", timing.above, "TIME",
        "Show where the time went in those that took longer, such as 10ms, and in the rest",
        option_threshold),
    OPTION(0, "flame", timing.flame, "FILE", "Draw what happened inside the slow ones, as SVG"),
    OPTION_FLAG(0, "diff", compares, "Colour that by how they differ from the fast ones"),
    OPTION_FLAG(0, "no-split", timing.no_split,
                "Do not record where they ran and waited, which costs less"),
    OPTION_FRAMES(input.frames),
    OPTION(0, "heatmap", heatmap, "FILE", "Also draw them over time, as SVG"),
    OPTION_FLAG(0, "raw", raw, "Print when each ended and how long it took, in microseconds"),
    OPTION_FLAG(0, "ns", nanoseconds, "With --raw, in nanoseconds"),
    OPTION_FLAG(0, "json", json, "Print the result as JSON"),
    OPTION('o', "output", output, "FILE", "Write to FILE instead of standard output"),
    OPTION_PARSED('i', "input", input, "FILE",
                  "Read a recording of the events instead, or rotated ones", option_joined_input),
    OPTION_FLAG('f', "force", input.force, "Even if it belongs to another user"),
    OPTION_PARSED(0, "mmap-pages", request.sampling.ring_size, "SIZE",
                  "The kernel's buffer for each CPU, in pages or as in 8M", option_ring_size),
    OPTION_VERBOSITY,
    OPTION_GROUP(target_options, request.target, "What to watch, if not the command"),
    {0},
};

struct latency_session {
    struct sink sink;
    struct latency_settings settings;
    struct latency_plan plan;
    struct latency latency;
    struct output out, picture, flame;
    heat_point_vec heat;
    pid_t own_pid; // or 0
    bool is_bound;
    void (*on_time)(void *context, u64 nanoseconds); // takes the place of all output; or NULL
    void *context;
};

static void session_deinit(struct latency_session *session)
{
    struct timing_request *timing = &session->settings.timing;
    string_vec_free(&timing->syscalls);
    string_vec_free(&timing->key);
    string_vec_free(&timing->by);
    event_list_free(&session->settings.request.events);
    latency_deinit(&session->latency);
    latency_plan_deinit(&session->plan);
    vec_free(&session->heat);
    output_abandon(&session->picture);
    output_abandon(&session->flame);
}

// ---- The command line

static int subjects_given(const struct timing_request *timing)
{
    return !!timing->functions + !!timing->syscalls.count + timing->blocks +
           (timing->from || timing->to);
}

static bool are_the_same(const char *path, const char *other)
{
    return path && other && streq(path, other);
}

static struct error *check_results(const struct latency_settings *settings)
{
    const struct timing_request *timing = &settings->timing;
    if (settings->raw && (settings->json || timing->slowest || timing->by.count))
        return error_new("--raw excludes --json, --slowest and --by");
    if (are_the_same(settings->output, settings->heatmap) ||
        are_the_same(settings->output ?: "-", timing->flame) ||
        are_the_same(settings->heatmap, timing->flame))
        return error_new("the tables, --heatmap and --flame need different files");
    if (settings->nanoseconds && !settings->raw)
        return error_new("--ns needs --raw");
    if (settings->compares && !(timing->flame && timing->above))
        return error_new("--diff needs --flame and --above");
    if (timing->no_split && (timing->flame || !(timing->slowest || timing->above)))
        return error_new("--no-split needs --slowest or --above, and excludes --flame");
    return timing->slowest > LATENCY_SLOWEST_MAX
               ? error_new("--slowest takes up to %d", LATENCY_SLOWEST_MAX)
               : NULL;
}

static struct error *check_settings(const struct latency_settings *settings, bool has_command)
{
    const struct timing_request *timing = &settings->timing;
    const struct program_request *program = &timing->program;
    bool needs_function = (program->executable && !timing->from) || program->module ||
                          program->vmlinux || timing->return_probes;
    if (subjects_given(timing) != 1 || (timing->functions && !*timing->functions))
        return error_new("give one of a function, --syscall, --block, and --from with --to");
    if (!timing->from != !timing->to || (timing->key.count && !timing->from))
        return error_new("--from and --to need each other, and --key needs them");
    if (needs_function && !timing->functions)
        return error_new("-x, -m, -k and --return-probes are about a function, and none is named");
    if (program->executable && (program->module || program->vmlinux))
        return error_new("-x excludes -m and -k");
    if (settings->input.path && (has_command || needs_function || program->executable ||
                                 target_is_given(&settings->request.target)))
        return error_new("-i excludes a command, a target, -x, -m and -k");
    if (settings->input.path ? settings->request.sampling.ring_size : settings->input.force)
        return error_new("-f needs -i, and --mmap-pages excludes it");
    return check_results(settings);
}

// The function comes among the options, and before any command.
static struct error *parse(struct invocation *call, struct latency_settings *settings)
{
    TRY(invocation_parse(call, settings));
    if (*call->words && !call->after_dashes && !subjects_given(&settings->timing)) {
        settings->timing.functions = *call->words++;
        TRY(invocation_parse(call, settings));
    }
    settings->timing.lists_only = settings->raw;
    struct error *error = check_settings(settings, *call->words);
    return error ? usage_error(call, error) : NULL;
}

// ---- Results

// Beyond its limit the picture is of an even sample, so that memory stays flat.
static void add_heat(struct latency_session *session, const struct span_of_time *span)
{
    struct heat_point point = {(double)span->end / SECOND, (double)span_length(span)};
    u64 slot = hash_u64(span->end) % session->latency.spans;
    if (session->heat.count < HEAT_POINTS_MAX)
        vec_push(&session->heat, point);
    else if (slot < HEAT_POINTS_MAX)
        session->heat.items[slot] = point;
}

static void on_span(void *context, const struct span_of_time *span)
{
    struct latency_session *session = context;
    if (session->on_time)
        session->on_time(session->context, span->end - span->start.time);
    if (session->settings.heatmap)
        add_heat(session, span);
    if (!session->settings.raw || span->pace != PACE_SLOW)
        return;
    u64 unit = session->settings.nanoseconds ? 1 : 1000;
    put_decimal(&session->out.text, span->end / unit, 0, ' ');
    put_char(&session->out.text, ' ');
    put_decimal(&session->out.text, span->end / unit - span->start.time / unit, 0, ' ');
    put_char(&session->out.text, '\n');
    output_drain(&session->out);
}

static struct error *draw_heat(struct latency_session *session, struct invocation *call,
                               const char *subject)
{
    scoped(heat_map_deinit) struct heat_map map = {0};
    TRY(heat_map_init(&map, &session->heat, &(struct heat_request){.logarithmic = true}));
    autofree char *title = xasprintf("Latency of %s", subject);
    autofree char *sampled = xasprintf("a sample of %zu among %" PRIu64 " events",
                                       session->heat.count, session->latency.spans);
    draw_heat_map(&session->picture, &map,
                  &(struct heat_style){
                      title, session->heat.count < session->latency.spans ? sampled : NULL, "ns"});
    TRY(output_close(&session->picture));
    console_say(call->console, "[ stethos latency: wrote %s ]", session->settings.heatmap);
    return NULL;
}

static void put_flame_subtitle(struct buffer *out, const struct latency *latency, bool compares)
{
    put_format(out, "%" PRIu64, latency->counts[PACE_SLOW]);
    if (latency->plan->above) {
        put_format(out, " of %" PRIu64 " took over ", latency->spans);
        put_duration(out, latency->plan->above, 0);
    } else {
        put_text(out, " were timed");
    }
    put_text(out, compares ? "; the baseline is as many of the others" : "");
    u64 lost = quality_lost(&latency->stream->quality);
    if (lost)
        put_format(out, "; %" PRIu64 " events were lost", lost);
}

static struct error *draw_insides(struct latency_session *session, struct invocation *call,
                                  const char *subject)
{
    const char *path = session->settings.timing.flame;
    struct latency *latency = &session->latency;
    struct insides *insides = &latency->insides;
    u64 slow = latency->counts[PACE_SLOW], fast = latency->counts[PACE_FAST];
    if (!latency->totals[PACE_SLOW]) {
        note_warning(call->notes, "none took long enough, so %s is not written.\nLower --above.",
                     path);
        return NULL;
    }
    if (session->settings.compares && !fast)
        note_warning(call->notes, "all were slow, so %s has no comparison.\nRaise --above.", path);
    scoped(folded_deinit) struct folded folded = {0};
    time_split_fold(&insides->pools[PACE_SLOW], &insides->activity, &folded);
    if (session->settings.compares && fast)
        time_split_fold_base(&insides->pools[PACE_FAST], &insides->activity,
                             (double)slow / (double)fast, &folded);
    autofree char *title = xasprintf("Inside %s", subject);
    autobuffer struct buffer subtitle = {0};
    put_flame_subtitle(&subtitle, latency, folded.has_base);
    draw_flame_graph(&session->flame, &folded,
                     &(struct flame_style){.title = title, .subtitle = buffer_string(&subtitle)});
    TRY(output_close(&session->flame));
    console_say(call->console, "[ stethos latency: wrote %s ]", path);
    return NULL;
}

static struct error *conclude(struct latency_session *session, struct invocation *call)
{
    const struct latency_settings *settings = &session->settings;
    struct latency *latency = &session->latency;
    const char *subject = plan_subject(&session->plan, &settings->timing);
    latency_finish(latency);
    autobuffer struct buffer unpaired = {0};
    put_unpaired(&unpaired, latency);
    if (!latency->spans)
        note_warning(call->notes, "nothing was timed for %s.\n%s", subject,
                     unpaired.size ? buffer_string(&unpaired) : "None of its events happened.");
    else if ((settings->raw || session->on_time) && unpaired.size)
        console_say(call->console, "[ stethos latency: %s ]", buffer_string(&unpaired));
    if (session->on_time)
        return NULL;
    if (latency->slowest.count && latency->slowest.items->span.start.stack == EMPTY_STACK)
        note_warning(call->notes, "the recording has no stacks: make it with -g");
    if (settings->json || (!settings->raw && latency->spans))
        print_latency(&session->out, latency, subject, settings->json);
    output_catch_up(&session->out);
    if (!latency->spans)
        return NULL;
    TRY(settings->heatmap ? draw_heat(session, call, subject) : NULL);
    return settings->timing.flame ? draw_insides(session, call, subject) : NULL;
}

// ---- The sink

static struct latency_session *session_of(struct sink *sink)
{
    return container_of(sink, struct latency_session, sink);
}

static struct error *bind_events(struct latency_session *session)
{
    const struct stream *stream = session->latency.stream;
    const char *machine = feature_string(stream->header, FEATURE_ARCH);
    session->is_bound = true;
    if (session->settings.input.path)
        TRY(plan_recorded(&session->plan, &session->settings.timing,
                          *machine ? machine : arch_native()->name));
    TRY(latency_bind(&session->latency));
    if (session->settings.timing.flame && session->latency.why_unsplit)
        return error_remedy(error_new("--flame cannot be drawn: %s", session->latency.why_unsplit),
                            "--slowest shows where the slow ones started.");
    return NULL;
}

// A pipe describes its events as it goes, but before its first sample.
static struct error *begin(struct sink *sink, struct stream *stream)
{
    session_of(sink)->latency.stream = stream;
    return stream->header->piped ? NULL : bind_events(session_of(sink));
}

// Printing a call would make more of them. But our thread may well end someone else's wait.
static bool is_own_call(const struct latency_session *session, const struct moment *moment)
{
    enum latency_kind kind = session->plan.kind;
    return session->own_pid && moment->record.type == PERF_RECORD_SAMPLE &&
           moment->sample.pid == session->own_pid &&
           (kind == LATENCY_OF_CALLS || kind == LATENCY_OF_SYSCALLS);
}

static struct error *time_calls(struct sink *sink, const struct moment *moments, size_t count)
{
    struct latency_session *session = session_of(sink);
    TRY(session->is_bound || moments->kind == MOMENT_OTHER ? NULL : bind_events(session));
    for (const struct moment *moment = moments; session->is_bound && moment < moments + count;
         moment++)
        if (!is_own_call(session, moment))
            latency_see(&session->latency, moment);
    if (session->out.failure)
        sink->wish = SINK_SITS_OUT;
    return NULL;
}

static struct error *flush(struct sink *sink, const struct tick *tick)
{
    output_flush(&session_of(sink)->out);
    return NULL;
}

static struct error *end(struct sink *sink)
{
    return session_of(sink)->is_bound ? NULL : bind_events(session_of(sink));
}

// ---- Sources

static struct error *measure(struct latency_session *session, struct invocation *call)
{
    struct latency_settings *settings = &session->settings;
    TRY(plan_live(&session->plan, &settings->timing, &settings->request, call->notes));
    session->own_pid = getpid();
    if (settings->raw)
        output_make_live(&session->out);
    settings->request.owns_stdout = ((settings->raw || settings->json) && !settings->output) ||
                                    are_the_same(settings->timing.flame, "-");
    if (!*call->words && call->console->terminal)
        console_say(call->console, "[ stethos latency: timing until Ctrl-C ]");
    scoped(live_session_deinit) struct live_session live = {0};
    TRY(live_session_open(
        &live, &settings->request, call->words,
        (struct live_options){.names_kernel = session->plan.slowest || session->plan.pools,
                              .shows_the_end = true,
                              .shown_frames = frames_chosen(settings->input.frames, call)},
        call->notes));
    live.stream.frames.detail.inlines = true;
    TRY(stream_run(&live.stream, NULL, &session->sink));
    call->status = live.status;
    return conclude(session, call);
}

static struct error *read_recording(struct latency_session *session, struct invocation *call)
{
    scoped(recording_close) struct recording recording = {0};
    TRY(input_settings_open(&session->settings.input, call, false, &recording));
    TRY(input_settings_join(&session->settings.input, call, &recording));
    TRY(stream_run(&recording.stream, NULL, &session->sink));
    warn_of_quality(call, &recording, false);
    return conclude(session, call);
}

static void connect_parts(struct latency_session *session)
{
    session->sink = (struct sink){begin, time_calls, flush, end, TAKES_EVERY_RECORD};
    session->latency = (struct latency){&session->plan, .on_span = on_span, .context = session};
}

struct error *time_kernel_function(struct invocation *call, const char *function,
                                   const struct record_request *request,
                                   void (*on_time)(void *context, u64 nanoseconds), void *context)
{
    scoped(session_deinit) struct latency_session session = {.on_time = on_time,
                                                             .context = context};
    session.settings.request = *request;
    session.settings.timing = (struct timing_request){function, .lists_only = true};
    struct error *error = check_settings(&session.settings, *call->words);
    TRY(error ? usage_error(call, error) : NULL);
    connect_parts(&session);
    return measure(&session, call);
}

static struct error *run(struct invocation *call)
{
    scoped(session_deinit) struct latency_session session = {0};
    const struct latency_settings *settings = &session.settings;
    TRY(parse(call, &session.settings));
    connect_parts(&session);
    // Before the run, so that a bad path does not cost its results. Fields may show variables.
    TRY(settings->heatmap ? output_open_file(&session.picture, settings->heatmap) : NULL);
    TRY(settings->timing.flame ? output_open_file(&session.flame, settings->timing.flame) : NULL);
    TRY(output_open_as(&session.out, settings->output ?: "-",
                       settings->timing.by.count || settings->timing.slowest ? FILE_PRIVATE
                                                                             : FILE_PLAIN));
    struct error *error =
        settings->input.path ? read_recording(&session, call) : measure(&session, call);
    if (error && !session.latency.spans) {
        output_abandon(&session.out);
        return error;
    }
    return error_first(error, output_close(&session.out));
}

static const struct command latency_command = {
    .name = "latency",
    .group = GROUP_MEASURE,
    .summary = "Time a function, a system call, disk requests, or the gap between two events",
    .usage = "[-x PROGRAM] FUNCTION,... [OPTION]... [-- COMMAND [ARGUMENT]...]\n"
             "--syscall NAMES | --block [OPTION]... [-- COMMAND [ARGUMENT]...]\n"
             "[-x PROGRAM] --from EVENT --to EVENT [--key FIELDS] [OPTION]... [-- COMMAND "
             "[ARGUMENT]...]",
    .description =
        "Prints the count, mean, percentiles and a histogram when the command ends or on Ctrl-C.\n"
        "Without a command or a target it watches the whole machine. A function is the kernel's\n"
        "unless -x is given, and its probes are removed afterwards.",
    .examples = "stethos latency -x ./app parse -- ./app\n"
                "stethos latency -x ./app parse --by len --slowest 3 -- ./app\n"
                "stethos latency -x ./app parse --above 10ms --flame slow.svg -- ./app\n"
                "stethos latency -x postgres --from %query__start --to %query__done "
                "--by arg1:string\n"
                "stethos latency vfs_read -p 1234\n"
                "stethos latency --syscall read,write -p 1234\n"
                "stethos latency --block -a --heatmap disk.svg -- sleep 60\n"
                "stethos latency --from sched:sched_waking --to sched:sched_switch "
                "--key pid=next_pid -a",
    .options = options,
    .operands = OPERANDS_COMMAND,
    .run = run,
};
COMMAND(latency_command);

// Tracing what runs now.
#include "base/clock.h"
#include "commands/trace/session.h"

#include <errno.h>

#define ROUND (25 * MILLISECOND)
#define BACKLOG (256 * MIB)

static enum event_role role_as_opened(const struct trace_session *session,
                                      const struct recorded_event *event)
{
    const u32_vec *roles = session->context;
    return event->index < roles->count ? roles->items[event->index] : ROLE_HIDDEN;
}

// Learns what no record will tell.
static void survey(struct trace_session *session, struct live_session *live)
{
    const struct trace_settings *settings = session->settings;
    if (live->target.kind == TARGET_CPUS)
        name_running_processes(&live->stream.tasks);
    // A brief process is gone before its cgroup can be read, and is taken to have its parent's.
    if (live->stream.identities.reads_proc) {
        vec_each (thread, &live->target.threads)
            tasks_thread(&live->stream.tasks, thread->pid, thread->tid);
        vec_each (thread, &live->stream.tasks.threads)
            identities_update(&live->stream.identities, &live->stream.tasks, *thread, 0);
    }
    if (settings->request.bpf_source || !session->follower.view ||
        !traces_calls(&settings->selection))
        return;
    vec_each (thread, &live->target.threads)
        if (thread == live->target.threads.items || thread->pid != thread[-1].pid)
            descriptors_survey(&session->follower.descriptors, thread->pid);
}

struct error *trace_live(struct invocation *call, struct trace_settings *settings)
{
    struct record_request *request = &settings->request;
    struct trace_selection *selection = &settings->selection;
    scoped(trace_source_close) struct trace_source source = {0};
    TRY(trace_source_open(&source, selection, request, false, call->notes));
    request->owns_stdout = streq(trace_session_path(settings) ?: "", "-");
    struct live_options options = {
        ROUND, BACKLOG, .names_kernel = selection->events.count || selection->faults,
        .shows_the_end = true, .shown_frames = frames_chosen(settings->input.frames, call)};
    options.names_nothing = !options.names_kernel && !request->sampling.call_graph;
    scoped(live_session_deinit) struct live_session live = {0};
    TRY(live_session_open(&live, request, call->words, options, call->notes));

    scoped(trace_session_deinit) struct trace_session session = {.role_of = role_as_opened,
                                                                 .context = &source.roles};
    TRY(trace_session_open(&session, settings, &source.choice, &live.stream, call->notes));
    survey(&session, &live);
    TRY(stream_run(&live.stream, NULL, &session.sink));
    call->status = live.status;
    u64 lost = trace_session_conclude(&session);
    output_catch_up(&session.out);
    if (lost && !session.out.failure)
        note_warning(call->notes,
                     "%" PRIu64 " events came faster than they were read, and were lost.\n"
                     "Choose fewer with -e, write to a file with -o, or use a larger -m.",
                     lost);
    bool gave_up = session.out.failure == ECANCELED; // the status is still the command's
    struct error *error = output_close(&session.out);
    warn_of(call->notes, gave_up ? take(error) : NULL);
    return error;
}

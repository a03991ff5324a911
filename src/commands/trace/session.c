#include "commands/trace/session.h"

#include "base/clock.h"
#include "host/tasks.h"

#include <unistd.h>

// On a terminal, a call that has lasted this long is shown without waiting for its return.
#define PATIENCE (20 * MILLISECOND)

// ---- Names that no record brings

static void name_from_proc(struct tasks *tasks, struct thread *thread)
{
    autofree char *name = task_name(thread->tid);
    if (name) {
        thread->comm = intern_text(&tasks->comms, name);
        thread->named = true;
    }
}

// The recorder describes processes once their events are on, and by then a short one has gone.
void name_running_processes(struct tasks *tasks)
{
    autovec int_vec pids = {0};
    processes_running(&pids);
    vec_each (pid, &pids)
        name_from_proc(tasks, tasks_thread(tasks, *pid, *pid));
}

// Such as a thread that began on a CPU that is not watched, or whose records were lost.
static void name_stranger(struct trace_session *session, struct thread *thread)
{
    if (likely(thread->named) || thread->tid <= 0 || thread->tid == session->last_sought)
        return;
    session->last_sought = thread->tid;
    name_from_proc(&session->follower.stream->tasks, thread);
}

// ---- The sink

static enum event_role role_in_trace(struct trace_session *session, const struct moment *moment)
{
    if (moment->kind != MOMENT_SELECTED)
        return ROLE_HIDDEN;
    const struct recorded_event *event = moment->sample.event;
    vec_extend(&session->roles, event->index + 1, ROLE_UNDECIDED);
    u32 *known = &session->roles.items[event->index];
    return *known = *known ?: session->role_of(session, event);
}

static void check_output(struct trace_session *session)
{
    if (follower_has_had_enough(&session->follower))
        session->sink.wish = SINK_LEAVES;
    else if (session->out.failure)
        session->sink.wish = SINK_SITS_OUT;
}

static struct error *follow(struct sink *sink, const struct moment *moments, size_t count)
{
    struct trace_session *session = container_of(sink, struct trace_session, sink);
    for (const struct moment *moment = moments; moment < moments + count && !sink->wish; moment++) {
        if (session->is_live && moment->kind != MOMENT_OTHER)
            name_stranger(session, moment->thread);
        follower_see(&session->follower, moment, role_in_trace(session, moment));
        output_drain(&session->out);
        check_output(session);
    }
    return NULL;
}

// The file of a live trace takes its name once the command has started, so that it can be followed
// as it grows.
static struct error *catch_up(struct sink *sink, const struct tick *tick)
{
    struct trace_session *session = container_of(sink, struct trace_session, sink);
    if (sink->wish)
        return NULL;
    TRY(session->is_live ? new_file_publish(&session->out.file, session->view.notes) : NULL);
    if (session->to_terminal && tick->settled > PATIENCE)
        follower_catch_up(&session->follower, tick->settled - PATIENCE);
    output_flush(&session->out);
    check_output(session);
    return NULL;
}

struct error *trace_session_open(struct trace_session *session,
                                 const struct trace_settings *settings,
                                 const struct syscall_choice *choice, struct stream *stream,
                                 struct notes *notes)
{
    session->sink = (struct sink){.records = follow, .tick = catch_up, .takes = TAKES_EVERY_RECORD};
    session->settings = settings;
    session->is_live = stream->images.live;
    session->view = (struct trace_view){
        .view = settings->style.json ? trace_as_json : trace_as_lines,
        .out = &session->out,
        .style = &settings->style,
        .follower = &session->follower,
        .notes = notes,
        .pen.out = &session->out.text,
    };
    session->follower = (struct follower){&settings->following, choice, stream,
                                          settings->summary_only ? NULL : &session->view.view};
    session->follower.tally.mode = settings->style.summary_mode;
    stream->identities.reads_proc |=
        session->is_live && settings->style.summary_mode == TALLY_BY_CGROUP;
    const char *path = trace_session_path(settings);
    if (!path && settings->input.path && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO))
        output_open_paged(&session->out);
    else
        output_open_fd(&session->out, STDERR_FILENO);
    TRY(path ? output_open_as(&session->out, path, settings->input.path ? FILE_PRIVATE : FILE_LOG)
             : NULL);
    session->to_terminal = isatty(session->out.fd);
    if (session->is_live)
        output_make_live(&session->out);
    return NULL;
}

u64 trace_session_conclude(struct trace_session *session)
{
    const struct trace_settings *settings = session->settings;
    struct follower *follower = &session->follower;
    follower_finish(follower);
    tally_sort(&follower->tally);
    if (settings->following.tallies)
        print_trace_summary(&session->out, &settings->style, &follower->tally);
    if (settings->tool_stats)
        put_format(&session->out.text,
                   "Stats:\n  vfs_getname : %" PRIu64 "\n proc_getname: %" PRIu64 "\n",
                   follower->named_by_kernel, follower->descriptors.lookups);
    // What was lost after --max-events is missed by nobody.
    u64 lost = follower_has_had_enough(follower) ? follower->lost
                                                 : quality_lost(&follower->stream->quality);
    if (lost)
        session->view.view.loss(&session->view.view, NULL, lost);
    return lost;
}

void trace_session_deinit(struct trace_session *session)
{
    vec_free(&session->roles);
    follower_deinit(&session->follower);
    buffer_free(&session->view.pen.scratch);
    output_abandon(&session->out);
}

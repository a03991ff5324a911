#include "commands/trace/session.h"

#include <unistd.h>

struct error *trace_session_open(struct trace_session *session,
                                 const struct trace_settings *settings,
                                 const struct syscall_choice *choice, struct stream *stream,
                                 const struct tracepoints *formats, struct notes *notes)
{
    session->settings = settings;
    session->view = (struct trace_view){
        .view = settings->style.json ? trace_as_json : trace_as_lines,
        .out = &session->out,
        .style = &settings->style,
        .follower = &session->follower,
        .notes = notes,
        .pen.out = &session->out.text,
    };
    session->follower = (struct follower){&settings->following, choice, stream, formats,
                                          settings->summary_only ? NULL : &session->view.view};
    const char *path = trace_session_path(settings);
    if (!path && settings->input.path && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO))
        output_open_paged(&session->out);
    else
        output_open_fd(&session->out, STDERR_FILENO);
    return path
               ? output_open_as(&session->out, path, settings->input.path ? FILE_PRIVATE : FILE_LOG)
               : NULL;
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
    follower_deinit(&session->follower);
    buffer_free(&session->view.pen.scratch);
    output_abandon(&session->out);
}

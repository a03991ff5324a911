// The sink of trace: a follower joined to its view and its output.
#pragma once

#include "commands/trace/settings.h"

// Zero-initialise it, and do not move it once it is open.
struct trace_session {
    struct sink sink;
    // What an event's samples are to the trace. It is asked once for each event.
    enum event_role (*role_of)(const struct trace_session *session,
                               const struct recorded_event *event);
    const void *context; // for that
    bool is_live;
    u32_vec roles;
    bool to_terminal;
    i32 last_sought; // the thread whose name was last looked for in /proc
    const struct trace_settings *settings;
    struct output out;
    struct trace_view view;
    struct follower follower;
};

MUST_CHECK struct error *trace_session_open(struct trace_session *session,
                                            const struct trace_settings *settings,
                                            const struct syscall_choice *choice,
                                            struct stream *stream, struct notes *notes);
// Puts in the output what ends a trace, and returns how many events were lost.
u64 trace_session_conclude(struct trace_session *session);
void trace_session_deinit(struct trace_session *session);

// From /proc, for a live trace of every CPU.
void name_running_processes(struct tasks *tasks);

// NULL for standard error, where perf too keeps its lines out of the command's way.
static inline const char *trace_session_path(const struct trace_settings *settings)
{
    return settings->output ?: settings->style.json ? "-" : NULL;
}

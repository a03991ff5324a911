// A follower joined to its view and its output.
#pragma once

#include "commands/trace/settings.h"

// Zero-initialise it, and do not move it once it is open.
struct trace_session {
    const struct trace_settings *settings;
    struct output out;
    struct trace_view view;
    struct follower follower;
};

MUST_CHECK struct error *trace_session_open(struct trace_session *session,
                                            const struct trace_settings *settings,
                                            const struct syscall_choice *choice,
                                            struct stream *stream,
                                            const struct tracepoints *formats, struct notes *notes);
// Puts in the output what ends a trace, and returns how many events were lost.
u64 trace_session_conclude(struct trace_session *session);
void trace_session_deinit(struct trace_session *session);

// NULL for standard error, where perf too keeps its lines out of the command's way.
static inline const char *trace_session_path(const struct trace_settings *settings)
{
    return settings->output ?: settings->style.json ? "-" : NULL;
}

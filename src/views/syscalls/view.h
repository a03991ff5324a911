// What `trace` prints: the lines of `perf trace`, or JSON Lines.
#pragma once

#include "analysis/syscalls/follower.h"
#include "probes/registry.h"
#include "views/output.h"
#include "views/syscalls/pen.h"

struct trace_style {
    bool json;
    bool full_times, no_comm;
    bool no_durations; // no calls are shown, so their column is left out
    bool verbose;
    bool errnos, runtimes, no_percentiles; // in the summary
    enum tally_mode summary_mode;
};

// Zero-initialise all but `out`, `style`, `follower` and `notes`, and set `view` to one of the two.
struct trace_view {
    struct follower_view view;
    struct output *out;
    const struct trace_style *style;
    const struct follower *follower;
    struct notes *notes;
    struct value_writer pen;
};

extern const struct follower_view trace_as_lines, trace_as_json;

// Starts the JSON object for something that a thread did.
void open_trace_object(struct json *json, const char *type, const char *comm, i32 pid, i32 tid);

// The tally must be sorted.
void print_trace_summary(struct output *out, const struct trace_style *style,
                         const struct syscall_tally *tally);

// An event's format, or NULL.
static inline const struct tracepoint *trace_view_format(const struct trace_view *view,
                                                         const struct recorded_event *event)
{
    return event->attr.type == PERF_TYPE_TRACEPOINT
               ? tracepoints_find(&view->follower->stream->tracepoints, event->attr.config)
               : NULL;
}

// Or NULL. A probe for one run goes by the name that it would have if it stayed.
static inline const char *trace_event_name(const struct recorded_event *event,
                                           const struct tracepoint *format)
{
    bool is_renamed = event->name && !strchr(event->name, ':');
    return format && !is_renamed && !starts_with(format->name, TEMPORARY_GROUP) ? format->name
                                                                                : event->name;
}

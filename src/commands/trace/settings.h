// What the files of the trace command share.
#pragma once

#include "capture/syscalls/tap.h"
#include "commands/cli/input_options.h"
#include "record/recorder.h"
#include "views/syscalls/view.h"

enum {
    FAULTS_MAJOR = 1 << 0,
    FAULTS_MINOR = 1 << 1,
};

// A word of -e that names no system call. What it means depends on whether a file is being read.
struct event_word {
    char *text;
    const char *filter; // or NULL
};

// What to trace.
struct trace_selection {
    struct syscall_words calls;
    VEC(struct event_word) events;
    size_t latest; // the first of the events that the last -e gave
    enum choice syscalls;
    unsigned faults;
    u64 string_limit;
    int_vec excluded; // processes and threads
    bool runtimes, times_only, no_bpf;
};

struct trace_settings {
    struct trace_selection selection;
    struct record_request request;
    struct input_settings input;
    struct follower_options following;
    struct trace_style style;
    const char *output;
    bool summary_only, with_summary, tool_stats;
};

// ---- selection.c

// For an OPTION_GROUP on a `struct trace_selection`: -e, --filter, --no-syscalls, ….
extern const struct option trace_selection_options[];
option_parser option_faults; // unsigned

void trace_selection_deinit(struct trace_selection *selection);
MUST_CHECK struct error *trace_selection_check(const struct trace_selection *selection);
bool traces_calls(const struct trace_selection *selection);

// The live source of what is selected. Zero-initialise it.
struct trace_source {
    struct syscall_choice choice;
    struct tap tap;
    u32_vec roles; // enum event_role, for each event
};

// Puts the events in the request, and excludes this process.
MUST_CHECK struct error *trace_source_open(struct trace_source *source,
                                           struct trace_selection *selection,
                                           struct record_request *request, bool for_file,
                                           struct notes *notes);
void trace_source_close(struct trace_source *source);

// ---- record.c

extern const struct command trace_record_command;

// ---- live.c and recorded.c

MUST_CHECK struct error *trace_live(struct invocation *call, struct trace_settings *settings);
MUST_CHECK struct error *trace_recorded(struct invocation *call, struct trace_settings *settings);

// What stat was asked to do, and the parts of the command that act on it.
#pragma once

#include "capture/control.h"
#include "commands/cli/command.h"
#include "commands/stat/display.h"

struct stat_settings {
    struct event_list events;
    struct target_request target;
    struct control_request control;
    struct display display;
    string_vec metric_names;
    const char *metrics_directory;
    struct metric_choice metrics;
    const char *each_cgroup;
    int detail, topdown_level;
    bool topdown, no_events, all_user, all_kernel, no_inherit;

    int runs; // 0 for until interrupted; RUNS_UNSAID if -r was not given
    bool compare, sync;
    double fail_above;          // NAN for no gate
    bool until_settled;         // `runs` is only the most
    const char *before, *after; // shell commands around each run
    u64 interval, timeout;      // nanoseconds, or 0
    u64 most_intervals;

    bool records; // as `stat record`
    const char *output;
    bool append;
    int log_fd;
};

enum {
    RUNS_UNSAID = -1
};

// Refuses options that contradict each other, and settles what they leave open.
MUST_CHECK struct error *stat_check(struct stat_settings *settings, char *const *operands);
// Completes the list of events: the default set, -d, the metrics' own.
MUST_CHECK struct error *stat_choose_events(struct stat_settings *settings,
                                            const struct target *target, struct notes *notes);
MUST_CHECK struct error *stat_measure(struct stat_settings *settings, struct invocation *call);
// `stat report`, whose options are the words that are left.
MUST_CHECK struct error *stat_report(struct invocation *call);

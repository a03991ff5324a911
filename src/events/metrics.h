// Figures worked out from several events, for `stat -M` and `stat --topdown`. Ours use only events
// that the kernel names, so they mean the same on every CPU that has them. A vendor's come from
// files.
#pragma once

#include "events/event.h"
#include "events/formula.h"
#include "events/metric_files.h"

// factor × above ÷ below. Those two are sums such as "a-b+d", where a is the first of `events`,
// and t is the elapsed time in seconds.
struct metric {
    const char *name;
    const char *group;
    const char *events;
    const char *above, *below;
    double factor;
    const char *unit; // "%" or NULL
    const char *description;
};

// The last has no name. A name may come several times: the first whose events exist here counts.
extern const struct metric metrics[];

#define TOPDOWN_GROUP "TopdownL1"

// A metric whose events are in a list, as consecutive families. Those are its formula's operands,
// from the second on: the first is the elapsed time.
struct metric_use {
    const char *name, *events;
    const struct formula_step *steps;
    u32 step_count, family_count;
    u32 first_family;
    u32 beside; // which of its families it is shown with
    double factor;
    bool is_percentage;
    bool takes_raw_counts; // as perf's formulas do: nanoseconds of a clock, not milliseconds
};

typedef VEC(struct metric_use) metric_uses;

// One of ours, whose events come first. Its formula goes into the arena.
struct metric_use metric_use_of(const struct metric *metric, struct arena *arena);

// Zero-initialise it.
struct metric_choice {
    metric_uses uses;
    struct metric_files files; // read them first, if there are any
    bool has_whole_cores;      // all that runs on them is counted
    bool targets_cpus;         // and not tasks
    struct arena arena;
};

void metric_choice_deinit(struct metric_choice *choice);
// Adds the metric or group of this name, in any case, and appends the events that it needs. The
// files come before our own metrics.
MUST_CHECK struct error *metrics_add(struct metric_choice *choice, struct event_list *events,
                                     const char *name);
// The same for the top-down metrics down to a level.
MUST_CHECK struct error *metrics_add_topdown(struct metric_choice *choice,
                                             struct event_list *events, int level);
// Whether this machine's PMUs name the events. It may still be unable to count them.
bool metric_is_offered(const struct metric *metric);

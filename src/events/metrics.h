// Figures worked out from several events, for `stat -M` and `stat --topdown`. They use only events
// that the kernel names, so they mean the same on every CPU that has them.
#pragma once

#include "events/event.h"

// factor × above ÷ below. Those two are sums such as "a-b+d", where a is the first of `events`,
// and t is the elapsed time in nanoseconds.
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

// A metric whose events are in a list, as consecutive families.
struct metric_use {
    const struct metric *metric;
    u32 first_family;
};

typedef VEC(struct metric_use) metric_uses;

// Adds the metric or group of this name, in any case, and appends the events that it needs.
MUST_CHECK struct error *metrics_add(metric_uses *uses, struct event_list *events,
                                     const char *name);
// Whether this machine's PMUs name the events. It may still be unable to count them.
bool metric_is_offered(const struct metric *metric);

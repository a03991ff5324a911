// Everything that -e and -M accept on this machine.
#pragma once

#include "base/notes.h"
#include "events/tracepoint.h"

enum entry_kind {
    ENTRY_HARDWARE,
    ENTRY_SOFTWARE,
    ENTRY_TOOL,
    ENTRY_CACHE,
    ENTRY_PMU,
    ENTRY_VENDOR,
    ENTRY_FORM, // not an event, but a way to write one
    ENTRY_TRACEPOINT,
    ENTRY_METRIC,
    ENTRY_METRIC_GROUP, // only if that kind is asked for, since each metric names its own
    ENTRY_KINDS,
};

// All but the name may be NULL.
struct catalogue_entry {
    enum entry_kind kind;
    const char *name, *alias, *description;
    const char *pmu;
    const char *encoding; // a PMU event's terms, or a metric's events
    const char *scale, *unit;
    const char *group; // of a metric
    const struct tracepoint *tracepoint;
};

struct catalogue {
    VEC(struct catalogue_entry) entries; // by kind
    struct arena strings;
    struct tracepoints tracepoints;
};

// An entry is wanted if it is of one of the kinds or matches one of the patterns; or if neither is
// given. A pattern is a glob or a part of a name, and one with a colon is for tracepoints.
struct catalogue_query {
    unsigned kinds; // a bit for each
    string_vec patterns;
    bool with_formats; // fill in `tracepoint`
};

// Adds a word from the command line: the name of a kind, or else a pattern.
void catalogue_query_add(struct catalogue_query *query, const char *word);
// Fails if tracepoints were asked for and cannot be read; for a wider query, only warns.
MUST_CHECK struct error *catalogue_fill(struct catalogue *catalogue,
                                        const struct catalogue_query *query, struct notes *notes);
void catalogue_deinit(struct catalogue *catalogue);

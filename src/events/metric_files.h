// A CPU maker's metrics and events, from a directory of the JSON files that perf is built from:
// one of those under tools/perf/pmu-events/arch in Linux's source.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"

struct listed_metric {
    const char *name, *formula;
    const char *groups; // apart by semicolons
    const char *scale;  // a number and a unit, as in "100%"; or ""
    const char *pmu;    // on a hybrid CPU; else ""
};

struct listed_event {
    const char *name;
    const char *pmu;   // "" for the core's
    const char *terms; // "event=0x3c,umask=0x1"
};

// Zero-initialise it.
struct metric_files {
    VEC(struct listed_metric) metrics;
    VEC(struct listed_event) events;
    struct arena texts;
    // What the architecture defines for all its CPUs, which their files may refer to; or NULL.
    struct metric_files *standard;
};

MUST_CHECK struct error *metric_files_read(struct metric_files *files, const char *directory);
// Adds what the text of one file has.
MUST_CHECK struct error *metric_files_parse(struct metric_files *files, const char *text,
                                            size_t size);
void metric_files_deinit(struct metric_files *files);

// By name, in any case, and if several PMUs have it, that of `pmu`. NULL if there is none.
const struct listed_metric *listed_metric(const struct metric_files *files, const char *name,
                                          const char *pmu);
const struct listed_event *listed_event(const struct metric_files *files, const char *name,
                                        const char *pmu);
bool metric_is_in_group(const struct listed_metric *metric, const char *group);

// Performance monitoring units, as sysfs describes them. Each has a `type` for the attr, `format/`
// files that say which bits of the config a term sets, and `events/` files that name sets of terms.
#pragma once

#include "events/event.h"

struct pmu {
    char *name;
    char *directory;
    u32 type;
    bool is_core;
    bool is_hybrid; // one of several kinds of core
    int_vec cpus;   // empty for all
};

struct pmu_list {
    struct pmu *items; // the cores first
    size_t count, capacity;
    size_t cores; // more than one on a hybrid CPU
};

void pmu_list_read(struct pmu_list *pmus);
// Reads only the cores' PMUs, which is quicker on a server that has hundreds of others.
void pmu_list_read_cores(struct pmu_list *pmus);
void pmu_list_free(struct pmu_list *pmus);

// Whether a user means this PMU by `pattern`: "imc" and "uncore_imc" both stand for uncore_imc_0.
bool pmu_matches(const struct pmu *pmu, const char *pattern);

// A named event. Its strings are for pmu_alias_free(); all but `terms` may be NULL.
struct pmu_alias {
    char *terms, *unit, *scale;
};

void pmu_alias_names(const struct pmu *pmu, string_vec *names);
// Finds a PMU's named event, ignoring case.
bool pmu_alias_find(const struct pmu *pmu, const char *name, struct pmu_alias *alias);
bool pmu_has_alias(const struct pmu *pmu, const char *name);
void pmu_alias_free(struct pmu_alias *alias);

// Where a term's value goes: into the set bits of `mask`, lowest first, of config, config1 or so
// on.
struct pmu_format {
    unsigned word;
    u64 mask;
};

void pmu_format_names(const struct pmu *pmu, string_vec *names);
bool pmu_format_find(const struct pmu *pmu, const char *name, struct pmu_format *format);
MUST_CHECK struct error *pmu_format_store(struct pmu_format format, u64 value,
                                          struct perf_event_attr *attr);

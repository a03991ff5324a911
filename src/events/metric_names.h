// What the names in a vendor's formula mean on this machine: other metrics, events, and facts such
// as #SMT_on.
#pragma once

#include "base/interner.h"
#include "events/formula.h"
#include "events/metric_files.h"

// Fill in the first three fields, and zero the rest.
struct metric_compiler {
    const struct metric_files *files;
    bool has_whole_cores; // all that runs on them is counted
    bool targets_cpus;    // and not tasks

    struct formula_builder builder;
    struct interner events; // by operand, as -e takes them

    // The rest is private.
    const char *pmu;
    struct map step_of_metric;
};

// Leaves the pruned formula in `builder`.
MUST_CHECK struct error *metric_compile(struct metric_compiler *compiler,
                                        const struct listed_metric *metric);
void metric_compiler_deinit(struct metric_compiler *compiler);

// For a recording that was made from sums, such as a store's (profile/labelled/replay.h). Each of
// its records stands for the samples that one task had with one stack in one interval. The record
// has the stack and their whole period; the rest is here, under the number in its `cgroup`.
#pragma once

#include "base/interner.h"
#include "perfdata/sample.h"
#include "stream/tasks.h"

// The labels that stethos gives. One that does not apply is absent.
#define LABEL_HOST "host"
#define LABEL_SERVICE "service" // its systemd service without the ending, or else its process
#define LABEL_PROCESS "process" // the name of its main thread
#define LABEL_CGROUP "cgroup"
#define LABEL_CONTAINER "container"
#define LABEL_UNIT "unit"
#define LABEL_CMDLINE "cmdline" // only when asked for

struct summary_task {
    struct thread thread;
    u32 labels; // the id of a set
};

struct summary_row {
    u32 task;
    u32 repeats; // see struct sample
    bool is_truncated, is_unsampled;
};

struct summary {
    u64 step; // the usual length of an interval, in whose middle its records are
    VEC(struct summary_row) rows;
    VEC(struct summary_task) tasks;
    struct interner texts;
    struct map values; // ids of texts, by a set and the id of a key
    struct map keys;   // that any set has
};

void summary_destroy(struct summary *summary);

void summary_set_label(struct summary *summary, u32 set, const char *key, const char *value);
// Whether any sample has this label.
bool summary_has_label(const struct summary *summary, const char *key);
// The value for a sample, or "". Equal values are equal pointers.
const char *summary_label(const struct summary *summary, const struct sample *sample,
                          const char *key);

static inline const struct summary_row *summary_row(const struct summary *summary,
                                                    const struct sample *sample)
{
    return &summary->rows.items[sample->cgroup];
}

// Completes a decoded sample, and returns its thread. All threads share the process that the
// records name, which has their mappings, so this holds only until the next call.
struct thread *summary_apply(struct summary *summary, struct sample *sample,
                             struct process *process);

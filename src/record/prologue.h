// Records that describe what existed before a recording's first sample: the kernel only reports
// changes.
#pragma once

#include "capture/target.h"
#include "stream/tasks.h"

struct prologue {
    struct buffer *out;
    const struct recorded_event *event; // the one that reports mappings
    u64 timeout;                        // for reading those of one process; 0 for none
    struct notes *notes;
    u64 time; // of the records; 0 puts them before all others
};

// From /proc: the kernel with its modules and BPF programs, and the target's threads and mappings.
void prologue_from_host(const struct prologue *prologue, struct target *target,
                        const char *command);
// From what has been recorded so far, for a file that carries on from another.
void prologue_from_tasks(const struct prologue *prologue, const struct tasks *tasks);
// One mapping, which is the kernel's if its process is -1.
void prologue_put_mapping(const struct prologue *prologue, const struct mapping_record *mapping);

// Describes compiled code in the only form that perf reads: each piece as an ELF file of its own,
// mapped over the runtime's memory just before a sample needs it.
#pragma once

#include "perfdata/sample.h"
#include "symbols/frames.h"
#include "symbols/space.h"

struct jitted {
    const struct header *header;
    const char *output;       // where the jitdump is gone, the files go beside this one
    struct buffer *records;   // gets the mappings
    struct buffer *build_ids; // gets an entry for each file

    // The rest is private.
    string_vec written;
    struct map written_by_code;
    VEC(struct space) shown; // for each process, what is mapped; a bias is the address of its code
    struct map shown_by_pid;
};

// Adds a mapping if one is needed for perf to find the code that a frame of `sample` was in.
MUST_CHECK struct error *jitted_map(struct jitted *jitted, const struct frame *frame,
                                    const struct sample *sample);
// Call these for the recording's own mappings and forks, which change what a reader sees.
void jitted_unmap(struct jitted *jitted, i32 pid, u64 start, u64 size);
void jitted_fork(struct jitted *jitted, const struct task_record *fork);
void jitted_deinit(struct jitted *jitted);

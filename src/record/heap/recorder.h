// Makes a recording of heaps: see docs/heap.md.
//
// A live session reports the tasks and their mappings. The calls that a sampler has chosen come
// among those records, from the lanes of the preloaded sampler or from probes. A sink walks their
// stacks, keeps the books, and writes the samples of the four events that readers see.
#pragma once

#include "capture/heap/lanes.h"
#include "record/heap/coverage.h"
#include "record/heap/samples.h"
#include "record/heap/shortcuts.h"
#include "record/session.h"

struct heap_request {
    struct record_request record; // of which only the target and the output are filled in
    u64 interval;                 // see pacer_init()
    bool uses_probes;
};

// Zero-initialise it.
struct heap_recorder {
    struct live_session session;
    struct heap_books books;
    struct heap_writer writer;
    struct heap_coverage coverage;
    struct quality quality; // of the allocations that were sampled
    u64 resident_max;

    // The rest is private.
    struct sink sink;
    struct heap_request *request;
    char *const *command_line;
    struct lanes lanes;
    struct heap_probes probes;
    struct heap_losses *losses;
    struct heap_pacer *pacer;
    struct recorded_event walked; // describes a call of the lanes as a sample with a stack
    struct runtimes runtimes;     // for those walks
    struct callchain callchain;
    struct shortcuts shortcuts;
    struct buffer levels; // see stream/heap_history.h
    u64 flushed_at;
    u64 level_due, resident_due, doubt_due;
    u64 records_lost_at, unknown_bytes;
    u64 round_began; // by this thread's CPU time
    u32 round_calls;
    bool is_swamped, was_swamped; // for the rest of this round; ever
};

// Records until the command or the target ends, or a signal comes. Deinitialise it in any case.
MUST_CHECK struct error *heap_recorder_run(struct heap_recorder *recorder,
                                           struct heap_request *request, char *const *command,
                                           char *const *command_line, struct notes *notes);
void heap_recorder_deinit(struct heap_recorder *recorder);

// ---- For the recorder's own files

// From calls.c: takes in a sample that is a call of an allocator.
void heap_take_call(struct heap_recorder *recorder, const struct moment *moment);
// From processes.c: takes in a fork, an exec, an exit or a mapping, and ignores other records.
void heap_take_task_record(struct heap_recorder *recorder, const struct moment *moment);
// Drops the blocks whose frees may have been lost by `time`.
void heap_doubt_process(struct heap_recorder *recorder, struct heap_process *process, u64 time);
// If it `leaves` its blocks, they are in heap-live.
void heap_end_process(struct heap_recorder *recorder, struct heap_process *process, bool leaves);

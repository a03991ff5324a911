// What each process holds now, and what it held at its peak, by the samples of its allocations.
//
// A sample that was thinned out (capture/heap/pacer.h) may stand for gigabytes, although blocks
// like it each live for an instant. It would make a false peak. So it counts for the *level* of its
// process as if it had not been thinned, until it has lived for a while and is *mature*.
#pragma once

#include "base/clock.h"
#include "capture/heap/probes.h"
#include "record/heap/sites.h"

#define SHORT_LIFE (100 * MILLISECOND)

typedef VEC(struct held_block) held_block_vec;

// A file's code, which a process mapped.
struct heap_code {
    struct mapping_record mapping;
    u32 generation; // the last in which it was there
};

struct heap_stack {
    u32 site;
    u32 walks;
    bool is_truncated;
};

// Blocks of one stack and thread that were allocated close together, and make one sample.
struct heap_lot {
    u32 stack;
    i32 tid;
    u64 time, bytes;
    double blocks;
    u8 event; // enum heap_event
};

struct heap_lots {
    VEC(struct heap_lot) list;
    struct map by_key;
};

// What a thread gave up in a call that may fail.
struct resized_block {
    struct held_block block;
    i32 resizer;
    bool is_mapping;
};

struct heap_process {
    i32 pid;
    u64 serial;         // which no other has had
    struct map threads; // that have not exited, as a set
    struct ledger blocks;
    held_block_vec mappings; // in order, and never overlapping
    u64 peak_time;
    held_block_vec departed; // held at the peak, and freed since

    // For record/heap/samples.h.
    struct interner stacks;
    VEC(struct heap_stack) stack_facts;
    struct heap_lots allocated; // that have yet to be written
    VEC(struct heap_code) code, replaced_code;
    u32 generation; // how often code has replaced other code

    // For record/heap/coverage.h.
    const char *name;                     // of its program, or NULL so far
    const char *obstacle, *probe_failure; // why it may not be sampled in either way, or NULL
    bool is_sampled;

    u64 doubted_until; // the last time that was given to books_doubt()

    // The rest is private.
    VEC(struct resized_block) resizing; // of each thread's last such call
    u64 sure, added;                    // the level is their sum; the second is due to thinning
    unsigned __int128 added_squares;
    double peak_score;
};

struct young_block {
    i32 pid;
    u64 address, time;
};

// Zero-initialise them.
struct heap_books {
    struct heap_sites sites;
    struct heap_estimate allocated, peak, left; // the last two, of the processes that have ended
    u64 level, held_samples;                    // of those that run
    u64 now;
    VEC(struct heap_process *) processes;

    // The rest is private.
    struct map by_pid;
    u64 opened;
    VEC(struct young_block) young;
    size_t first_young;
};

// NULL if there is none.
struct heap_process *books_find(const struct heap_books *books, i32 pid);
struct heap_process *books_open_process(struct heap_books *books, i32 pid);
// What it still holds counts as left behind, unless it is gone with an exec.
void books_close_process(struct heap_books *books, struct heap_process *process, bool leaves);
void books_deinit(struct heap_books *books);

// Call it before each change. `now` then moves on by a nanosecond at least.
void books_pass_time(struct heap_books *books, u64 time);

void books_allocate(struct heap_books *books, struct heap_process *process,
                    const struct held_block *block);
void books_map(struct heap_books *books, struct heap_process *process,
               const struct held_block *block);
// `resizer` is the thread, if the call may yet fail; or else 0.
void books_free(struct heap_books *books, struct heap_process *process, u64 address, i32 resizer);
void books_unmap(struct heap_books *books, struct heap_process *process, u64 address, u64 size,
                 i32 resizer);
// Forgets what was allocated until `time`, because its free may have been lost. `probes` know which
// blocks are still held, and may be NULL. Returns the bytes whose fate is unknown.
u64 books_doubt(struct heap_books *books, struct heap_process *process, u64 time,
                const struct heap_probes *probes);
// Says that the thread's call has failed.
void books_keep(struct heap_books *books, struct heap_process *process, i32 tid);
// Whether the thread's last such call gave anything up.
bool books_is_resizing(const struct heap_process *process, i32 tid);

// Whether a block that is held or has departed was there at the peak; if so, as what.
bool books_was_at_peak(const struct heap_process *process, const struct held_block *block,
                       struct held_block *counted);

// Runs the statement for each block and mapping that is held.
#define each_held(block, process, statement)    \
    do {                                        \
        ledger_each (block, &(process)->blocks) \
            statement;                          \
        vec_each (block, &(process)->mappings)  \
            statement;                          \
    } while (0)

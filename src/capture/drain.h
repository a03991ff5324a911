// Empties the kernel's rings on a thread of its own. That thread does nothing slow, so unwinding,
// naming and writing can fall behind without a sample being lost. The drain is a record source,
// which gives what it has gathered in rounds.
#pragma once

#include "capture/pieces.h"
#include "capture/sampler/sampler.h"

#include <pthread.h>

typedef VEC(struct block *) block_vec;

struct drain_options {
    struct images *pinning;  // holds mapped files, within milliseconds of their mapping; or NULL
    struct sampler *sampler; // which need not be loaded
    u64 round_longest;       // 0 for the usual
    size_t backlog;          // bytes that may be on their way through the reader; 0 for the usual
    bool follows_tasks;      // so a sample of no known task is not the target's
    bool keeps_copy_time;    // in the samples' periods: see repay_copying()
};

// What became of the samples of an event that are not handed out.
struct drain_losses {
    _Atomic u64 lost;      // the reader was too far behind
    _Atomic u64 discarded; // they were not the target's, or were of our own copying
};

// For each ring.
struct ring_reader {
    struct assembly assembly;
    u64 debt;          // see repay_copying()
    u64 lost, lost_at; // samples that no record has reported yet, and the time of the last
};

struct drain {
    struct record_source source; // ask it for records only as far as drain_rounds() promises
    int fd;                      // readable when there may be rounds
    u64 settled; // once the promised rounds are read and ordered, no older record is to come
    struct drain_losses *losses; // for each event
    _Atomic u64 copy_time;       // nanoseconds that BPF has spent on copying stacks
    _Atomic u64 repaid_time;     // those of them that no sample stands for
    _Atomic u64 round_max;       // its reader may set this to have shorter rounds; or 0

    // The rest is private.
    struct drain_options options;
    const struct rings *rings;
    const struct header *header;
    pthread_t thread;
    _Atomic bool running;
    int wake_fd;
    struct block *filling;
    u8 *spare, *mended;
    struct ring_reader *readers;
    size_t assembled;        // bytes in their assemblies
    const struct ring *ring; // being read
    size_t gathered;         // bytes in this round
    u64 began, round_ended;

    pthread_mutex_t lock;
    block_vec handed_over;
    size_t rounds_handed_over;
    _Atomic size_t bytes_out; // of the blocks that were handed over and are still in use
    u64 passes_began[2];      // the last of the latest round, and of the one before

    block_vec reading;
    block_vec lent; // read, and perhaps still held by others
    size_t read_blocks, read_bytes;
};

// `header` describes the events as they were opened. Zero-initialise the drain, and deinitialise it
// whether or not this works.
MUST_CHECK struct error *drain_start(struct drain *drain, const struct rings *rings,
                                     const struct header *header, struct drain_options options);
// How many more rounds the source can now give.
size_t drain_rounds(struct drain *drain);
// Copies records of our own into the source, ahead of those that the next drain_rounds() makes
// available.
void drain_prepend(struct drain *drain, const void *records, size_t size);
// Asks for a round now, instead of when one is due.
void drain_hurry(struct drain *drain);
// Empties the rings one last time. The source then gives all that is left, and its end.
void drain_stop(struct drain *drain);
// Does nothing if it is still zeroed.
void drain_deinit(struct drain *drain);

// The copy that BPF made for a sample that came from a drain, or NULL.
const struct stack_copy *drain_stack_copy(const struct record *record);

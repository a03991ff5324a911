// Empties the rings on a thread that does nothing slow, so that unwinding, naming and the disk can
// take their time without a sample being lost. What it gathers comes out as rounds of records.
#pragma once

#include "capture/pieces.h"

#include <pthread.h>

typedef VEC(struct block *) block_vec;

struct drain {
    struct record_source source; // ask it for records only as far as drain_rounds() promises
    int fd;                      // readable when there may be rounds
    // Set it before starting to have mapped files held, within milliseconds of their mapping.
    struct images *pinning;
    u64 round_longest;   // likewise, or leave it 0 for the usual
    size_t waiting_most; // the same: bytes that may wait for the reader
    u64 settled; // once the promised rounds are read and ordered, no older record is to come

    // The rest is private.
    const struct rings *rings;
    const struct header *header;
    pthread_t thread;
    _Atomic bool running;
    int wake_fd;
    struct block *filling;
    u8 *spare;
    struct assembly *assemblies;
    const struct ring *ring; // being read
    size_t gathered;         // bytes in this round
    u64 round_ended;

    pthread_mutex_t lock;
    block_vec handed_over;
    size_t rounds_handed_over, bytes_waiting;
    u64 passes_began[2]; // the last of the latest round, and of the one before

    block_vec reading;
    size_t read_blocks, read_bytes;
};

// `header` describes the events as they were opened. Zero-initialise the drain, and deinitialise it
// whether or not this works.
MUST_CHECK struct error *drain_start(struct drain *drain, const struct rings *rings,
                                     const struct header *header);
// How many more rounds the source can now give.
size_t drain_rounds(struct drain *drain);
// Puts records of our own first. Call it before drain_rounds().
void drain_prepend(struct drain *drain, const void *records, size_t size);
// Asks for a round now, instead of when one is due.
void drain_hurry(struct drain *drain);
// Empties the rings one last time. The source then gives all that is left, and its end.
void drain_stop(struct drain *drain);
// A zeroed one is left alone.
void drain_deinit(struct drain *drain);

// The copy that BPF made for a sample that came from a drain, or NULL.
const struct stack_copy *drain_stack_copy(const struct record *record);

// Empties the kernel's rings on threads of its own, its shards. They do nothing slow, so naming and
// writing can fall behind without a sample being lost. The drain is a record source, which gives
// what they have gathered in rounds.
//
// If its reader falls too far behind, samples are lost. Other records are still taken, until they
// have doubled the backlog.
#pragma once

#include "capture/pieces.h"
#include "capture/sampler/sampler.h"

#include <pthread.h>

typedef VEC(struct block *) block_vec;

// Walks stacks on the shards' threads, while they are in the cache. `shard` is below SHARDS_MAX.
struct early_walker {
    void (*begin_pass)(struct early_walker *walker, size_t shard);
    // Returns what is to be kept in place of the stack, valid until the shard's next call; or no
    // bytes, to keep the stack. `copy` is NULL if the stack is in the sample.
    struct bytes (*walk)(struct early_walker *walker, size_t shard, const struct sample *sample,
                         const struct stack_copy *copy);
};

struct drain_options {
    struct images *pinning;  // holds mapped files, within milliseconds of their mapping; or NULL
    struct sampler *sampler; // which need not be loaded
    struct early_walker *walker; // or NULL
    u64 round_longest;           // 0 for the usual
    u64 look_every;              // for mapped files to hold; 0 for the usual
    size_t backlog;       // bytes that may be on their way through the reader; 0 for the usual
    int realtime;         // the shards' priority under SCHED_FIFO; 0 to leave them ordinary threads
    bool has_strangers;   // whose files must not be held, so that is left to its reader
    bool follows_tasks;   // so a sample of no known task is not the target's
    bool keeps_copy_time; // in the samples' periods: see repay_copying()
};

// What became of the samples of an event that are not handed out.
struct drain_losses {
    _Atomic u64 lost;      // the reader was too far behind
    _Atomic u64 discarded; // they were not the target's, or were of our own copying
};

struct drain {
    struct record_source source; // ask it for records only as far as drain_rounds() promises
    int fd;                      // readable when there may be rounds
    u64 settled; // once the promised rounds are read and ordered, no older record is to come
    struct drain_losses *losses; // for each event
    _Atomic u64 copy_time;       // nanoseconds that BPF has spent on copying stacks
    _Atomic u64 repaid_time;     // those of them that no sample stands for
    _Atomic u64 round_max;       // its reader may set this to have shorter rounds; or 0
    size_t shard_count;

    // The rest is private.
    struct drain_options options;
    const struct rings *rings;
    const struct header *header;
    struct drain_shard *shards;
    u64 began;
    _Atomic bool running, is_hurried;
    _Atomic u64 round_ended;
    _Atomic u64 rounds_closing; // how many there have been whose end was called for
    _Atomic size_t bytes_out;   // of the blocks that were handed over and are still in use

    pthread_mutex_t lock;
    block_vec handed_over, spare_blocks;
    size_t rounds_handed_over;
    size_t awaited;   // shards that have yet to make the last pass of the round that is closing
    u64 closed_at[3]; // when the end was called for: of that round, and the latest two to end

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

// For a sample that came from a drain: the copy that BPF made, or what an early walk found; or
// NULL.
const struct stack_copy *drain_stack_copy(const struct record *record);
// What a drain with `pinning` does with each PERF_RECORD_MMAP2, whose bytes this may change.
void drain_pin_mapping(struct images *images, const struct header *header, u8 *data);

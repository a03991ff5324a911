// One thread's share of a drain: some of the rings, and the blocks that it fills from them. Only
// the drain uses this. Between two blocks, a shard writes to nothing that another one reads.
#pragma once

#include "capture/drain.h"

enum {
    CACHE_LINE = 64
};

struct ring_reader {
    const struct ring *ring;
    bool only_tracks;
    struct assembly assembly;
    u64 debt;          // see repay_copying()
    u64 lost, lost_at; // samples that no record has reported yet, and the time of the last
};

struct drain_shard {
    struct drain *drain;
    size_t index;
    VEC(struct ring_reader) readers;
    struct ring_reader *reader; // that is at work
    struct block *filling;
    u8 *spare, *mended;
    size_t assembled;           // bytes in the readers' assemblies
    u64 recall_ended_at;        // by the samples' clock, or 0: see limit_assemblies()
    size_t gathered;            // bytes in this round
    u64 copy_time, repaid_time; // in this pass: see struct drain
    u64 large_copy_time;        // in this round, of the copies that a plan might shorten
    struct sample loss;         // whose the held one is, and when: see hold_loss()
    u64 loss_count;             // 0 unless one is held

    // For drain.c.
    pthread_t thread;
    bool has_thread;
    int wake_fd, epoll_fd;
    u64 rounds;     // that it has done its part of
    u64 pressed_at; // when large copies last called for short rounds
    unsigned short_rounds;
    bool was_idle; // in the round before

    u8 apart[CACHE_LINE]; // from the next shard's fields
};

void drain_shard_init(struct drain_shard *shard, struct drain *drain, size_t index);
void drain_shard_deinit(struct drain_shard *shard);
// Empties its rings once; or with `only_tracking`, those that have no samples.
void drain_shard_read_rings(struct drain_shard *shard, bool only_tracking);

// ---- From drain.c

// Room for so many bytes at the end of the shard's records.
u8 *drain_shard_reserve(struct drain_shard *shard, size_t size);

// ---- For both

enum {
    RECORD_STACK_COPY = 1 << 16 // in no file, and never handed out as a record
};

static inline size_t stack_copy_length(const struct stack_copy *copy)
{
    return sizeof *copy + copy->word_count * sizeof *copy->words +
           ALIGN_UP(copy->size, sizeof(u64));
}

// Where the samples of a recording are cut for its shards (stream/shards.h).
//
// A piece is a range of *positions*. In a file whose zstd frames can be passed over, a sample's
// position is its time, and the index says which frames a piece needs. In any other file every
// shard goes through all samples, so a position is simply how many came before.
#pragma once

#include "base/vec.h"

struct recording;

struct frame_range {
    size_t first, end;
};

struct piece_start {
    u64 time;
    struct frame_range frames; // neither end of which is below that of the piece before
};

// Fill in `samples` and zero the rest.
struct pieces {
    u64 samples;                    // in each, unless they are cut by time
    VEC(struct piece_start) starts; // if they are
};

// Does nothing if no frame can be passed over, or if one is damaged: all shards must then come upon
// the damage, since nothing after it counts.
void pieces_cut_by_time(struct pieces *pieces, const struct recording *recording, size_t shards);
void pieces_deinit(struct pieces *pieces);

// Pieces are numbered from 0, without end. Those beyond the last start at UINT64_MAX.
u64 pieces_start(const struct pieces *pieces, u64 number);
// These two are for pieces that are cut by time.
u64 pieces_find(const struct pieces *pieces, u64 time);
struct frame_range pieces_frames(const struct pieces *pieces, u64 number);

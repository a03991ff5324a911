// Reads one large recording on several threads.
//
// Each thread has a *shard*: a stream of its own on the same file, so nothing is shared or locked.
// Every shard takes in all records that are not samples, which keeps its tasks and mappings right.
// The samples are cut into *pieces*, and a shard claims the next piece whenever it needs work. The
// recording's own stream is the first shard.
//
// Afterwards the pieces are joined in their order. Whatever is numbered as it first appears, such
// as frames and stacks, thus gets the number that one thread would have given it, and so no output
// depends on the number of threads.
#pragma once

#include "stream/sink.h"

struct recording;

struct shard {
    struct stream *stream;
    u32_vec new_frames; // while joining: what its frames have become in the recording's own stream

    // The rest is private. A sample's *position* is its time, or else how many came before it.
    bool by_time;
    u64 seen;
    u64 start, end; // the positions of the piece under way
};

// How a sink is split into *parts*, one for each shard. A part gets only samples, and no ticks.
// Stand-ins come after the join, and go to the whole. The first and last function must be there.
struct splitting {
    // These, and the part's own functions, run on the shard's thread, and may only read `whole`.
    struct sink *(*split)(struct sink *whole, struct stream *stream);
    void (*begin_piece)(struct sink *part, u64 number); // all from 0 on are begun and ended
    void (*end_piece)(struct sink *part);

    // Adds to the whole the earliest piece of a part that has not been added yet.
    void (*join_piece)(struct sink *whole, struct sink *part, const struct shard *shard);
    void (*end_join)(struct sink *whole);
    void (*destroy)(struct sink *part);

    // For a sink that needs pieces to be short: how many samples each has. Otherwise 0, which lets
    // shards pass over each other's zstd frames.
    size_t piece_samples;
};

// Gives all the samples to the sinks, which have begun, if they and the file suit that. Otherwise
// it does nothing.
MUST_CHECK struct error *shards_run(struct recording *recording);

// While joining: what an image of the shard's is in the recording's own stream.
struct image *shard_own_image(const struct shard *shard, const struct image *image);

// ---- For the stream and its source

// Whether the next sample is in the piece under way. If so, the shard takes it.
static inline bool shard_goes_on(struct shard *shard, u64 time)
{
    u64 position = shard->by_time ? time : shard->seen;
    bool is_within = position >= shard->start && position < shard->end;
    shard->seen += is_within;
    return is_within;
}

// Whether the shard takes the next sample. This may end a piece, so no batch may be under way.
bool shard_takes(struct shard *shard, u64 time);
// Whether it may take a sample of the zstd frame that its reader has come to.
bool shard_wants_frame(struct shard *shard, size_t number);

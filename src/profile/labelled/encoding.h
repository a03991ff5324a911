// Labelled profiles as bytes: see docs/store-format.md.
//
// A *chunk* is one compressed and checksummed profile. In a run of chunks each has only the texts,
// frames, stacks and labels that are new, so a steady service costs little more than its weights.
#pragma once

#include "profile/labelled/labelled.h"

enum {
    CHUNK_HEAD_SIZE = 40,
    CHUNK_SIZE_MAX = 1 << 30, // packed or unpacked
};

// How much of a profile's tables earlier chunks have held.
struct labelled_mark {
    size_t texts, frames, events, label_sets, stacks;
};

// Appends a chunk with all intervals and rows, of which there must be an interval at least, and
// with the tables from `mark` on, which is moved. Without a mark the chunk stands by itself. It is
// smallest after labelled_compact().
void labelled_encode(struct buffer *out, const struct labelled_profile *profile,
                     struct labelled_mark *mark);

// What can be known of a chunk without unpacking it.
struct chunk_head {
    u32 version;
    u64 size;       // of it all
    u64 start, end; // of its intervals
};

// From the first CHUNK_HEAD_SIZE bytes. False if no chunk starts there.
MUST_CHECK bool labelled_peek(struct bytes bytes, struct chunk_head *head);

// Takes a chunk off `bytes` and adds it to a profile, which must be zeroed or hold the tables of
// just the chunks that came before it in its run. After an error, whose cause starts with "it", the
// profile is sound and has no new interval or row, but the run cannot go on. The error's number is
// ENOTSUP if a later version wrote the chunk.
MUST_CHECK struct error *labelled_decode(struct labelled_profile *profile, struct bytes *bytes);

// The index of a recording's zstd frames, each of which can be unpacked without the others. An
// uncompressed recording has the same divisions. See docs/format.md.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/vec.h"

struct index_entry {
    u64 offset;                // in the file, of its first seal
    u64 plain_size;            // of its records, unpacked
    u64 samples, others;       // how many of them there are
    u64 first_time, last_time; // of its samples; 0 if they have none
};

typedef VEC(struct index_entry) frame_index;

void index_put(struct buffer *out, const frame_index *index);
// Leaves the index empty if it does not fit a file of this size.
void index_get(struct bytes chunk, u64 file_size, frame_index *index);
u64 index_samples(const frame_index *index);

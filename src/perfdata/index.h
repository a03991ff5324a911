// The index of a recording's zstd frames, each of which can be unpacked without the others. An
// uncompressed recording has the same divisions. See docs/format.md.
//
// A frame's *digest* is a copy of its records other than samples. With it, a reader that wants none
// of the frame's samples need not unpack the frame.
#pragma once

#include "perfdata/record.h"

struct index_entry {
    u64 offset;                // in the file, of its first seal
    u64 plain_size;            // of its records, unpacked
    u64 samples, others;       // how many of them there are
    u64 first_time, last_time; // of its samples; 0 if they have none
    struct buffer digest;      // its `data` is NULL if it has none

    // For writing.
    bool lacks_digest, ends_with_round;
    u64 digested_before; // bytes, in earlier frames
};

typedef VEC(struct index_entry) frame_index;

void index_deinit(frame_index *index);

// Starts the next frame.
void index_add_frame(frame_index *index, u64 offset);
// Enters a record in the last frame, but not its size.
void index_add_record(frame_index *index, const struct header *header, const struct record *record);

void index_put_digests(struct buffer *out, const frame_index *index);
// Passes over any that do not fit the index.
void index_get_digests(struct bytes chunk, frame_index *index);
void index_put(struct buffer *out, const frame_index *index);
// Leaves the index empty if it does not fit a file of this size.
void index_get(struct bytes chunk, u64 file_size, frame_index *index);
u64 index_samples(const frame_index *index);

// Reads any perf.data: a file or a pipe, plain or compressed, finished or cut short, from any
// version of perf and either byte order. Yields its records in the order they were written.
#pragma once

#include "base/input.h"
#include "base/notes.h"
#include "perfdata/extension.h"
#include "perfdata/index.h"
#include "perfdata/inflater.h"
#include "perfdata/seal.h"

#include <errno.h>

// The `number` of the error for a file of another kind. Its `input` is left open and unread.
#define NOT_A_RECORDING EMEDIUMTYPE

#define UNSEALED UINT64_MAX

enum {
    EVENTS_MAX = 1 << 16
};

struct reader {
    struct record_source source;
    struct header header; // complete after reader_open(), except in a pipe that sends parts late
    struct input input;
    struct notes *notes;

    u64 format_version; // of our extension, or 0 in a file that another program wrote
    bool cut_short;     // known at the end, if not before
    bool damaged;       // which is why it was cut short, and has been said
    bool lost_its_end;  // after it was finished, which is why it was cut short
    frame_index index;  // empty unless it is a finished file of ours
    u64 type_counts[RECORD_TYPE_COUNT];
    u64 unknown_records;

    // If set, it is asked about each frame that has a digest. Of an unwanted one, only that is
    // read.
    bool (*wants_frame)(struct reader *reader, size_t number);
    bool is_shared_out; // the other cores read the same file, so none is used for unpacking

    // The rest is private.
    size_t next_frame;
    u64 position, end;
    u64 sealed_end;     // of the bytes that a seal has vouched for; UNSEALED in a file without any
    struct seal seal;   // the latest
    struct record held; // the first record after the leading ones
    bool saw_end, saw_auxtrace, unfinished;
    struct inflater inflater;
    struct window inflated;
    u64 pieces_size;      // so far
    struct buffer pieces; // the start of a chunk whose end has not come
    struct buffer chunks; // whole chunks, for reader_take_chunk()
    size_t chunks_taken;
};

// "-" is standard input. Call reader_deinit() whether or not this works.
MUST_CHECK struct error *reader_open(struct reader *reader, const char *path, struct notes *notes);
// Opens the mapped file that another reader has open, for another thread.
MUST_CHECK struct error *reader_open_again(struct reader *reader, const struct reader *first,
                                           struct notes *notes);
// Opens a file of nothing but records, which belong to the recording that `head` reads.
MUST_CHECK struct error *reader_open_bare(struct reader *reader, const char *path,
                                          const struct reader *head);
// Closes the file and frees the buffers. The header and the counts stay until reader_deinit().
void reader_close(struct reader *reader);
void reader_deinit(struct reader *reader);

// The same as `source.next`. Damage ends the records with a warning, not an error.
MUST_CHECK struct error *reader_next(struct reader *reader, struct record *record);

// A fast path for the samples that make up nearly all of a recording. The first function returns
// the bytes that are ready, from the next record on. The caller then tells the second how many
// bytes and samples it has used.
struct window reader_peek(const struct reader *reader);
void reader_pass_samples(struct reader *reader, size_t size, size_t count);

// Each record's place depends on the size of the one before, so the processor cannot run ahead by
// itself. Most records are as large as their neighbours, which makes a good guess.
static inline void prefetch_records(const struct window *window, size_t size)
{
    size_t distance = size < KIB ? 2 * KIB : 4 * size;
    if (distance + 128 < window->left)
        for (size_t line = 0; line < 128; line += 64)
            __builtin_prefetch(window->at + distance + line);
}

// Whether a frame of the index matches its seals. Any thread may ask.
bool reader_frame_is_intact(const struct reader *reader, size_t number);

// The next chunk of our extension that has been read so far, valid until reader_next().
MUST_CHECK bool reader_take_chunk(struct reader *reader, enum chunk_tag *tag, struct bytes *chunk);

// For reader.c alone, from layout.c: reads the parts of the file that are not records.
MUST_CHECK struct error *reader_read_layout(struct reader *reader);

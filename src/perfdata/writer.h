// Writes a perf.data that perf can read: a file, or the form that perf sends down a pipe.
//
//     writer_begin(&writer, &(struct writer_options){.fd = fd, .name = path}, &header);
//     writer_add(&writer, records, size);   // as often as needed
//     writer_flush(&writer);                // what was added now survives our death
//     writer_finish(&writer);               // the header's features as they are by then
#pragma once

#include "base/error.h"
#include "perfdata/extension.h"
#include "perfdata/header.h"
#include "perfdata/index.h"

struct writer_options {
    int fd;
    const char *name; // for messages
    bool piped;       // `fd` need not be seekable
    int compression;  // a zstd level, or 0
};

struct writer {
    struct writer_options options;
    struct header *header;
    u64 size;       // written so far
    u64 plain_size; // of the records, before compression
    int failure;    // errno of the first failed write
    struct ZSTD_CCtx_s *zstd;
    struct buffer chunks, records, final_chunks; // queued
    struct buffer round, out;                    // before and after compression
    struct buffer head;                          // of a file, up to its data
    frame_index index;
    bool in_frame;           // the last of the index has not ended
    struct packers *packers; // see writer_send()
};

// Writes the header, whose events must be final. Call writer_deinit() whether or not this works.
MUST_CHECK struct error *writer_begin(struct writer *writer, const struct writer_options *options,
                                      struct header *header);
void writer_deinit(struct writer *writer);

// Queues whole records. They may also be put straight into `writer->records`.
void writer_add(struct writer *writer, const void *records, size_t size);
// Queues a chunk of our extension, which goes out ahead of the queued records.
void writer_add_chunk(struct writer *writer, enum chunk_tag tag, const struct buffer *contents);
// Queues a chunk for the end of the file. A reader that can seek reads it before the records.
void writer_add_final_chunk(struct writer *writer, enum chunk_tag tag,
                            const struct buffer *contents);

// Where such chunks are queued.
static inline struct buffer *writer_final_chunks(struct writer *writer)
{
    return writer->options.piped ? &writer->chunks : &writer->final_chunks;
}

// Writes what is queued, as one round. No record that is added afterwards may be older than any
// record of the round before this one.
MUST_CHECK struct error *writer_flush(struct writer *writer);
// The same, but a large round is compressed on another thread meanwhile, and is written by a later
// call of any of these three.
MUST_CHECK struct error *writer_send(struct writer *writer);
MUST_CHECK struct error *writer_finish(struct writer *writer);

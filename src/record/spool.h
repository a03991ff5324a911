// Where a recorder's records go: into one file or a series of them, each with its own names.
#pragma once

#include "base/new_file.h"
#include "perfdata/writer.h"
#include "record/recent.h"
#include "stream/stream.h"

struct spool_options {
    const char *path; // "-" for standard output
    int compression;
    bool no_cache;    // keep no copies of the binaries
    bool stamped;     // each file is called PATH.TIMESTAMP
    u64 files_max;    // of those, only the newest are kept; 0 for all
    u64 recent_bytes; // keep only this much of the newest samples until asked for them; 0 for all
};

// What the file gets only if it gets some records of up to a time.
struct held_back {
    u64 until;
    struct buffer chunks;
    struct interner build_ids;
    struct buffer identities; // which a release must have in one chunk, to be read in order
};

struct spool {
    struct spool_options options;
    struct stream *stream;
    struct header header; // as written
    struct writer writer;
    string_vec finished;  // the files, oldest first
    u64 finished_size;    // of the last one
    struct recent recent; // in use if `options.recent_bytes` is set

    // The rest is private.
    struct new_file file;
    struct buffer unwound;
    struct interner build_ids;  // the entries of the file's list
    VEC(struct held_back) held; // with the recent records
    u64 forgot_at;              // by the stream's clock
    u64 facts_due;              // the count of samples at which they are next written
    size_t named;               // functions that the file has
    size_t jit_named;           // and pieces of compiled code
    size_t sourced;             // and frames whose sources it has
    bool defers_sources;        // to its end, even if it is a pipe
    u64 first_time, last_time;  // of its samples
};

// Fill in `options`, `stream` and `header` first, with the events as they were opened.
// Makes the first file without giving it its name, so a previous recording is still untouched.
MUST_CHECK struct error *spool_open(struct spool *spool, bool keep_registers);
// Gives the file its name, and the previous one that name with ".old".
MUST_CHECK struct error *spool_publish(struct spool *spool);
void spool_deinit(struct spool *spool);

// Where to put the next record, which is a sample of this time unless that is 0.
struct buffer *spool_place(struct spool *spool, u64 sample_time);
// How many bytes are ready to be written.
static inline size_t spool_pending(const struct spool *spool)
{
    return spool->writer.records.size;
}

// Queues a chunk about the records up to a time. If they are held back and dropped, so is it.
void spool_add_chunk(struct spool *spool, enum chunk_tag tag, const struct buffer *contents,
                     u64 until);

// Writes the pending records, after the names that they need.
MUST_CHECK struct error *spool_flush(struct spool *spool, const struct recorder_facts *facts);
// The same, but as writer_send() does.
MUST_CHECK struct error *spool_send(struct spool *spool, const struct recorder_facts *facts);
// If the stream has grown, puts what the file needs of the binaries that are no longer in use into
// it, and lets the stream forget those. Call it from a tick, straight after a flush.
void spool_forget_idle(struct spool *spool);
// Releases the recent samples that are being held back, for the next flush.
void spool_release_recent(struct spool *spool);
MUST_CHECK struct error *spool_finish(struct spool *spool, const struct recorder_facts *facts);
// After spool_finish(), has the stream forget, and starts another file with all that is known of
// the tasks.
MUST_CHECK struct error *spool_carry_on(struct spool *spool);

// What stethos adds to a perf.data file, in places where other readers do not look.
//
// It is a sequence of chunks, each a tag, a size and that many bytes. Chunks that must survive the
// recorder's death travel among the records, cut into EVENT_UPDATE records of a subtype that is
// ours. Those known only at the end are in a section of our own. See docs/format.md.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

// Raised only when an older stethos would misread a newer file. Unknown tags are skipped.
enum {
    FORMAT_VERSION = 1
};

#define EVENT_UPDATE_STETHOS UINT64_C(0x31736f6874657473) // "stethos1"

// The largest chunk, and the largest such section once inflated.
#define EXTENSION_MAX GIB

enum chunk_tag {
    CHUNK_VERSION = 1,
    CHUNK_FEATURE,           // a feature section, for when the end of the file is never written
    CHUNK_NAMES,             // the functions that the records which follow refer to
    CHUNK_SOURCES,           // inlined calls and lines
    CHUNK_QUALITY,           // each replaces the one before
    CHUNK_UNWOUND,           // the events whose user call chains were unwound by the recorder
    CHUNK_END,               // the recorder finished
    CHUNK_JIT = 16,          // compiled code that samples hit
    CHUNK_UNSAMPLED,         // CPU time that no sample stands for
    CHUNK_LANGUAGES = 20,    // the frames of languages that the records which follow refer to
    CHUNK_IDENTITIES,        // the command lines and cgroups of processes
    CHUNK_FINGERPRINTS = 24, // of the code of binaries
    CHUNK_INDEX = 32,        // of the frames: see perfdata/index.h
    CHUNK_CUT,               // this is a copy of a recording that was cut short
    CHUNK_DIGESTS,           // of the frames: see perfdata/index.h
    CHUNK_GAUGES = 40,       // quotas, and the sizes of reads and writes
};

static inline void put_chunk(struct buffer *out, enum chunk_tag tag, const struct buffer *contents)
{
    put_varint(out, tag);
    put_varint(out, contents->size);
    put_bytes(out, contents->data, contents->size);
}

// False at the end, and at a chunk that is not whole, which leaves `chunks` as it was.
static inline bool get_chunk(struct bytes *chunks, u64 *tag, struct bytes *contents)
{
    struct bytes rest = *chunks;
    *tag = get_varint(&rest);
    *contents = get_slice(&rest, get_varint(&rest));
    if (!rest.overrun)
        *chunks = rest;
    return !rest.overrun;
}

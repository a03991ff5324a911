// A seal holds the checksum of a run of a recording's bytes, which are used only if it matches. It
// has the form of an ID_INDEX record without entries, which means nothing to other readers. See
// docs/format.md.
#pragma once

#include "base/bytes.h"
#include "perfdata/format.h"

struct seal {
    struct perf_event_header header; // `misc` is a check of `size`
    u64 no_entries;
    u32 size, crc;
};

// The record which tells a reader to check the seals. `perf inject` copies seals into a file that
// they no longer match, but leaves this record out, because it is an obsolete EVENT_TYPE record.
// perf 7.3 wants it this large.
extern const struct seal_notice {
    struct perf_event_header header;
    u64 id;
    char name[64];
} seal_notice;

// What a file starts with.
struct sealed_header {
    struct file_header header;
    struct seal head; // for `header`, and then the bytes from `tail` up to the data
    struct seal tail; // for all that follows the data
};

struct seal seal_of(const void *data, u32 size);
// `start` is the start of a file, up to its data.
struct seal seal_of_head(const void *start, u32 size);
// Whether these bytes start with a seal, which is then copied.
bool seal_at(struct bytes bytes, struct seal *seal);

static inline bool seal_equal(struct seal a, struct seal b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

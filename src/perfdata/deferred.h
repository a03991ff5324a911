// Joins deferred call chains to their samples.
//
// With `perf record --call-graph fp,defer`, a sample's chain ends in a cookie, and the user frames
// come in a record of their own when the thread next leaves the kernel. Records wait here, in
// order, until the first of them is complete, so whoever reads on sees only ordinary samples.
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "perfdata/record.h"

struct deferred_chains {
    struct map by_cookie; // where its count and addresses start in `words`
    u64_vec words;
};

struct joiner {
    struct record_source source;

    // The rest is private.
    struct record_source *from;
    const struct header *header;
    VEC(struct record) queue;
    size_t head, queued_bytes;
    bool drained;
    // A chain may lie before its sample in the file, but by no more than a round.
    struct deferred_chains recent, older;
    size_t rounds_queued, rounds_to_forget;
    struct block *yielded;
};

bool header_defers_chains(const struct header *header);

void joiner_init(struct joiner *joiner, const struct header *header, struct record_source *from);
// Does nothing if it is still zeroed.
void joiner_deinit(struct joiner *joiner);

// Unpacks the zstd frames that run through a recording's compressed records. That takes as long as
// the rest of reading, so in a large file another thread does it ahead of time.
#pragma once

#include "base/channel.h"
#include "perfdata/record.h"

#include <pthread.h>
#include <stdatomic.h>

// Zero-initialise it.
struct inflater {
    bool has_more;                    // of the record that it was given
    u64 deflated_size, inflated_size; // so far

    // The rest is private.
    struct bytes deflated;
    struct ZSTD_DCtx_s *zstd;
    bool runs_ahead;
    pthread_t thread;
    atomic_bool unwanted;
    struct bytes stored; // the records that the thread is to go through
    struct channel channel;
    struct bytes batch;
};

// Takes the next compressed record. `rest` has the stored records from that one on, if they will
// stay where they are; or else nothing.
void inflater_begin(struct inflater *inflater, const struct record *record, struct bytes rest);
// Appends some more of it to the window. False if it is damaged.
MUST_CHECK bool inflater_fill(struct inflater *inflater, struct window *window);
void inflater_deinit(struct inflater *inflater);

static inline bool record_is_compressed(const struct record *record)
{
    return record->type == RECORD_COMPRESSED || record->type == RECORD_COMPRESSED2;
}

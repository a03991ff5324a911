// Finds and orders the records of a large uncompressed file on a second thread, for sinks that
// cannot be split. It borrows the stream's order, and goes on for as long as the records are the
// kernel's. Anything else, damage included, it leaves to the reader.
#pragma once

#include "base/channel.h"
#include "perfdata/reader.h"
#include "stream/order.h"

#include <pthread.h>
#include <stdatomic.h>

// Zero-initialise it.
struct scout {
    u64 next_try; // the place in the file
    bool is_running;
    pthread_t thread;
    atomic_bool unwanted;
    struct channel channel;
    size_t passed; // bytes that the reader has been moved on by

    // These belong to the thread while it runs.
    const struct header *header;
    size_t time_offset;
    struct bytes records;
    struct order order;
    u64 type_counts[RECORD_TYPE_COUNT];
};

// Call it when `order` has nothing ready. True if it has now; otherwise the reader is to go on.
// `time_offset` is the sample_time_offset() of all events.
bool scout_refill(struct scout *scout, struct order *order, struct reader *reader,
                  size_t time_offset);
// Call it before the reader is closed.
void scout_stop(struct scout *scout);

// Carries batches of bytes from one thread to another, in order. Their buffers are reused.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

#include <semaphore.h>

enum {
    CHANNEL_BATCHES = 32,
    CHANNEL_BATCH_SIZE = 128 * KIB // that is worth waking a thread for
};

struct channel {
    struct buffer batches[CHANNEL_BATCHES];
    size_t sent, received;
    sem_t full, empty;
};

void channel_init(struct channel *channel);
void channel_deinit(struct channel *channel);

// Waits for room, and leaves an empty buffer in `batch`. Callers send an empty batch to mark the
// end.
void channel_send(struct channel *channel, struct buffer *batch);
// Waits for the next batch, which is valid until the next call.
struct bytes channel_receive(struct channel *channel);

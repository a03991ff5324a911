// Carries work to a second thread, in batches and in order. A job that never fills a batch, or a
// machine with one core, gets no thread: the batches are then consumed where they are made.
#pragma once

#include "base/channel.h"

#include <pthread.h>

// Fill in the first two and zero the rest.
struct conveyor {
    void (*consume)(void *context, struct bytes batch);
    void *context;

    struct buffer filling; // put whole items here, and call conveyor_advance() after each

    // The rest is private.
    struct channel channel;
    pthread_t thread;
    bool running;
};

void conveyor_send(struct conveyor *conveyor);

static inline void conveyor_advance(struct conveyor *conveyor)
{
    if (conveyor->filling.size >= CHANNEL_BATCH_SIZE)
        conveyor_send(conveyor);
}

// Returns when all has been consumed, and releases everything.
void conveyor_finish(struct conveyor *conveyor);

// Passes work to a second thread, in batches and in order. A job that never fills a batch, or a
// machine with one core, gets no thread: the batches are then consumed where they are made.
#pragma once

#include "base/channel.h"

#include <pthread.h>

// Fill in the first two fields and zero the rest.
struct work_queue {
    void (*consume)(void *context, struct bytes batch);
    void *context;

    struct buffer filling; // put whole items here, and call work_queue_advance() after each

    // The rest is private.
    struct channel channel;
    pthread_t thread;
    bool running;
};

void work_queue_send(struct work_queue *work_queue);

static inline void work_queue_advance(struct work_queue *work_queue)
{
    if (work_queue->filling.size >= CHANNEL_BATCH_SIZE)
        work_queue_send(work_queue);
}

// Returns when all has been consumed, and releases everything.
void work_queue_finish(struct work_queue *work_queue);

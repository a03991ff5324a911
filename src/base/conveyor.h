// Carries work to a second thread, in batches and in order. A job that never fills a batch, or a
// machine with one core, gets no thread: the batches are then consumed where they are made.
#pragma once

#include "base/buffer.h"

#include <pthread.h>
#include <semaphore.h>

enum {
    CONVEYOR_BATCHES = 32,
    CONVEYOR_BATCH_SIZE = 128 * KIB
};

// Fill in the first two and zero the rest.
struct conveyor {
    void (*consume)(void *context, const char *batch, size_t size);
    void *context;

    struct buffer filling; // put whole items here, and call conveyor_advance() after each

    // The rest is private.
    struct buffer batches[CONVEYOR_BATCHES];
    size_t sent;
    sem_t full, empty;
    pthread_t thread;
    bool running;
};

void conveyor_send(struct conveyor *conveyor);

static inline void conveyor_advance(struct conveyor *conveyor)
{
    if (conveyor->filling.size >= CONVEYOR_BATCH_SIZE)
        conveyor_send(conveyor);
}

// Returns when all has been consumed, and releases everything.
void conveyor_finish(struct conveyor *conveyor);

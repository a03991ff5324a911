#include "base/conveyor.h"

#include "base/parallel.h"

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue; // a signal came
}

// An empty batch is the last.
static void *consume_batches(void *argument)
{
    struct conveyor *conveyor = argument;
    for (size_t next = 0;; next++) {
        await(&conveyor->full);
        const struct buffer *batch = &conveyor->batches[next % CONVEYOR_BATCHES];
        if (batch->size == 0)
            return NULL;
        conveyor->consume(conveyor->context, batch->data, batch->size);
        sem_post(&conveyor->empty);
    }
}

static void pass_on(struct conveyor *conveyor)
{
    struct buffer filled = conveyor->filling;
    if (conveyor->running) {
        await(&conveyor->empty);
        struct buffer *slot = &conveyor->batches[conveyor->sent++ % CONVEYOR_BATCHES];
        conveyor->filling = *slot;
        *slot = filled;
        sem_post(&conveyor->full);
    } else if (filled.size) {
        conveyor->consume(conveyor->context, filled.data, filled.size);
    }
    conveyor->filling.size = 0;
}

void conveyor_send(struct conveyor *conveyor)
{
    if (!conveyor->running && parallel_width() > 1) {
        sem_init(&conveyor->full, 0, 0);
        sem_init(&conveyor->empty, 0, CONVEYOR_BATCHES);
        conveyor->running = thread_start(&conveyor->thread, consume_batches, conveyor) == 0;
    }
    pass_on(conveyor);
}

void conveyor_finish(struct conveyor *conveyor)
{
    if (conveyor->filling.size)
        pass_on(conveyor);
    if (conveyor->running) {
        pass_on(conveyor);
        pthread_join(conveyor->thread, NULL);
    }
    for (size_t i = 0; i < CONVEYOR_BATCHES; i++)
        buffer_free(&conveyor->batches[i]);
    buffer_free(&conveyor->filling);
    conveyor->running = false;
}

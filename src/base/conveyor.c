#include "base/conveyor.h"

#include "base/parallel.h"

static void *consume_batches(void *argument)
{
    struct conveyor *conveyor = argument;
    for (struct bytes batch; (batch = channel_receive(&conveyor->channel)).left;)
        conveyor->consume(conveyor->context, batch);
    return NULL;
}

static void pass_on(struct conveyor *conveyor)
{
    struct buffer *filled = &conveyor->filling;
    if (conveyor->running)
        channel_send(&conveyor->channel, filled);
    else
        conveyor->consume(conveyor->context, bytes_of(filled->data, filled->size));
    filled->size = 0;
}

void conveyor_send(struct conveyor *conveyor)
{
    if (!conveyor->running && parallel_width() > 1) {
        channel_init(&conveyor->channel);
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
        channel_deinit(&conveyor->channel);
    }
    buffer_free(&conveyor->filling);
    conveyor->running = false;
}

#include "base/work_queue.h"

#include "base/parallel.h"

static void *consume_batches(void *argument)
{
    struct work_queue *work_queue = argument;
    for (struct bytes batch; (batch = channel_receive(&work_queue->channel)).left;)
        work_queue->consume(work_queue->context, batch);
    return NULL;
}

static void pass_on(struct work_queue *work_queue)
{
    struct buffer *filled = &work_queue->filling;
    if (work_queue->running)
        channel_send(&work_queue->channel, filled);
    else
        work_queue->consume(work_queue->context, bytes_of(filled->data, filled->size));
    filled->size = 0;
}

void work_queue_send(struct work_queue *work_queue)
{
    if (!work_queue->running && parallel_width() > 1) {
        channel_init(&work_queue->channel);
        work_queue->running = thread_start(&work_queue->thread, consume_batches, work_queue) == 0;
    }
    pass_on(work_queue);
}

void work_queue_finish(struct work_queue *work_queue)
{
    if (work_queue->filling.size)
        pass_on(work_queue);
    if (work_queue->running) {
        pass_on(work_queue);
        pthread_join(work_queue->thread, NULL);
        channel_deinit(&work_queue->channel);
    }
    buffer_free(&work_queue->filling);
    work_queue->running = false;
}

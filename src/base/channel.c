#include "base/channel.h"

#include "base/waiting.h"

void channel_init(struct channel *channel)
{
    *channel = (struct channel){0};
    sem_init(&channel->full, 0, 0);
    sem_init(&channel->empty, 0, CHANNEL_BATCHES);
}

void channel_deinit(struct channel *channel)
{
    for (size_t i = 0; i < CHANNEL_BATCHES; i++)
        buffer_free(&channel->batches[i]);
}

void channel_send(struct channel *channel, struct buffer *batch)
{
    semaphore_wait(&channel->empty);
    struct buffer *slot = &channel->batches[channel->sent++ % CHANNEL_BATCHES], spent = *slot;
    *slot = *batch;
    *batch = (struct buffer){spent.data, 0, spent.capacity};
    sem_post(&channel->full);
}

struct bytes channel_receive(struct channel *channel)
{
    if (channel->received)
        sem_post(&channel->empty);
    semaphore_wait(&channel->full);
    const struct buffer *batch = &channel->batches[channel->received++ % CHANNEL_BATCHES];
    return bytes_of(batch->data, batch->size);
}

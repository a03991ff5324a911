#include "views/relay.h"

void relay_begin(struct relay *relay, struct output *part, u64 number)
{
    part->relay = relay;
    part->turn = number;
    part->colour = relay->whole->colour;
}

void relay_flush(struct output *part)
{
    struct relay *relay = part->relay;
    pthread_mutex_lock(&relay->lock);
    while (relay->turn != part->turn)
        pthread_cond_wait(&relay->moved, &relay->lock);
    pthread_mutex_unlock(&relay->lock);
    output_write(relay->whole, part->text.data, part->text.size);
    part->failure = relay->whole->failure;
    part->text.size = 0;
}

void relay_end(struct output *part)
{
    relay_flush(part);
    pthread_mutex_lock(&part->relay->lock);
    part->relay->turn++;
    pthread_cond_broadcast(&part->relay->moved);
    pthread_mutex_unlock(&part->relay->lock);
}

#include "views/relay.h"

enum {
    WAITING_MAX = 4 * MIB // in one part, and in all those that have ended
};

void relay_deinit(struct relay *relay)
{
    vec_each (spare, &relay->spares)
        buffer_free(spare);
    vec_free(&relay->spares);
    vec_free(&relay->waiting);
}

void relay_begin(struct relay *relay, struct output *part, u64 number)
{
    part->relay = relay;
    part->turn = number;
    part->colour = relay->whole->colour;
}

// Only the thread whose turn it is may call this.
static int write_text(struct relay *relay, struct buffer *text)
{
    output_write(relay->whole, text->data, text->size);
    text->size = 0;
    return relay->whole->failure;
}

void relay_flush(struct output *part)
{
    struct relay *relay = part->relay;
    if (relay->turn != part->turn && part->text.size < WAITING_MAX)
        return;
    pthread_mutex_lock(&relay->lock);
    while (relay->turn != part->turn)
        pthread_cond_wait(&relay->moved, &relay->lock);
    pthread_mutex_unlock(&relay->lock);
    part->failure = write_text(relay, &part->text);
}

// These two are called with the lock held.
static bool take_waiting(struct relay *relay, struct buffer *text)
{
    vec_each (waiting, &relay->waiting) {
        if (waiting->turn != relay->turn)
            continue;
        vec_push(&relay->spares, *text);
        *text = waiting->text;
        relay->waiting_size -= text->capacity;
        *waiting = vec_pop(&relay->waiting);
        return true;
    }
    return false;
}

static void leave_waiting(struct relay *relay, struct output *part)
{
    vec_push(&relay->waiting, (struct waiting_text){part->turn, part->text});
    relay->waiting_size += part->text.capacity;
    part->text = relay->spares.count ? vec_pop(&relay->spares) : (struct buffer){0};
}

void relay_end(struct output *part)
{
    struct relay *relay = part->relay;
    pthread_mutex_lock(&relay->lock);
    while (relay->turn != part->turn && relay->waiting_size > WAITING_MAX)
        pthread_cond_wait(&relay->moved, &relay->lock);
    if (relay->turn != part->turn) {
        leave_waiting(relay, part);
    } else {
        do {
            pthread_mutex_unlock(&relay->lock);
            int failure = write_text(relay, &part->text);
            pthread_mutex_lock(&relay->lock);
            relay->failure = failure;
            relay->turn++;
            pthread_cond_broadcast(&relay->moved);
        } while (take_waiting(relay, &part->text));
    }
    part->failure = relay->failure;
    pthread_mutex_unlock(&relay->lock);
}

// Text that is made on several threads, and written in order. Each part has an output of its own,
// whose text is written once all the parts before it have ended. Only if much text is waiting for
// that does a thread wait too.
#pragma once

#include "base/vec.h"
#include "views/output.h"

#include <pthread.h>
#include <stdatomic.h>

struct waiting_text {
    u64 turn;
    struct buffer text;
};

struct relay {
    struct output *whole;
    pthread_mutex_t lock;
    pthread_cond_t moved;
    atomic_uint_least64_t turn;
    int failure;
    VEC(struct waiting_text) waiting;
    size_t waiting_size;
    VEC(struct buffer) spares;
};

#define RELAY_TO(out)                                            \
    {                                                            \
        out, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER \
    }

void relay_deinit(struct relay *relay);

// Parts are numbered from 0, and every one must end. `part` is zeroed, or has been a part before;
// free its text after the last.
void relay_begin(struct relay *relay, struct output *part, u64 number);
void relay_end(struct output *part);

// For output_flush() alone.
void relay_flush(struct output *part);

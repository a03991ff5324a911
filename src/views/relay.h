// Text that is made on several threads, and written in order. Each part has an output of its own,
// whose flushes wait until all the parts before it have ended.
#pragma once

#include "views/output.h"

#include <pthread.h>

struct relay {
    struct output *whole;
    pthread_mutex_t lock;
    pthread_cond_t moved;
    u64 turn;
};

#define RELAY_TO(out)                                            \
    {                                                            \
        out, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER \
    }

// Parts are numbered from 0, and every one must end. `part` is zeroed, or has been a part before;
// free its text after the last.
void relay_begin(struct relay *relay, struct output *part, u64 number);
void relay_end(struct output *part);

// For output_flush() alone.
void relay_flush(struct output *part);

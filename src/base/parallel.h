// Using the other cores.
#pragma once

#include "base/base.h"

#include <pthread.h>

enum {
    THREADS_MAX = 256
};

// How many threads to work on: the CPUs that we may use, within reason, unless it has been set.
unsigned parallel_width(void);
// From 1 to THREADS_MAX. Call it before any thread is started.
void parallel_set_width(unsigned width);

// Calls `work(context, index)` for each index below `count`, started in order on as many threads as
// help, and returns when all are done.
void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context);

// Starts a thread that receives no asynchronous signal. Returns 0 or an errno.
MUST_CHECK int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

// Using the other cores.
#pragma once

#include "base/base.h"

#include <pthread.h>

// How many threads can run at once, within reason.
unsigned parallel_width(void);

// Calls `work(context, index)` for each index below `count`, started in order on as many threads as
// help, and returns when all are done.
void parallel_for(size_t count, void (*work)(void *context, size_t index), void *context);

// Starts a thread that receives no asynchronous signal. Returns 0 or an errno.
MUST_CHECK int thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

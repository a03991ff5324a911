// Tells whether anything that some threads have started still runs, even if /proc no longer shows
// whose it is. A lifeline is an inherited event that counts nothing: the kernel hangs it up once
// its thread and all heirs have ended.
#pragma once

#include "base/vec.h"

#include <sys/types.h>

// Zero-initialise them.
struct lifelines {
    int_vec fds; // the first has the page, without which the others would always be hung up
    void *page;
    int cpu;
};

// Does nothing for a thread that has ended or may not be traced.
void lifelines_tie(struct lifelines *lifelines, pid_t tid);
bool lifelines_hold(const struct lifelines *lifelines);
void lifelines_close(struct lifelines *lifelines);

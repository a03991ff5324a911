// Tells whether any descendant of some threads is still running, even one that has since got
// another parent. A lifeline is an inherited event that counts nothing. Its descriptor polls as
// hung up once its thread and all that inherited it have ended.
#pragma once

#include "base/vec.h"

#include <sys/types.h>

// Zero-initialise them.
struct lifelines {
    int_vec fds; // the first has the page, without which the others would always be hung up
    void *page;
    int cpu;
};

// Opens a lifeline on a thread. Does nothing for a thread that has ended or may not be traced.
void lifelines_tie(struct lifelines *lifelines, pid_t tid);
bool lifelines_hold(const struct lifelines *lifelines);
void lifelines_close(struct lifelines *lifelines);

// Text on its way into a pipe whose reader may be slow, or not reading at all. What the pipe cannot
// take waits here, so that the measuring goes on.
//
// The pipe gets whole lines, in pieces that it takes at once. So the output of a command that
// shares it never lands inside a line, and its descriptor can stay a blocking one.
#pragma once

#include "base/buffer.h"

// Zero-initialise it, and free its text.
struct backlog {
    struct buffer text;
    size_t sent;
};

// These return an errno, or 0. It is ECANCELED if a signal said to stop while they waited.

// Waits for the reader only if that is more than 16 MB behind.
int backlog_write(struct backlog *backlog, int fd, const char *data, size_t size);
// Waits until the pipe has taken it all.
int backlog_empty(struct backlog *backlog, int fd);

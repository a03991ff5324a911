#include "views/backlog.h"

#include "base/file.h"
#include "host/interrupt.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>

enum {
    BACKLOG_MAX = 16 * MIB,
    LOOK_MILLISECONDS = 100,     // between looks at the signal flag
    FAREWELL_MILLISECONDS = 500, // for which a reader may pause once we have been told to stop
};

static bool has_room(int fd, int milliseconds)
{
    return poll(&(struct pollfd){fd, POLLOUT}, 1, milliseconds) > 0;
}

static bool wait_for_room(int fd)
{
    while (!interrupted())
        if (has_room(fd, LOOK_MILLISECONDS))
            return true;
    return has_room(fd, FAREWELL_MILLISECONDS);
}

// Sends what the pipe will take now, and waits for it while more than `kept_max` bytes are left.
static int send_lines(struct backlog *backlog, int fd, size_t kept_max)
{
    struct buffer *text = &backlog->text;
    for (size_t left; (left = text->size - backlog->sent);) {
        if (left > kept_max && !wait_for_room(fd))
            return ECANCELED;
        if (left <= kept_max && !has_room(fd, 0))
            break;
        const char *start = text->data + backlog->sent;
        const char *last = memrchr(start, '\n', MIN(left, PIPE_BUF));
        size_t size = last ? (size_t)(last + 1 - start) : MIN(left, PIPE_BUF);
        int failure = write_all(fd, start, size);
        if (failure)
            return failure;
        backlog->sent += size;
    }
    if (backlog->sent > text->size / 2) {
        text->size -= backlog->sent;
        memmove(text->data, text->data + backlog->sent, text->size);
        backlog->sent = 0;
    }
    return 0;
}

int backlog_write(struct backlog *backlog, int fd, const char *data, size_t size)
{
    put_bytes(&backlog->text, data, size);
    return send_lines(backlog, fd, BACKLOG_MAX);
}

int backlog_empty(struct backlog *backlog, int fd)
{
    return send_lines(backlog, fd, 0);
}

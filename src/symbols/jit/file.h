// A file that a runtime writes for profilers. It may not be there yet, may grow or be written anew,
// may lie in a container that is about to go, and may be a trap: anyone can write to /tmp.
#pragma once

#include "base/buffer.h"
#include "base/notes.h"
#include "symbols/jit/home.h"

struct jit_file {
    const struct jit_author *author; // or NULL for anyone
    char *path;                      // as we see it; NULL for nowhere
    struct buffer unread;            // take from it with jit_file_consume()
    u64 position;                    // of that in the file

    // The rest is private.
    int fd;
    int directory;    // the process's own, which outlives its mounts while we hold it
    char *inner_name; // in that directory
    u8 tail[64];      // the last bytes that were read
    size_t tail_size;
};

void jit_file_init(struct jit_file *file);
// Also looks for it under the last part of `path` in a directory, which it takes over unless -1.
void jit_file_enter(struct jit_file *file, int directory, const char *path);
// Closes the file and the directory, but remembers how far the file has been read.
void jit_file_release(struct jit_file *file);
void jit_file_deinit(struct jit_file *file);

// Opens the file that now has the path, or keeps the open one if there is none. If the file does
// not continue what was read before, reading starts again at position 0. False if there is no file.
MUST_CHECK bool jit_file_open(struct jit_file *file, struct notes *notes);
// Adds to `unread`. False at the end.
MUST_CHECK bool jit_file_read(struct jit_file *file);
void jit_file_consume(struct jit_file *file, size_t size);
MUST_CHECK bool jit_file_read_at(const struct jit_file *file, void *data, size_t size, u64 offset);

static inline bool jit_file_is_open(const struct jit_file *file)
{
    return file->fd >= 0;
}

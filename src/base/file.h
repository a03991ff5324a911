// Reading files whose paths we do not trust. base/new_file.h is for making them.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"

#include <sys/stat.h>

// For "%.*s": the path up to and with its last slash.
#define DIRECTORY_OF(path) (int)(path_base(path) - (path)), (path)

// Closes the descriptor, if there is one, and leaves -1.
void close_fd(int *fd);
// `autoclose int fd = open(...);`
#define autoclose scoped(close_fd)

// Opens a regular file for reading. A FIFO or a device is never opened: that can hang, or rewind a
// tape. Returns -1 and sets errno on failure.
int open_regular(const char *path);

// These return 0 or an errno.
MUST_CHECK int write_all(int fd, const void *data, size_t size);
// Appends what is left of `fd`. Fails with EFBIG beyond `most` bytes.
MUST_CHECK int read_all(int fd, struct buffer *contents, size_t most);
MUST_CHECK int read_file(const char *path, struct buffer *contents, size_t most);

// A small text file, such as those in /proc and /sys, without its trailing white space; or NULL.
PRINTF(1, 2) char *read_text(const char *path_format, ...);
// The number in such a file, or `otherwise`.
PRINTF(2, 3) i64 read_number(i64 otherwise, const char *path_format, ...);
// Adds the names in a directory, sorted, without those that start with a dot.
PRINTF(2, 3) bool list_directory(string_vec *names, const char *path_format, ...);

// Tries to make the directories above `path` that are missing, for their owner alone.
void make_parents(const char *path);

// The error for a failed write to `path`, with the remedy for a full disk or a closed directory.
MAKES_ERROR struct error *error_writing(int number, const char *path);

static inline bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

// Whether every user could read the file with this `status`, which was found at `path`: its own
// mode and those of all directories above it count.
bool others_can_read(const char *path, const struct stat *status);

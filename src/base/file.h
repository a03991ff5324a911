// Reading and writing files whose paths we do not trust.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"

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

// The error for a failed write to `path`, with the remedy for a full disk or a closed directory.
MAKES_ERROR struct error *error_writing(int number, const char *path);

// Opens a file to add to it, but not through a symbolic link.
MUST_CHECK struct error *open_appending(const char *path, int *fd);

// A file that takes its name only when told to, so a failure never costs what was there before, and
// a symbolic link planted under that name is replaced instead of followed. A terminal, a FIFO or
// /dev/null is written in place.
struct new_file {
    int fd;
    char *path;
    char *draft; // its name until then; NULL once it has the real one
};

MUST_CHECK struct error *new_file_create(struct new_file *file, const char *path, unsigned mode);
// With a `backup_suffix`, a file that had the name is kept under the name plus that suffix.
MUST_CHECK struct error *new_file_publish(struct new_file *file, const char *backup_suffix);
// Closes the file, and removes it if it was never published. A zeroed one is left alone.
void new_file_deinit(struct new_file *file);

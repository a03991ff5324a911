// A file or a pipe to read, plain or packed with gzip, zstd or xz. A regular file is mapped; a pipe
// is read as it fills.
#pragma once

#include "base/block.h"
#include "base/error.h"

#include <sys/stat.h>

struct input {
    char *name; // for messages
    struct window window;
    struct stat status;
    int fd;
    int failure;       // errno of a failed read
    const u8 *mapping; // the whole contents, or NULL for a pipe
    size_t size;
    bool is_cut; // it was packed, and ends before its stream does
};

// "-" is standard input. Call input_deinit() whether or not this works.
MUST_CHECK struct error *input_open(struct input *input, const char *path);
// Reads the `mapping` of another input once more, from its start. That one must be closed last.
void input_open_again(struct input *input, const struct input *first);
// Closes the file. Its `name`, `status` and `size` stay until input_deinit().
void input_close(struct input *input);
void input_deinit(struct input *input);

// Gives a pipe that has not been read from a `mapping`, by copying it to a nameless file.
MUST_CHECK struct error *input_map(struct input *input);
// Replaces UTF-16 that starts with its byte order mark by UTF-8.
MUST_CHECK struct error *input_decode_utf16(struct input *input);
// Releases the mapped pages outside the part being read, so that memory use does not grow with the
// file's size. They stay readable.
void input_trim(struct input *input);
// The same for some bytes of the mapping. Any thread may call it.
void input_release(const struct input *input, size_t offset, size_t size);

bool input_fill(struct input *input, size_t size);
// Discards bytes; false if there were too few.
bool input_skip(struct input *input, u64 size);

// Reads until `window` holds `size` bytes, waiting if need be. False if the input ends first.
static inline bool input_want(struct input *input, size_t size)
{
    return likely(input->window.left >= size) || input_fill(input, size);
}

// Whether standard input is a pipe or a file with something in it.
bool stdin_has_data(void);

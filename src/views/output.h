// Where a view's text goes: standard output, a pager, or a file.
//
// Append to `text` with the put_ functions and call output_drain() between lines. A failed write
// is remembered and reported by output_close(), so views need no error handling.
#pragma once

#include "base/new_file.h"

#include <sys/types.h>

#define CLEAR_SCREEN "\033[H\033[2J"

struct output {
    struct buffer text;
    bool colour;
    int fd;
    int failure; // errno of the first failed write; stop early when it is set
    pid_t pager;
    struct new_file file;
    struct z_stream_s *gzip;
    struct relay *relay; // if it is a part of another: see views/relay.h
    u64 turn;
    struct backlog *backlog; // if it is live and goes to a pipe
};

enum colour {
    COLOUR_PLAIN,
    COLOUR_BOLD,
    COLOUR_DIM,
    COLOUR_RED,
    COLOUR_GREEN,
    COLOUR_YELLOW
};

// An open descriptor, in colour if it is a terminal and NO_COLOR is not set.
void output_open_fd(struct output *out, int fd);
// Standard output, through $PAGER or less if it is a terminal.
void output_open_paged(struct output *out);
// A file that appears when it is complete; "-" is standard output.
MUST_CHECK struct error *output_open_as(struct output *out, const char *path, enum file_kind kind);
// The same for a FILE_PLAIN.
MUST_CHECK struct error *output_open_file(struct output *out, const char *path);
// That, or if `path` is NULL, the pager.
MUST_CHECK struct error *output_open_chosen(struct output *out, const char *path);
// For text that is written while something is measured, which a reader that does not read must not
// hold up: see views/backlog.h. Call it first.
void output_make_live(struct output *out);
// Gzips all that is written. Call it first.
void output_compress(struct output *out);

void output_flush(struct output *out);
// Flushes, and then writes these bytes without copying them.
void output_write(struct output *out, const char *data, size_t size);
// Flushes, and waits until the reader of a live output has taken it all, or a signal says to stop.
void output_catch_up(struct output *out);
// What is wrong if a write has failed, or NULL. A reader that went away is no error.
MUST_CHECK struct error *output_error(const struct output *out);
// Flushes, waits for the pager and releases everything.
MUST_CHECK struct error *output_close(struct output *out);
// Releases an output without finishing it: a file does not appear.
void output_abandon(struct output *out);

// Switches colour, if the output has any.
void output_colour(struct output *out, enum colour colour);

static inline void output_drain(struct output *out)
{
    if (out->text.size >= 128 * KIB)
        output_flush(out);
}

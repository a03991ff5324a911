// The lines of a text as people save it: UTF-8 or UTF-16, with any of the usual line ends.
#pragma once

#include "base/input.h"
#include "base/notes.h"
#include "base/slice.h"

#define LINE_SIZE_MAX (64 * MIB)

struct line_reader {
    struct input *input;
    u64 number; // of the last line read, from 1
    u64 skipped, first_skipped;
    char terminator;
    bool overlong;
};

// Whether an input that has not been read from starts like text. An empty one does not.
bool input_is_text(struct input *input);

MUST_CHECK struct error *line_reader_init(struct line_reader *reader, struct input *input);
// The next line, valid until the one after, without its end or the blanks before that.
MUST_CHECK bool line_reader_next(struct line_reader *reader, struct slice *line);
// The first few lines that are not blank or comments, without consuming them.
size_t line_reader_peek(struct line_reader *reader, struct slice *lines, size_t most);

// Counts a line as one that could not be used.
static inline void line_reader_skip(struct line_reader *reader, u64 number)
{
    if (reader->skipped++ == 0 || number < reader->first_skipped)
        reader->first_skipped = number;
}

// Reports what went wrong with the reading, and warns of skipped lines, which were not `expected`.
MUST_CHECK struct error *line_reader_finish(const struct line_reader *reader, const char *expected,
                                            struct notes *notes);

static inline bool is_comment(struct slice line)
{
    return slice_starts(line, "#") && (slice_size(line) == 1 || is_blank(line.at[1]));
}

#include "base/line_reader.h"

enum {
    GLANCE = 64 * KIB,
    LINES_BETWEEN_TRIMS = 1 << 16
};

static struct slice unread(const struct input *input, size_t most)
{
    const char *at = (const char *)input->window.at ?: "";
    return (struct slice){at, at + MIN(input->window.left, most)};
}

static bool is_utf16(struct slice start)
{
    return slice_starts(start, "\xff\xfe") || slice_starts(start, "\xfe\xff");
}

bool input_is_text(struct input *input)
{
    input_want(input, 64);
    struct slice start = unread(input, 64);
    return slice_size(start) && (is_utf16(start) || !memchr(start.at, '\0', slice_size(start)));
}

struct error *line_reader_init(struct line_reader *reader, struct input *input)
{
    input_want(input, GLANCE);
    TRY(is_utf16(unread(input, 2)) ? input_decode_utf16(input) : NULL);
    if (slice_starts(unread(input, 3), "\xef\xbb\xbf"))
        window_take(&input->window, 3);
    struct slice start = unread(input, GLANCE);
    bool only_returns = slice_find(start, "\r") && !slice_find(start, "\n");
    *reader = (struct line_reader){input, .terminator = only_returns ? '\r' : '\n'};
    return NULL;
}

bool line_reader_next(struct line_reader *reader, struct slice *line)
{
    struct input *input = reader->input;
    const char *end = NULL;
    for (size_t seen = 0; !end && seen <= LINE_SIZE_MAX && input_want(input, seen + 1);) {
        *line = unread(input, LINE_SIZE_MAX + 1);
        end = memchr(line->at + seen, reader->terminator, slice_size(*line) - seen);
        seen = slice_size(*line);
    }
    if (input->window.left == 0)
        return false;
    if (unlikely(++reader->number % LINES_BETWEEN_TRIMS == 0))
        input_trim(input);
    if (unlikely(!end)) {
        *line = unread(input, SIZE_MAX);
        if ((reader->overlong = slice_size(*line) > LINE_SIZE_MAX))
            return false;
        if (input->is_cut) { // so this line may lack the end of a number
            reader->number--;
            window_take(&input->window, slice_size(*line));
            return false;
        }
    }
    line->end = end ?: line->end;
    window_take(&input->window, slice_size(*line) + (end != NULL));
    *line = slice_trim_end(*line);
    return true;
}

size_t line_reader_peek(struct line_reader *reader, struct slice *lines, size_t most)
{
    input_want(reader->input, MIB);
    size_t count = 0;
    for (struct slice rest = unread(reader->input, LINE_SIZE_MAX);
         rest.at < rest.end && count < most;) {
        const char *end = memchr(rest.at, reader->terminator, slice_size(rest));
        lines[count] = slice_trim_end((struct slice){rest.at, end ?: rest.end});
        count += slice_size(lines[count]) && !is_comment(lines[count]);
        rest.at = end ? end + 1 : rest.end;
    }
    return count;
}

struct error *line_reader_finish(const struct line_reader *reader, const char *expected,
                                 struct notes *notes)
{
    const struct input *input = reader->input;
    if (input->failure)
        return error_errno(input->failure, "cannot read %s", input->name);
    if (reader->overlong)
        return error_remedy(error_new("line %" PRIu64 " of %s is longer than %zu MB",
                                      reader->number, input->name, LINE_SIZE_MAX / MIB),
                            "Check that this is the right file.");
    if (input->is_cut)
        note_warning(notes, "%s is cut short: line %" PRIu64 " is the last that could be unpacked",
                     input->name, reader->number);
    if (reader->skipped == 1)
        note_warning(notes, "%s: skipped 1 line that is not %s: line %" PRIu64, input->name,
                     expected, reader->first_skipped);
    else if (reader->skipped)
        note_warning(notes,
                     "%s: skipped %" PRIu64 " lines that are not %s; the first is line %" PRIu64,
                     input->name, reader->skipped, expected, reader->first_skipped);
    return NULL;
}

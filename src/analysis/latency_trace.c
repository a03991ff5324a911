#include "analysis/latency_trace.h"

#include "base/buffer.h"

#include <math.h>

enum {
    FIELDS_MOST = 32
};

#define MONTH (30 * 24 * 3600.0)

static const struct unit {
    const char *name;
    double ticks;
} units[] = {{"ns", 1e9}, {"us", 1e6}, {"µs", 1e6}, {"ms", 1e3}, {"s", 1}};

double ticks_a_second(const char *unit)
{
    for (size_t i = 0; i < ARRAY_SIZE(units); i++)
        if (streq(unit, units[i].name))
            return units[i].ticks;
    return 0;
}

// The unit that a heading ends in, as in "TIMEus", "time_us" or "time (us)", but not "items".
static const struct unit *unit_of_heading(struct slice heading)
{
    heading.end -= slice_ends(heading, ")") || slice_ends(heading, "]");
    for (const struct unit *unit = units; unit < units + ARRAY_SIZE(units); unit++) {
        if (!slice_ends(heading, unit->name) || slice_is(heading, unit->name))
            continue;
        char before = *(heading.end - strlen(unit->name) - 1);
        if (before < 'a' || before > 'z')
            return unit;
    }
    return NULL;
}

// A unit in brackets belongs to the word before it.
static struct slice take_word(struct slice *rest)
{
    struct slice word = slice_take_first(rest), next = slice_trim(*rest);
    if (slice_size(word) && !is_digit(*word.at) &&
        (slice_starts(next, "(") || slice_starts(next, "[")))
        word.end = slice_take_first(rest).end;
    return word;
}

// Takes off a field, without its quotes.
static struct slice take_field(struct slice *rest, char separator)
{
    *rest = slice_trim(*rest);
    const char *quote =
        slice_starts(*rest, "\"") ? memchr(rest->at + 1, '"', slice_size(*rest) - 1) : NULL;
    struct slice field = {rest->at + 1, quote};
    rest->at = quote ? quote + 1 : rest->at;
    if (separator == ' ')
        return quote ? slice_trim(field) : take_word(rest);
    const char *end = memchr(rest->at, separator, slice_size(*rest));
    field = quote ? field : (struct slice){rest->at, end ?: rest->end};
    rest->at = end ? end + 1 : rest->end;
    return slice_trim(field);
}

// A comma separates only if nothing else does: it may be part of a number.
static char separator_of(struct slice line)
{
    line = slice_trim(line);
    for (const char *each = ";|\t"; *each; each++)
        if (memchr(line.at, *each, slice_size(line)))
            return *each;
    bool has_comma = slice_find(line, ",");
    struct slice first = slice_take_first(&line), second = slice_take_first(&line);
    bool are_numbers = slice_size(second) && is_digit(first.end[-1]) && is_digit(*second.at);
    return has_comma && !are_numbers ? ',' : ' ';
}

// Fields that the line lacks are empty.
static void split(struct slice line, struct slice *fields, size_t count)
{
    char separator = separator_of(line);
    for (size_t i = 0; i < count; i++)
        fields[i] = take_field(&line, separator);
}

// A long double holds a count of nanoseconds since 1970 exactly.
static bool parse_number(struct slice field, long double *value)
{
    u64 whole;
    if (slice_to_u64(field, &whole)) {
        *value = whole;
        return true;
    }
    char text[64] = {0}, *end;
    if (slice_size(field) == 0 || slice_size(field) >= sizeof text)
        return false;
    *value = strtold(memcpy(text, field.at, slice_size(field)), &end);
    return end == text + slice_size(field) && fabsl(*value) < 1e30;
}

static bool has_comma_in_number(struct slice field)
{
    for (const char *at = field.at; at < field.end; at++)
        if (!is_digit(*at) && *at != ',' && *at != '.')
            return false;
    return slice_size(field) > 2 && slice_find(field, ",");
}

// A spreadsheet saves an empty row as its separators.
static bool has_content(struct slice line)
{
    while (line.at < line.end && strchr(" \t,;|\"", *line.at))
        line.at++;
    return line.at < line.end;
}

static bool is_heading(struct slice line)
{
    struct slice fields[FIELDS_MOST];
    split(line, fields, FIELDS_MOST);
    for (size_t i = 0; i < FIELDS_MOST; i++)
        if (slice_size(fields[i]) && is_digit(*fields[i].at))
            return false;
    return true;
}

struct columns {
    size_t time, latency;
};

// The first of the headings, but for the one `taken`, that starts with one of the words.
static size_t find_heading(const struct slice *headings, const char *const *words, size_t taken)
{
    for (size_t i = 0; i < FIELDS_MOST; i++)
        for (const char *const *word = words; *word && i != taken; word++)
            if (slice_size(headings[i]) >= strlen(*word) &&
                strncasecmp(headings[i].at, *word, strlen(*word)) == 0)
                return i;
    return taken == 0;
}

static struct columns read_headings(struct slice line, struct latency_trace *trace)
{
    struct slice headings[FIELDS_MOST];
    split(line, headings, FIELDS_MOST);
    struct columns columns;
    columns.time = find_heading(headings, (const char *[]){"time", NULL}, FIELDS_MOST);
    columns.latency =
        find_heading(headings, (const char *[]){"lat", "dur", "delta", NULL}, columns.time);
    const struct unit *time = unit_of_heading(headings[columns.time]);
    const struct unit *latency = unit_of_heading(headings[columns.latency]);
    trace->ticks_a_second = trace->ticks_a_second ?: time ? time->ticks : 0;
    trace->latency_unit = trace->latency_unit ?: latency ? latency->name : NULL;
    return columns;
}

static void convert_times(struct latency_trace *trace, const char *name, struct notes *notes)
{
    double span = 0;
    vec_each (point, &trace->points) {
        point->seconds /= trace->ticks_a_second ?: 1;
        span = fmax(span, fabs(point->seconds));
    }
    if (!trace->ticks_a_second && span > MONTH)
        note_warning(notes,
                     "%s spans %.0f days if its times are seconds. If not, add --unitstime ms, "
                     "us or ns.",
                     name, span / (24 * 3600));
}

struct error *latency_trace_read(struct latency_trace *trace, struct line_reader *reader,
                                 struct notes *notes)
{
    const char *name = reader->input->name;
    long double origin = 0, time, latency;
    struct columns columns = {0, 1};
    autobuffer struct buffer headings = {0}; // the last line of words before the numbers
    u64 headings_line = 0;
    for (struct slice line; line_reader_next(reader, &line);) {
        struct slice fields[FIELDS_MOST];
        if (!has_content(line) || *line.at == '#')
            continue;
        if (trace->points.count == 0 && is_heading(line)) {
            if (headings.size)
                line_reader_skip(reader, headings_line);
            headings_line = reader->number;
            headings.size = 0;
            put_bytes(&headings, line.at, slice_size(line));
            continue;
        }
        if (trace->points.count == 0 && headings.size)
            columns = read_headings(slice_of(buffer_string(&headings)), trace);
        split(line, fields, MAX(columns.time, columns.latency) + 1);
        if (parse_number(fields[columns.time], &time) &&
            parse_number(fields[columns.latency], &latency)) {
            origin = trace->points.count ? origin : time;
            vec_push(&trace->points, (struct heat_point){(double)(time - origin), (double)latency});
        } else if (has_comma_in_number(fields[columns.time]) ||
                   has_comma_in_number(fields[columns.latency])) {
            return error_remedy(error_new("line %" PRIu64 " of %s has a comma within a number",
                                          reader->number, name),
                                "Write numbers with a decimal point and no other marks.");
        } else {
            line_reader_skip(reader, reader->number);
        }
    }
    TRY(line_reader_finish(reader, "a time and a latency", trace->points.count ? notes : NULL));
    if (trace->points.count == 0)
        return error_remedy(error_new("%s has no line with a time and a latency", name),
                            "Each line needs two numbers, as in '17.442 8026'.");
    convert_times(trace, name, notes);
    return NULL;
}

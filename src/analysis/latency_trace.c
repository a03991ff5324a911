#include "analysis/latency_trace.h"

#include <math.h>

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

// Takes off a field, without its quotes.
static struct slice take_field(struct slice *rest, char separator)
{
    *rest = slice_trim(*rest);
    const char *quote =
        slice_starts(*rest, "\"") ? memchr(rest->at + 1, '"', slice_size(*rest) - 1) : NULL;
    struct slice field = {rest->at + 1, quote};
    rest->at = quote ? quote + 1 : rest->at;
    if (separator == ' ')
        return quote ? slice_trim(field) : slice_take_first(rest);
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
    struct slice first = slice_take_first(&line), second = slice_take_first(&line);
    if (!slice_size(second) || slice_ends(first, ",") || slice_starts(second, ","))
        return ',';
    return !is_digit(*first.at) && (slice_find(second, ",") || slice_find(first, ",")) ? ',' : ' ';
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

static void read_headings(struct latency_trace *trace, const struct slice *fields)
{
    const struct unit *time = unit_of_heading(fields[0]), *latency = unit_of_heading(fields[1]);
    trace->ticks_a_second = trace->ticks_a_second ?: time ? time->ticks : 0;
    trace->latency_unit = trace->latency_unit ?: latency ? latency->name : NULL;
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
    bool has_headings = false;
    for (struct slice line; line_reader_next(reader, &line);) {
        if (!slice_size(line) || *line.at == '#')
            continue;
        char separator = separator_of(line);
        struct slice fields[2];
        for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
            if (has_comma_in_number(fields[i] = take_field(&line, separator)))
                return error_remedy(error_new("line %" PRIu64 " of %s has a comma in '%.*s'",
                                              reader->number, name, SLICE(fields[i])),
                                    "Write numbers with a decimal point and no other marks.");
        if (parse_number(fields[0], &time) && parse_number(fields[1], &latency)) {
            origin = trace->points.count ? origin : time;
            vec_push(&trace->points, (struct heat_point){(double)(time - origin), (double)latency});
        } else if (trace->points.count == 0 && slice_size(fields[1]) && !is_digit(*fields[1].at)) {
            read_headings(trace, fields);
            if (has_headings)
                line_reader_skip(reader);
            has_headings = true;
        } else if (slice_size(fields[0]) || slice_size(fields[1])) {
            line_reader_skip(reader);
        }
    }
    TRY(line_reader_finish(reader, "a time and a latency", trace->points.count ? notes : NULL));
    if (trace->points.count == 0)
        return error_remedy(error_new("%s has no line with a time and a latency", name),
                            "Each line needs two numbers, as in '17.442 8026'.");
    convert_times(trace, name, notes);
    return NULL;
}

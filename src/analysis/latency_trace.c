#include "analysis/latency_trace.h"

#include "analysis/trace_headings.h"
#include "base/clock.h"

#include <ctype.h>
#include <math.h>
#include <time.h>

enum {
    FIELDS_MAX = 64,
    QUOTED_MAX = 40,
    DAY_SECONDS = 24 * 3600
};

struct trace_reader {
    struct latency_trace *trace;
    struct line_reader *reader;
    struct notes *notes;
    struct buffer heading_line; // the last line of words before the numbers
    u64 heading_number;
    struct slice headings[FIELDS_MAX];
    const struct time_unit *units[FIELDS_MAX]; // from a row of their own, under the headings
    struct trace_columns columns;
    char separator;           // of the first point
    u64 maybe_thousands;      // how many latencies have a point where a mark of thousands could be
    struct buffer fault;      // what is wrong with the first line that has no point
    long double origin, last; // of the times
    bool has_fractions, has_clock_times;
};

// ---- Fields

static bool starts_with_date(struct slice text)
{
    const char *at = text.at;
    return slice_size(text) >= strlen("2000-01-01") && is_digit(at[0]) && is_digit(at[3]) &&
           (at[4] == '-' || at[4] == '/') && at[7] == at[4];
}

// Takes "+0200", "+02:00", "UTC" or "+0200 CEST" off the front, unless it is the line's last word
// and so may be a latency. Returns where it ends, or NULL.
static const char *take_zone(struct slice *rest)
{
    struct slice after = *rest, word = slice_take_first(&after);
    size_t size = slice_size(word);
    bool is_signed = slice_starts(word, "+") || slice_starts(word, "-");
    bool is_clear =
        slice_is(word, "UTC") || (is_signed && size == strlen("+02:00") && word.at[3] == ':');
    if (!is_clear && !(is_signed && size == strlen("+0200") && !slice_find(word, ".") &&
                       slice_size(slice_trim(after))))
        return NULL;
    *rest = after;
    struct slice name = slice_take_first(&after);
    if (is_signed && slice_size(name) && isupper((u8)*name.at))
        *rest = after;
    return word.end;
}

// A unit belongs to the heading before it, a time of day to the date before it, and a zone to that.
static struct slice take_word(struct slice *rest)
{
    struct slice word = slice_take_first(rest), after = *rest, next = slice_take_first(&after);
    if (!slice_size(word))
        return word;
    bool is_unit = slice_starts(next, "(") || slice_starts(next, "[") || time_unit_called(next);
    if (is_digit(*word.at)
            ? starts_with_date(word) && !slice_find(word, ":") && slice_find(next, ":")
            : is_unit) {
        word.end = next.end;
        *rest = after;
    }
    if (is_digit(*word.at) && slice_find(word, ":"))
        word.end = take_zone(rest) ?: word.end;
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
    if (!slice_find(line, ","))
        return ' ';
    struct slice first = take_word(&line), second = take_word(&line);
    bool are_numbers = slice_size(second) && is_digit(first.end[-1]) && is_digit(*second.at) &&
                       !slice_find(second, ":");
    return are_numbers ? ' ' : ',';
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

// Seconds since 1970 of "2024-05-01T12:00:00.25+02:00" and its like, or since midnight of
// "12:00:00".
static bool parse_clock_time(struct slice field, long double *seconds)
{
    char text[64] = {0};
    if (slice_size(field) >= sizeof text || !slice_find(field, ":"))
        return false;
    const char *at = memcpy(text, field.at, slice_size(field));
    struct tm parts = {.tm_year = 70, .tm_mday = 1};
    if (starts_with_date(field) && (at = strptime(at, at[4] == '-' ? "%F" : "%Y/%m/%d", &parts)))
        at += *at == 'T';
    if (!at || !(at = strptime(at, " %T", &parts)))
        return false;
    long double fraction = 0, digit = 1;
    if (*at == '.' || *at == ',')
        while (is_digit(*++at))
            fraction += (*at - '0') * (digit /= 10);
    if (*at && !streq(at, " UTC") && (!(at = strptime(at, " %z", &parts)) || *at))
        return false;
    long offset = parts.tm_gmtoff;
    *seconds = timegm(&parts) - offset + fraction;
    return true;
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
    struct slice fields[FIELDS_MAX];
    split(line, fields, FIELDS_MAX);
    for (size_t i = 0; i < FIELDS_MAX; i++)
        if (slice_size(fields[i]) && is_digit(*fields[i].at))
            return false;
    return true;
}

// ---- Columns

static struct error *find_column(const struct trace_reader *tracer, struct slice name,
                                 size_t *column)
{
    u64 number;
    for (*column = 0; *column < FIELDS_MAX && slice_size(name); ++*column) {
        struct slice heading = tracer->headings[*column];
        if (slice_to_u64(name, &number)
                ? number == *column + 1
                : slice_size(heading) == slice_size(name) &&
                      strncasecmp(heading.at, name.at, slice_size(name)) == 0)
            return NULL;
    }
    return error_remedy(
        error_new("%s has no column '%.*s'", tracer->reader->input->name, SLICE(name)),
        "Give two headings, or numbers from 1 to %d, as in --columns 1,3.", FIELDS_MAX);
}

// A column that is not named like a time or a latency is the first that is left.
static struct error *choose_columns(struct trace_reader *tracer)
{
    struct trace_columns *columns = &tracer->columns;
    const char *wanted = tracer->trace->columns;
    split(slice_of(buffer_string(&tracer->heading_line)), tracer->headings, FIELDS_MAX);
    if (wanted) {
        const char *comma = strchrnul(wanted, ',');
        TRY(find_column(tracer, (struct slice){wanted, comma}, &columns->time));
        return find_column(tracer, slice_of(comma + (*comma != 0)), &columns->latency);
    }
    *columns = columns_by_headings(tracer->headings, FIELDS_MAX);
    bool is_guess = columns->time == NO_COLUMN || columns->latency == NO_COLUMN;
    if (columns->time == NO_COLUMN)
        columns->time = columns->latency == 0;
    if (columns->latency == NO_COLUMN)
        columns->latency = columns->time == 0;
    if (is_guess && slice_size(tracer->headings[2]))
        note_warning(tracer->notes,
                     "%s: taking '%.*s' for the time and '%.*s' for the latency. If that is wrong, "
                     "add --columns TIME,LATENCY",
                     tracer->reader->input->name, SLICE(tracer->headings[columns->time]),
                     SLICE(tracer->headings[columns->latency]));
    return NULL;
}

// ---- Units

// `latency --raw` names no unit. But through a pipe, its last time is what this machine's clock
// showed while the trace was being read, and that can be so in only one unit. NULL if in neither.
static const struct time_unit *unit_of_live_trace(const struct trace_reader *tracer)
{
    const struct latency_trace *trace = tracer->trace;
    if (tracer->has_fractions || tracer->heading_number || trace->columns)
        return NULL;
    for (const char *const *each = (const char *const[]){"us", "ns", NULL}; *each; each++) {
        const struct time_unit *unit = time_unit_called(slice_of(*each));
        double last =
            ((double)tracer->origin + vec_last(&trace->points)->seconds) * SECOND / unit->ticks;
        if (last >= (double)trace->began && last <= (double)clock_now())
            return unit;
    }
    return NULL;
}

// Times without a unit are seconds, unless they are whole numbers that make no sense as seconds.
static const struct time_unit *guess_time_unit(const struct trace_reader *tracer)
{
    const double epoch_min = 0.9e9, epoch_max = 2.2e9; // the years 1998 to 2039, in seconds
    const heat_point_vec *points = &tracer->trace->points;
    double origin = fabs((double)tracer->origin), span = 0;
    vec_each (point, points)
        span = fmax(span, fabs(point->seconds));
    const char *name = "s";
    bool is_date = false;
    for (const char *const *each = (const char *const[]){"s", "ms", "us", "ns", NULL}; *each;
         each++) {
        double seconds = origin / time_unit_called(slice_of(*each))->ticks;
        if (seconds >= epoch_min && seconds < epoch_max) {
            name = *each;
            is_date = true;
        }
    }
    bool is_sparse = span > 100 * (double)points->count;
    if (!is_date && !tracer->has_fractions &&
        (origin + span >= 1e6 || (is_sparse && span > DAY_SECONDS)))
        name = origin < 1e14 ? "us" : "ns"; // since the machine started
    const struct time_unit *unit = time_unit_called(slice_of(name));
    if (unit->ticks > 1 || span > (tracer->has_fractions ? 30 * DAY_SECONDS : DAY_SECONDS) ||
        (is_date && !tracer->has_fractions && is_sparse))
        note_warning(
            tracer->notes,
            "%s gives no unit for its times. Taken as %s, they span %.6g seconds. If that "
            "is wrong, add --unitstime with s, ms, us or ns; 'latency --raw' prints us, or "
            "with --ns, ns",
            tracer->reader->input->name, unit->name, span / unit->ticks);
    return unit;
}

static const struct time_unit *unit_of_column(const struct trace_reader *tracer, size_t column)
{
    return unit_of_heading(tracer->headings[column]) ?: tracer->units[column];
}

// Spreadsheets write some numbers that could mean two things.
static void warn_of_spreadsheet(const struct trace_reader *tracer, bool time_has_unit)
{
    const double day_min = 36526, day_max = 51136; // the years 2000 to 2039
    const heat_point_vec *points = &tracer->trace->points;
    const char *name = tracer->reader->input->name;
    if (tracer->separator == ';' && tracer->maybe_thousands == points->count)
        note_warning(tracer->notes,
                     "%s: the point in a latency such as %.3f is taken as a decimal point. If it "
                     "marks thousands, remove it",
                     name, points->items->value);
    if (tracer->separator != ' ' && !time_has_unit && tracer->has_fractions &&
        tracer->origin >= day_min && tracer->origin < day_max &&
        fabs(vec_last(points)->seconds) < 1)
        note_warning(tracer->notes,
                     "%s: times such as %.5Lf are taken as seconds. If they are a spreadsheet's "
                     "days, save them as in 2024-12-31T23:59:59",
                     name, tracer->origin);
}

static void put_column(struct trace_reader *tracer, const char *role, size_t column,
                       const char *unit)
{
    struct buffer *text = &tracer->trace->reading;
    if (slice_size(tracer->headings[column]))
        put_format(text, "%s from '%.*s'", role, SLICE(tracer->headings[column]));
    else
        put_format(text, "%s from column %zu", role, column + 1);
    put_format(text, "%s%s", unit ? ", in " : "", unit ?: "");
}

static struct error *settle_units(struct trace_reader *tracer)
{
    struct latency_trace *trace = tracer->trace;
    if (tracer->has_clock_times && trace->time_unit && !streq(trace->time_unit, "s"))
        return error_remedy(error_new("%s has times of day, which are not in %s",
                                      tracer->reader->input->name, trace->time_unit),
                            "Leave out --unitstime.");
    const struct time_unit *time = trace->time_unit ? time_unit_called(slice_of(trace->time_unit))
                                                    : unit_of_column(tracer, tracer->columns.time);
    const struct time_unit *live = unit_of_live_trace(tracer);
    const struct time_unit *latency = unit_of_column(tracer, tracer->columns.latency) ?: live;
    warn_of_spreadsheet(tracer, time);
    time = tracer->has_clock_times ? NULL : time ?: live ?: guess_time_unit(tracer);
    vec_each (point, &trace->points)
        point->seconds /= time ? time->ticks : 1;
    trace->latency_unit = trace->latency_unit ?: latency ? latency->name : NULL;
    put_column(tracer, "time", tracer->columns.time, time ? time->name : NULL);
    put_column(tracer, "; latency", tracer->columns.latency, trace->latency_unit);
    return NULL;
}

// ---- Lines

static bool parse_time(struct trace_reader *tracer, struct slice field, long double *time)
{
    bool is_first = tracer->trace->points.count == 0;
    if ((is_first || !tracer->has_clock_times) && parse_number(field, time)) {
        tracer->has_clock_times = false;
        tracer->has_fractions |= memchr(field.at, '.', slice_size(field)) != NULL;
        return true;
    }
    if (!(is_first || tracer->has_clock_times) || !parse_clock_time(field, time))
        return false;
    // Without a date, a time belongs to the day that puts it nearest to the last.
    if (!is_first && !starts_with_date(field))
        *time += DAY_SECONDS * roundl((tracer->last - *time) / DAY_SECONDS);
    tracer->last = *time;
    return tracer->has_clock_times = true;
}

// "01/02/2024" is in January for some and in February for others.
static bool has_local_date(struct slice field)
{
    size_t digits = 0;
    while (digits < slice_size(field) && is_digit(field.at[digits]))
        digits++;
    struct slice rest = {field.at + digits + 1, field.end};
    return digits && digits <= 2 && slice_size(field) >= strlen("1/2/24") &&
           strchr("/.-", field.at[digits]) && memchr(rest.at, field.at[digits], slice_size(rest));
}

static struct error *read_point(struct trace_reader *tracer, struct slice line)
{
    struct line_reader *reader = tracer->reader;
    heat_point_vec *points = &tracer->trace->points;
    struct slice fields[FIELDS_MAX];
    split(line, fields, MAX(tracer->columns.time, tracer->columns.latency) + 1);
    struct slice when = fields[tracer->columns.time], length = fields[tracer->columns.latency];
    long double time, latency;
    if (parse_number(length, &latency) && parse_time(tracer, when, &time)) {
        tracer->origin = points->count ? tracer->origin : time;
        vec_push(points, (struct heat_point){(double)(time - tracer->origin), (double)latency});
        tracer->maybe_thousands +=
            slice_size(length) > 4 && length.end[-4] == '.' && latency >= 1 && latency < 1000;
        tracer->separator = points->count == 1 ? separator_of(line) : tracer->separator;
    } else if (has_comma_in_number(when) || has_comma_in_number(length)) {
        return error_remedy(error_new("line %" PRIu64 " of %s has a comma within a number",
                                      reader->number, reader->input->name),
                            "Write numbers with a decimal point and no other marks.");
    } else if (points->count == 0 && has_local_date(when)) {
        return error_remedy(error_new("line %" PRIu64
                                      " of %s has the date '%.*s', whose day could be "
                                      "taken for its month",
                                      reader->number, reader->input->name, SLICE(when)),
                            "Write it as in 2024-12-31T23:59:59.");
    } else {
        if (!tracer->fault.size)
            put_format(&tracer->fault, ": line %" PRIu64 " has '%.*s' and '%.*s'", reader->number,
                       (int)MIN(slice_size(when), QUOTED_MAX), when.at,
                       (int)MIN(slice_size(length), QUOTED_MAX), length.at);
        line_reader_skip(reader, reader->number);
    }
    return NULL;
}

static void tracer_deinit(struct trace_reader *tracer)
{
    buffer_free(&tracer->heading_line);
    buffer_free(&tracer->fault);
}

// A row that has a unit in brackets or alone, and names no column.
static bool take_units(struct trace_reader *tracer, struct slice line)
{
    struct slice fields[FIELDS_MAX];
    const struct time_unit *units[FIELDS_MAX];
    bool has_unit = false;
    char separator = separator_of(line);
    for (size_t i = 0; i < FIELDS_MAX; i++) {
        struct slice name =
            separator == ' ' ? slice_take_first(&line) : take_field(&line, separator);
        fields[i] = name;
        if (slice_size(name) > 2 && (*name.at == '(' || *name.at == '['))
            name = (struct slice){name.at + 1, name.end - 1};
        has_unit |= (units[i] = time_unit_called(name)) != NULL;
    }
    struct trace_columns named = columns_by_headings(fields, FIELDS_MAX);
    if (!has_unit || named.time != NO_COLUMN || named.latency != NO_COLUMN)
        return false;
    memcpy(tracer->units, units, sizeof units);
    return true;
}

// A comment is taken for the headings only if it names both columns.
static bool take_heading(struct trace_reader *tracer, struct slice line)
{
    struct slice fields[FIELDS_MAX];
    if (*line.at == '#') {
        line.at++;
        split(line, fields, FIELDS_MAX);
        struct trace_columns named = columns_by_headings(fields, FIELDS_MAX);
        if (named.time > 1 || named.latency > 1 || !is_heading(line))
            return false;
    } else if (!is_heading(line)) {
        return false;
    }
    if (tracer->heading_number && take_units(tracer, line))
        return true;
    if (tracer->heading_number)
        line_reader_skip(tracer->reader, tracer->heading_number);
    tracer->heading_number = tracer->reader->number;
    tracer->heading_line.size = 0;
    put_bytes(&tracer->heading_line, line.at, slice_size(line));
    return true;
}

struct error *latency_trace_read(struct latency_trace *trace, struct line_reader *reader,
                                 struct notes *notes)
{
    scoped(tracer_deinit) struct trace_reader tracer = {trace, reader, notes};
    u64 columns_from = UINT64_MAX; // the number of the heading line that they were chosen by
    for (struct slice line; line_reader_next(reader, &line);) {
        if (!has_content(line) || (trace->points.count == 0 && take_heading(&tracer, line)) ||
            *line.at == '#')
            continue;
        if (columns_from != tracer.heading_number)
            TRY(choose_columns(&tracer));
        columns_from = tracer.heading_number;
        TRY(read_point(&tracer, line));
    }
    TRY(line_reader_finish(reader, "a time and a latency", trace->points.count ? notes : NULL));
    if (trace->points.count == 0)
        return error_remedy(
            error_new("%s has no line with a time and a latency%s", reader->input->name,
                      buffer_string(&tracer.fault)),
            "Each line needs two numbers, as in '17.442 8026'. If it has more columns, choose two "
            "with --columns.");
    return settle_units(&tracer);
}

void latency_trace_deinit(struct latency_trace *trace)
{
    vec_free(&trace->points);
    buffer_free(&trace->reading);
}

#include "stream/time_span.h"

#include "base/clock.h"
#include "base/parse.h"
#include "perfdata/features.h"

#define DIGITS "0123456789"

enum {
    WHOLE = 1000000,
    DATE_LENGTH = sizeof "2025-01-31" - 1,
};

// ---- Shares

// Takes "12.5%" off the front of the text.
static bool scan_share(char **text, u64 *millionths)
{
    double share;
    const char *number = strsep(text, "%");
    if (!*text || !parse_double(number, &share) || share < 0 || share > 100)
        return false;
    *millionths = (u64)(share * WHOLE / 100 + 0.5);
    return true;
}

static bool parse_shares(char *text, struct time_span *span)
{
    u64 share, slice = 1;
    span->from.kind = span->to.kind = BOUND_SHARE;
    if (!scan_share(&text, &share))
        return false;
    if (*text == '-') {
        text++;
        span->from.value = share;
        return scan_share(&text, &span->to.value) && !*text;
    }
    if (*text && !(*text == '/' && parse_u64(text + 1, &slice)))
        return false;
    span->from.value = share * (slice - 1);
    span->to.value = share * slice;
    return slice >= 1 && slice <= WHOLE && span->to.value <= WHOLE;
}

// ---- Bounds

bool parse_duration(const char *text, u64 *nanoseconds)
{
    static const struct {
        const char *name;
        u64 size;
    } units[] = {{"", SECOND},  {"ns", 1},          {"us", MICROSECOND}, {"ms", MILLISECOND},
                 {"s", SECOND}, {"m", 60 * SECOND}, {"h", HOUR},         {"d", DAY}};
    size_t length = strspn(text, DIGITS ".");
    autofree char *number = xstrndup(text, length);
    u64 billionths;
    for (size_t i = 0; length && i < ARRAY_SIZE(units); i++)
        if (streq(text + length, units[i].name) && parse_seconds(number, &billionths)) {
            unsigned __int128 product = (unsigned __int128)billionths * units[i].size / SECOND;
            *nanoseconds = product;
            return product <= INT64_MAX;
        }
    return false;
}

// Reads HH:MM, with :SS and a fraction if they follow. Returns what is left, or NULL.
static const char *scan_clock(const char *text, struct tm *time, u64 *fraction)
{
    const char *rest = strptime(text, "%H:%M", time);
    rest = rest && *rest == ':' ? strptime(rest, ":%S", time) : rest;
    if (!rest || *rest != '.')
        return rest;
    size_t length = 1 + strspn(rest + 1, DIGITS);
    autofree char *number = xasprintf("0%.*s", (int)length, rest);
    return parse_seconds(number, fraction) ? rest + length : NULL;
}

static bool is_date(const char *text)
{
    return strspn(text, DIGITS) == 4 && text[4] == '-';
}

static bool parse_date(const char *text, u64 *wall)
{
    struct tm time = {.tm_isdst = -1}, zone = {0};
    u64 fraction = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &time);
    rest = rest && *rest == 'T' ? scan_clock(rest + 1, &time, &fraction) : rest;
    bool has_zone = rest && *rest;
    rest = has_zone ? strptime(rest, "%z", &zone) : rest;
    if (!rest || *rest)
        return false;
    int day = time.tm_mday;
    time_t seconds = has_zone ? timegm(&time) - zone.tm_gmtoff : mktime(&time);
    *wall = (u64)seconds * SECOND + fraction;
    return day == time.tm_mday && seconds >= 0 && (u64)seconds < INT64_MAX / SECOND;
}

// Scripts write a huge number for "the end".
static bool parse_timestamp(const char *text, u64 *time)
{
    if (parse_seconds(text, time))
        return true;
    *time = UINT64_MAX;
    return *text && !text[strspn(text, DIGITS)];
}

static bool parse_bound(const char *text, struct time_bound *bound)
{
    bound->kind = *text == '+'        ? BOUND_OFFSET
                  : is_date(text)     ? BOUND_DATE
                  : strchr(text, ':') ? BOUND_OF_DAY
                                      : BOUND_SECONDS;
    if (bound->kind != BOUND_OF_DAY)
        return bound->kind == BOUND_OFFSET ? parse_duration(text + 1, &bound->value)
               : bound->kind == BOUND_DATE ? parse_date(text, &bound->value)
                                           : parse_timestamp(text, &bound->value);
    struct tm time = {0};
    const char *rest = scan_clock(text, &time, &bound->value);
    bound->value += (u64)((time.tm_hour * 60 + time.tm_min) * 60 + time.tm_sec) * SECOND;
    return rest && !*rest;
}

static bool parse_bounds(char *text, struct time_span *span)
{
    const char *start = strsep(&text, ",");
    const char *end = text ? text + strspn(text, " ") : "";
    if (!*end)
        span->to.value = UINT64_MAX;
    return (!*start || parse_bound(start, &span->from)) && (!*end || parse_bound(end, &span->to));
}

// A space may stand for the T between a date and its time. For the caller to free.
static char *join_dates(const char *text)
{
    char *joined = xstrdup(text);
    for (char *at = joined; *at; at++)
        if (is_date(at) && strnlen(at, DATE_LENGTH + 4) == DATE_LENGTH + 4 &&
            at[DATE_LENGTH] == ' ' && at[DATE_LENGTH + 3] == ':')
            at[DATE_LENGTH] = 'T';
    return joined;
}

static void add_span(time_span_vec *spans, struct time_span span)
{
    span.relative = span.from.kind || span.to.kind;
    span.start = span.from.value;
    span.end = span.to.value;
    vec_push(spans, span);
}

struct error *time_spans_parse(time_span_vec *spans, const char *text)
{
    bool has_shares = strchr(text, '%');
    autofree char *joined = join_dates(text);
    scoped(string_vec_free) string_vec pieces = {0};
    bool is_one = strchr(joined, ',') == strrchr(joined, ',') && strstr(joined, ", ");
    string_vec_split(&pieces, joined, has_shares ? ", " : is_one ? "" : " ");
    vec_each (piece, &pieces) {
        struct time_span span = {0};
        // Times of day may have a midnight between them.
        if (!(has_shares ? parse_shares : parse_bounds)(*piece, &span) ||
            (span.from.kind == span.to.kind && span.from.kind != BOUND_OF_DAY &&
             span.from.value > span.to.value))
            return error_remedy(error_new("'%s' is not a span of time", text),
                                "Write START,END in seconds as 'stethos script' shows them, as "
                                "+5s,+8s, as 10:02,10:03 or as\n2025-01-31T10:02,2025-01-31T10:03; "
                                "or a share such as 10%%/2 or 0%%-10%%.");
        add_span(spans, span);
    }
    return NULL;
}

struct error *time_spans_parse_since(time_span_vec *spans, const char *text)
{
    struct time_span span = {.to.value = UINT64_MAX};
    autofree char *joined = join_dates(text);
    u64 ago, now = clock_read(CLOCK_REALTIME);
    if (parse_duration(text, &ago))
        span.from = (struct time_bound){BOUND_DATE, now - MIN(ago, now)};
    else if (!parse_bound(joined, &span.from) || span.from.kind < BOUND_OF_DAY)
        return error_new("'%s' is not a time such as 10m, 2h, 10:02 or 2025-01-31T10:02", text);
    add_span(spans, span);
    return NULL;
}

// ---- Recordings

struct time_range time_range_of(const struct header *header)
{
    struct time_range range = {0};
    if (!feature_sample_times(header, &range.first, &range.last) || range.last < range.first)
        range.first = range.last = 0;
    if (!feature_wall_clock_offset(header, &range.to_wall))
        range.to_wall = 0;
    range.origin = range.first;
    return range;
}

// The first moment from `earliest` on at which the local clock shows this time.
static u64 next_time_of_day(u64 of_day, u64 earliest)
{
    time_t seconds = (time_t)(earliest / SECOND);
    struct tm today;
    localtime_r(&seconds, &today);
    u64 wall = 0;
    for (int days = 0; days <= 1 && wall < earliest; days++) {
        int second = (int)(of_day / SECOND);
        struct tm time = {second % 60,  second / 60 % 60, second / 3600, today.tm_mday + days,
                          today.tm_mon, today.tm_year,    .tm_isdst = -1};
        wall = (u64)mktime(&time) * SECOND + of_day % SECOND;
    }
    return wall;
}

// A time of day is the first one from `earliest`, which is by the wall clock.
static u64 place(struct time_bound bound, const struct time_range *range, u64 earliest)
{
    if (bound.kind == BOUND_SECONDS)
        return bound.value;
    if (bound.kind == BOUND_OFFSET)
        return range->origin + bound.value;
    if (bound.kind == BOUND_SHARE)
        return range->first +
               (u64)((double)(range->last - range->first) / WHOLE * (double)bound.value);
    u64 wall = bound.kind == BOUND_DATE ? bound.value : next_time_of_day(bound.value, earliest);
    return (u64)MAX((i64)(wall - range->to_wall), 0);
}

struct error *time_span_fit(struct time_span *span, const struct time_range *range)
{
    enum bound_kind from = span->from.kind, to = span->to.kind;
    span->start = span->from.value;
    span->end = span->to.value;
    if (!span->relative)
        return NULL;
    if (MAX(from, to) >= BOUND_OF_DAY && !range->to_wall)
        return error_remedy(error_new("the recording does not say what time of day it was made"),
                            "Give --time in seconds, or as +5s,+8s. perf stores it only with -k.");
    if (time_span_needs_extent(span) && !range->last)
        return error_remedy(
            error_new("the recording does not say at its start how long it is"),
            "Give --time in seconds instead of percentages, offsets or times of day.");
    u64 middle = range->to_wall + range->first + (range->last - range->first) / 2;
    // A wait may have begun before the first sample.
    bool is_from_start = from < BOUND_OF_DAY && !span->from.value;
    span->start = is_from_start ? 0 : place(span->from, range, middle - DAY / 2);
    span->end =
        place(span->to, range, span->start ? span->start + range->to_wall : middle - DAY / 2);
    if (to == BOUND_SHARE)
        span->end = span->to.value == WHOLE ? range->last : span->end - 1;
    return NULL;
}

bool time_span_needs_extent(const struct time_span *span)
{
    enum bound_kind from = span->from.kind, to = span->to.kind;
    return (from != BOUND_SECONDS && from != BOUND_DATE) ||
           (to != BOUND_SECONDS && to != BOUND_DATE);
}

void time_span_fit_wall(struct time_span *span, u64 first, u64 last)
{
    const struct time_range range = {first, last, first};
    u64 day_before = last - MIN(DAY - 1, last - 1);
    span->start = place(span->from, &range, day_before);
    span->end = place(span->to, &range, span->start ?: day_before);
}

void put_wall_time(struct buffer *out, u64 wall)
{
    time_t seconds = (time_t)(wall / SECOND);
    struct tm local;
    char text[32] = "";
    strftime(text, sizeof text, "%FT%T", localtime_r(&seconds, &local));
    put_format(out, "%s.%03" PRIu64, text, wall % SECOND / MILLISECOND);
}

void put_time_range(struct buffer *out, const struct time_range *range)
{
    put_format(out, "%.6f,%.6f, which is +0s,+%.3fs", (double)range->first / SECOND,
               (double)range->last / SECOND, (double)(range->last - range->first) / SECOND);
    if (!range->to_wall)
        return;
    put_text(out, " and ");
    put_wall_time(out, range->first + range->to_wall);
    put_char(out, ',');
    put_wall_time(out, range->last + range->to_wall);
}

#include "analysis/trace_headings.h"

#include <ctype.h>

static const struct {
    struct time_unit unit;
    const char *names;
} units[] = {
    {{"ns", 1e9}, "ns nsec nsecs nano nanos nanosec nanosecs nanosecond nanoseconds"},
    {{"us", 1e6}, "us µs μs usec usecs micro micros microsec microsecs microsecond microseconds"},
    {{"ms", 1e3}, "ms msec msecs milli millis millisec millisecs millisecond milliseconds"},
    {{"s", 1}, "s sec secs second seconds"},
};

// From the surest sign to the weakest. A "response time" is a latency, so those are looked for
// first, and a star stands for the rest of a word.
static const char *const latency_words[] = {
    "lat latenc* dur duration* delta*",
    "elapsed rtt took taken delay wait response resp service request req",
};
static const char *const time_words[] = {
    "timestamp* ts tstamp stamp epoch date datetime",
    "time*",
    "t start started end ended when at",
};

static bool is_among(struct slice word, const char *list)
{
    for (struct slice rest = slice_of(list); rest.at < rest.end;) {
        struct slice known = slice_take_first(&rest);
        size_t size = slice_size(known) - slice_ends(known, "*");
        if ((slice_ends(known, "*") ? slice_size(word) >= size : slice_size(word) == size) &&
            strncasecmp(word.at, known.at, size) == 0)
            return true;
    }
    return false;
}

const struct time_unit *time_unit_called(struct slice name)
{
    for (size_t i = 0; i < ARRAY_SIZE(units); i++)
        if (is_among(name, units[i].names))
            return &units[i].unit;
    return NULL;
}

static bool is_letter(char c)
{
    return isalpha((u8)c) || c & 0x80;
}

// A word ends where the case changes, unless only its first letter was a capital.
static struct slice take_word(struct slice *rest)
{
    while (rest->at < rest->end && !is_letter(*rest->at))
        rest->at++;
    const char *start = rest->at;
    for (; rest->at < rest->end && is_letter(*rest->at); rest->at++) {
        bool is_capital = isupper((u8)*rest->at);
        if (rest->at - start > !is_capital && is_capital != !!isupper((u8)rest->at[-1]))
            break;
    }
    return (struct slice){start, rest->at};
}

// In "latencyms", nothing but the words themselves shows where one ends.
static const struct time_unit *unit_joined_to(struct slice word)
{
    for (const char *at = word.at + 1; at + 1 < word.end; at++)
        if (is_among((struct slice){word.at, at}, "time timestamp ts latency lat duration delta") &&
            time_unit_called((struct slice){at, word.end}))
            return time_unit_called((struct slice){at, word.end});
    return NULL;
}

const struct time_unit *unit_of_heading(struct slice heading)
{
    const struct time_unit *unit = NULL;
    for (struct slice word; slice_size(word = take_word(&heading));)
        unit = time_unit_called(word) ?: unit_joined_to(word) ?: unit;
    return unit;
}

// An id or a count is neither a time nor a latency, whatever it is of.
static bool has_word(struct slice heading, const char *list)
{
    bool found = false;
    for (struct slice word; slice_size(word = take_word(&heading));) {
        if (is_among(word, "id code count size bytes status zone timeout timezone"))
            return false;
        found |= is_among(word, list);
    }
    return found;
}

static size_t find_heading(const struct slice *headings, size_t count, const char *const *lists,
                           size_t list_count, size_t taken)
{
    for (size_t list = 0; list < list_count; list++)
        for (size_t i = 0; i < count; i++)
            if (i != taken && has_word(headings[i], lists[list]))
                return i;
    return NO_COLUMN;
}

struct trace_columns columns_by_headings(const struct slice *headings, size_t count)
{
    size_t time = find_heading(headings, count, time_words, 1, NO_COLUMN);
    size_t latency = find_heading(headings, count, latency_words, ARRAY_SIZE(latency_words), time);
    time = find_heading(headings, count, time_words, ARRAY_SIZE(time_words), latency);
    return (struct trace_columns){time, latency};
}

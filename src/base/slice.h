// A piece of text that lies in something else, and has no NUL at its end.
#pragma once

#include "base/base.h"

struct slice {
    const char *at, *end;
};

// For "%.*s".
#define SLICE(slice) (int)slice_size(slice), (slice).at

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, text + strlen(text)};
}

static inline size_t slice_size(struct slice text)
{
    return text.end - text.at;
}

static inline bool slice_starts(struct slice text, const char *prefix)
{
    return slice_size(text) >= strlen(prefix) && memcmp(text.at, prefix, strlen(prefix)) == 0;
}

static inline bool slice_ends(struct slice text, const char *suffix)
{
    size_t size = strlen(suffix);
    return slice_size(text) >= size && memcmp(text.end - size, suffix, size) == 0;
}

static inline bool slice_is(struct slice text, const char *other)
{
    return slice_size(text) == strlen(other) && slice_starts(text, other);
}

// The first place where `part` is, or NULL.
static inline const char *slice_find(struct slice text, const char *part)
{
    return memmem(text.at, slice_size(text), part, strlen(part));
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline struct slice slice_trim_end(struct slice text)
{
    while (text.at < text.end && is_blank(text.end[-1]))
        text.end--;
    return text;
}

static inline struct slice slice_trim(struct slice text)
{
    while (text.at < text.end && is_blank(*text.at))
        text.at++;
    return slice_trim_end(text);
}

// These take a word off one end of the text. It is empty if none is left.

static inline struct slice slice_take_first(struct slice *text)
{
    while (text->at < text->end && is_blank(*text->at))
        text->at++;
    const char *start = text->at;
    while (text->at < text->end && !is_blank(*text->at))
        text->at++;
    return (struct slice){start, text->at};
}

static inline struct slice slice_take_last(struct slice *text)
{
    *text = slice_trim_end(*text);
    const char *end = text->end;
    while (text->at < text->end && !is_blank(text->end[-1]))
        text->end--;
    return (struct slice){text->end, end};
}

// Decimal digits and nothing else, of a number that fits.
static inline bool slice_to_u64(struct slice text, u64 *value)
{
    *value = 0;
    for (const char *at = text.at; at < text.end; at++)
        if (!is_digit(*at) || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *at - '0', value))
            return false;
    return text.at < text.end;
}

// The value of hexadecimal digits, which the text must be.
static inline u64 slice_hex(struct slice text)
{
    u64 value = 0;
    for (const char *at = text.at; at < text.end; at++)
        value = value << 4 | ((*at & 0xf) + (is_digit(*at) ? 0 : 9));
    return value;
}

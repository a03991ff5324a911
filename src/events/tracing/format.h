// Format files, as in tracefs's events/SYSTEM/NAME/format.
#pragma once

#include "events/tracepoint.h"

// Adds a format to a set whose `long_size` and `swap` are settled, unless its id is there already.
// Returns the set's tracepoint of that id, or NULL if the text is not a format.
const struct tracepoint *format_add(struct tracepoints *set, const char *system, struct bytes text);

// The size of a C integer or pointer type, or 0 if its name does not tell.
unsigned c_type_size(const char *type, unsigned long_size);

static inline bool is_word_character(char c)
{
    return c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static inline bool is_integer_size(u64 size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

// The next `size` bytes as an unsigned number; 0 if no integer has that size.
static inline u64 get_integer(struct bytes *bytes, u64 size)
{
    switch (size) {
    case 1:
        return get_u8(bytes);
    case 2:
        return get_u16(bytes);
    case 4:
        return get_u32(bytes);
    case 8:
        return get_u64(bytes);
    default:
        return 0;
    }
}

static inline u64 integer_at(struct bytes bytes, u64 offset, u64 size)
{
    get_bytes(&bytes, offset);
    return get_integer(&bytes, size);
}

// These keep the low `size` bytes, from 1 to 8.
static inline u64 zero_extend(u64 value, unsigned size)
{
    return value & UINT64_MAX >> (64 - 8 * size);
}

static inline i64 sign_extend(u64 value, unsigned size)
{
    return (i64)(value << (64 - 8 * size)) >> (64 - 8 * size);
}

// The bytes before the first NUL, or all of them.
static inline struct bytes until_nul(struct bytes bytes)
{
    bytes.left = bytes.left ? strnlen((const char *)bytes.at, bytes.left) : 0;
    return bytes;
}

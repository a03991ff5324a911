// Numbers as people type them. Each parser takes the whole text or fails.
#pragma once

#include "base/vec.h"

// Decimal, or hexadecimal after "0x".
MUST_CHECK bool parse_u64(const char *text, u64 *value);
MUST_CHECK bool parse_int(const char *text, int *value);
// Finite values only.
MUST_CHECK bool parse_double(const char *text, double *value);
// From 0 to 100, with or without its sign.
MUST_CHECK bool parse_percentage(const char *text, double *share);
// Bytes, with an optional B, K, M or G.
MUST_CHECK bool parse_size(const char *text, u64 *bytes);
// "12.5" as nanoseconds, exactly.
MUST_CHECK bool parse_seconds(const char *text, u64 *nanoseconds);
// "0-3,8", with no number above `most`. Adds to `numbers`, which end up sorted and distinct.
MUST_CHECK bool parse_ranges(const char *text, int most, int_vec *numbers);

// The decimal number that follows the first `label` in a text such as /proc's, or `otherwise` if
// there is no such label. `text` may be NULL.
i64 number_after(const char *text, const char *label, i64 otherwise);

// Reads hexadecimal digits and moves `text` past them. For scanning /proc, so it is quick.
static inline u64 scan_hex(const char **text)
{
    // Each digit's value plus one. A table, because digits and letters come in no learnable order.
    // clang-format off
    static const u8 digits[256] = {
        ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
        ['A'] = 11, 12, 13, 14, 15, 16,
        ['a'] = 11, 12, 13, 14, 15, 16,
    };
    // clang-format on
    const char *at = *text;
    u64 value = 0;
    for (; digits[(u8)*at]; at++)
        value = value << 4 | (digits[(u8)*at] - 1);
    *text = at;
    return value;
}

// Numbers as people type them. Each parser takes the whole text or fails.
#pragma once

#include "base/vec.h"

// Decimal, or hexadecimal after "0x".
MUST_CHECK bool parse_u64(const char *text, u64 *value);
MUST_CHECK bool parse_int(const char *text, int *value);
// Finite values only.
MUST_CHECK bool parse_double(const char *text, double *value);
// Bytes, with an optional B, K, M or G.
MUST_CHECK bool parse_size(const char *text, u64 *bytes);
// "12.5" as nanoseconds, exactly.
MUST_CHECK bool parse_seconds(const char *text, u64 *nanoseconds);
// "0-3,8", with no number above `most`. Adds to `numbers`, which end up sorted and distinct.
MUST_CHECK bool parse_ranges(const char *text, int most, int_vec *numbers);

// Reads hexadecimal digits and moves `text` past them. For scanning /proc, so it is quick.
static inline u64 scan_hex(const char **text)
{
    u64 value = 0;
    for (;; ++*text) {
        unsigned digit = (u8) * *text - '0', letter = ((u8) * *text | 0x20) - 'a';
        if (digit > 9 && letter > 5)
            return value;
        value = value << 4 | (digit <= 9 ? digit : letter + 10);
    }
}

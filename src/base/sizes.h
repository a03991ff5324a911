// Amounts of memory as people read them.
#pragma once

#include "base/buffer.h"

// Three digits and a unit of powers of 1,000: "20.0 MB", "512 B".
static inline void put_size_briefly(struct buffer *out, double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
        bytes /= 1000;
    put_format(out, "%.*f %s",
               !unit || bytes >= 99.95 ? 0
               : bytes >= 9.995        ? 1
                                       : 2,
               bytes, units[unit]);
}

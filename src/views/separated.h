// Separated output is often opened in a spreadsheet, which runs a cell that starts like a formula.
#pragma once

#include "base/buffer.h"

// Call it before a name: it puts the apostrophe that keeps such a cell text. A sign alone, or a
// number such as -1, needs none.
static inline void put_formula_guard(struct buffer *out, const char *name)
{
    name += strspn(name, " ");
    if (*name && strchr("=+-@", *name) &&
        name[1 + (*name == '-') * strspn(name + 1, "0123456789.")])
        put_char(out, '\'');
}

// Cells with a separator between them. Such output has no quoting, and is often opened in a
// spreadsheet, which runs a cell that starts like a formula.
#pragma once

#include "base/buffer.h"

// Call it before a name: it puts the apostrophe that keeps such a cell text. A sign alone, or a
// number such as -1, needs none.
void put_formula_guard(struct buffer *out, const char *name);
// Like put_padded(), but a separator inside the text would shift the columns, so it becomes a dot.
void put_separated(struct buffer *out, const char *text, const char *separator, int width);
// The same for a name from a program, which gets an apostrophe if it needs one.
void put_separated_name(struct buffer *out, const char *name, const char *separator, int width);

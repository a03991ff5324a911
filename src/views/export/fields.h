// A line of named fields, written either with a separator between the values or as a JSON object
// spaced as perf spaces it.
#pragma once

#include "base/buffer.h"

struct fields {
    struct buffer *out;
    const char *separator; // NULL for JSON
    bool begun;
};

// The text is left whole, as an event's name must be even if it has the separator in it.
void field_text(struct fields *fields, const char *key, const char *text);
// For a name from a program: see views/separated.h.
void field_name(struct fields *fields, const char *key, const char *name);
// A number that is not finite is left empty, or is null.
void field_number(struct fields *fields, const char *key, double value, int decimals);
// Holds a column's place. JSON needs none.
void field_blank(struct fields *fields);
// Ends the line, and is ready for the next.
void fields_end(struct fields *fields);

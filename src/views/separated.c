#include "views/separated.h"

#include "views/escape.h"

void put_formula_guard(struct buffer *out, const char *name)
{
    name += strspn(name, " ");
    if (*name && strchr("=+-@", *name) &&
        name[1 + (*name == '-') * strspn(name + 1, "0123456789.")])
        put_char(out, '\'');
}

void put_separated(struct buffer *out, const char *text, const char *separator, int width)
{
    autofree char *copy = *separator && strstr(text, separator) ? xstrdup(text) : NULL;
    for (char *at = copy; at && (at = strstr(at, separator)); at++)
        *at = '.';
    put_padded(out, copy ?: text, width);
}

void put_separated_name(struct buffer *out, const char *name, const char *separator, int width)
{
    if (name[strspn(name, " ")] == '"') // which would open a cell that takes in the lines after it
        put_char(out, '\'');
    put_formula_guard(out, name);
    put_separated(out, name, separator, width);
}

#include "views/export/fields.h"

#include "views/escape.h"
#include "views/separated.h"

#include <math.h>

static void begin_field(struct fields *fields, const char *key)
{
    if (fields->separator) {
        put_text(fields->out, fields->begun ? fields->separator : "");
    } else {
        put_text(fields->out, fields->begun ? ", " : "{");
        put_json_string(fields->out, key);
        put_text(fields->out, " : ");
    }
    fields->begun = true;
}

void field_text(struct fields *fields, const char *key, const char *text)
{
    begin_field(fields, key);
    if (fields->separator)
        put_formula_guard(fields->out, text);
    (fields->separator ? put_printable : put_json_string)(fields->out, text);
}

void field_name(struct fields *fields, const char *key, const char *name)
{
    begin_field(fields, key);
    if (fields->separator)
        put_separated_name(fields->out, name, fields->separator, 0);
    else
        put_json_string(fields->out, name);
}

void field_number(struct fields *fields, const char *key, double value, int decimals)
{
    begin_field(fields, key);
    if (isfinite(value))
        put_format(fields->out, "%.*f", decimals, value);
    else if (!fields->separator)
        put_text(fields->out, "null");
}

void field_blank(struct fields *fields)
{
    if (fields->separator)
        begin_field(fields, "");
}

void fields_end(struct fields *fields)
{
    if (fields->begun)
        put_text(fields->out, fields->separator ? "\n" : "}\n");
    fields->begun = false;
}

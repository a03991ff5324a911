#include "views/json.h"

#include "views/escape.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

static struct buffer *begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        put_char(json->out, ',');
    if (key) {
        put_json_string(json->out, key);
        put_char(json->out, ':');
    }
    json->needs_comma = true;
    return json->out;
}

void json_open(struct json *json, const char *key, char bracket)
{
    put_char(begin_value(json, key), bracket);
    json->depth++;
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket)
{
    put_char(json->out, bracket);
    json->needs_comma = --json->depth > 0;
    if (json->depth == 0)
        put_char(json->out, '\n');
}

void json_string(struct json *json, const char *key, const char *value)
{
    if (value)
        put_json_string(begin_value(json, key), value);
    else
        put_text(begin_value(json, key), "null");
}

void json_bytes(struct json *json, const char *key, const char *value, size_t size)
{
    put_json_bytes(begin_value(json, key), value, size);
}

void json_double(struct json *json, const char *key, double value)
{
    if (isfinite(value))
        put_format(begin_value(json, key), "%.12g", value);
    else
        json_string(json, key, NULL);
}

void json_exact_double(struct json *json, const char *key, double value)
{
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG && isfinite(value); digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) {
            put_text(begin_value(json, key), text);
            return;
        }
    }
    json_string(json, key, NULL);
}

void json_u64(struct json *json, const char *key, u64 value)
{
    put_decimal(begin_value(json, key), value, 0, ' ');
}

void json_i64(struct json *json, const char *key, i64 value)
{
    put_signed(begin_value(json, key), value, 0);
}

void json_fixed(struct json *json, const char *key, u64 value, int decimals)
{
    u64 unit = 1;
    for (int i = 0; i < decimals; i++)
        unit *= 10;
    json_u64(json, key, value / unit);
    put_char(json->out, '.');
    put_decimal(json->out, value % unit, decimals, '0');
}

void json_bool(struct json *json, const char *key, bool value)
{
    put_text(begin_value(json, key), value ? "true" : "false");
}

void json_address(struct json *json, const char *key, u64 value)
{
    put_text(begin_value(json, key), "\"0x");
    put_hex(json->out, value, 0, ' ');
    put_char(json->out, '"');
}

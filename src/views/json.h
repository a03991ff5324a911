// Writes JSON, looking after the commas. A `key` is NULL inside an array and at the top.
//
//     struct json json = {.out = buffer};
//     json_open(&json, NULL, '{');
//     json_u64(&json, "samples", 3);
//     json_close(&json, '}');
//
// A newline follows each value at the top, so a run of them is JSON Lines.
#pragma once

#include "base/buffer.h"

struct json {
    struct buffer *out;
    unsigned depth;
    bool needs_comma;
};

// `bracket` is '{' or '[' to open and '}' or ']' to close.
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

// NULL is written as null, and so is a number that is not finite.
void json_string(struct json *json, const char *key, const char *value);
void json_bytes(struct json *json, const char *key, const char *value, size_t size);
void json_double(struct json *json, const char *key, double value);
// With all the digits that it takes to read the same value back.
void json_exact_double(struct json *json, const char *key, double value);
void json_u64(struct json *json, const char *key, u64 value);
void json_i64(struct json *json, const char *key, i64 value);
// Exactly `value` divided by ten to the power of `decimals`.
void json_fixed(struct json *json, const char *key, u64 value, int decimals);
void json_bool(struct json *json, const char *key, bool value);
// As the string "0x…", because many readers round numbers above 2^53.
void json_address(struct json *json, const char *key, u64 value);

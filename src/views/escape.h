// Names come from programs and files, so they may hold anything. These keep them text.
//
// In every form, a control character or a byte that is not UTF-8 is shown as \xNN.
#pragma once

#include "base/buffer.h"

// For a terminal or a text file.
void put_printable(struct buffer *out, const char *text);
void put_printable_bytes(struct buffer *out, const char *text, size_t size);
// The same for what is already in the buffer, from `start` on.
void make_printable(struct buffer *out, size_t start);
// Printable text in a field of `width` columns: on the right, or on the left if `width` is
// negative, as with printf. Longer text is not cut.
void put_padded(struct buffer *out, const char *text, int width);
// The columns that put_printable() takes.
size_t printable_width(const char *text);

// As inside a C string, which has \n and the like for the commonest control characters.
void put_c_escaped(struct buffer *out, const char *text, size_t size);
// For XML or HTML content and attribute values.
void put_markup(struct buffer *out, const char *text);
// ` name="value"`
void put_attribute(struct buffer *out, const char *name, const char *value);
// In quotes, and safe inside an HTML script element. Control characters use JSON's own escapes.
void put_json_string(struct buffer *out, const char *text);
void put_json_bytes(struct buffer *out, const char *text, size_t size);

void put_base64(struct buffer *out, const struct buffer *in);

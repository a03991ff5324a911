// Writes the values of a call's arguments, as text or as JSON, so that one decoder serves both.
// A `name` is NULL inside a list.
#pragma once

#include "analysis/syscalls/call.h"
#include "views/json.h"

// Fill in the first two fields and zero the rest.
struct value_writer {
    struct buffer *out;
    struct json *json; // NULL for text
    bool cut;          // something was shown only in part
    bool needs_comma;
    struct buffer scratch;
};

// `bracket` is '{' or '[' to open and '}' or ']' to close.
void pen_open(struct value_writer *pen, const char *name, char bracket);
void pen_close(struct value_writer *pen, char bracket);
// Marks that a struct has more fields, or with `cut`, that a list goes on.
void pen_more(struct value_writer *pen, bool cut);

void pen_signed(struct value_writer *pen, const char *name, i64 value);
void pen_unsigned(struct value_writer *pen, const char *name, u64 value);
// Bytes of the traced program.
void pen_string(struct value_writer *pen, const char *name, struct bytes bytes, bool cut);
// A pointer that was not followed.
void pen_pointer(struct value_writer *pen, const char *name, u64 address);
// `what` may be NULL.
void pen_descriptor(struct value_writer *pen, const char *name, i32 fd,
                    const struct clipping *what);

// For text of our own, such as flags: put it in the buffer that the first returns, then end it.
struct buffer *pen_begin_word(struct value_writer *pen, const char *name);
void pen_end_word(struct value_writer *pen, const char *name);
void pen_word(struct value_writer *pen, const char *name, const char *word);

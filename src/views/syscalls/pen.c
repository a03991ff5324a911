#include "views/syscalls/pen.h"

#include "views/escape.h"

static struct buffer *begin_text(struct value_writer *pen, const char *name)
{
    if (pen->needs_comma)
        put_text(pen->out, ", ");
    if (name) {
        put_text(pen->out, name);
        put_text(pen->out, ": ");
    }
    pen->needs_comma = true;
    return pen->out;
}

void pen_open(struct value_writer *pen, const char *name, char bracket)
{
    if (pen->json)
        json_open(pen->json, name, bracket);
    else
        put_char(begin_text(pen, name), bracket);
    pen->needs_comma = false;
}

void pen_close(struct value_writer *pen, char bracket)
{
    if (pen->json)
        json_close(pen->json, bracket);
    else
        put_char(pen->out, bracket);
    pen->needs_comma = true;
}

void pen_more(struct value_writer *pen, bool cut)
{
    pen->cut |= cut;
    if (!pen->json)
        put_text(begin_text(pen, NULL), "...");
}

void pen_signed(struct value_writer *pen, const char *name, i64 value)
{
    if (pen->json)
        json_i64(pen->json, name, value);
    else
        put_signed(begin_text(pen, name), value, 0);
}

void pen_unsigned(struct value_writer *pen, const char *name, u64 value)
{
    if (pen->json)
        json_u64(pen->json, name, value);
    else
        put_decimal(begin_text(pen, name), value, 0, ' ');
}

void pen_string(struct value_writer *pen, const char *name, struct bytes bytes, bool cut)
{
    pen->cut |= cut;
    if (pen->json) {
        json_bytes(pen->json, name, (const char *)bytes.at ?: "", bytes.left);
        return;
    }
    put_char(begin_text(pen, name), '"');
    put_c_escaped(pen->out, (const char *)bytes.at, bytes.left);
    put_char(pen->out, '"');
    if (cut)
        put_text(pen->out, "...");
}

void pen_pointer(struct value_writer *pen, const char *name, u64 address)
{
    if (pen->json && address) {
        json_open(pen->json, name, '{');
        json_address(pen->json, "address", address);
        json_close(pen->json, '}');
    } else if (pen->json) {
        json_string(pen->json, name, NULL);
    } else if (address) {
        put_text(begin_text(pen, name), "0x");
        put_hex(pen->out, address, 0, ' ');
    } else {
        put_text(begin_text(pen, name), "NULL");
    }
}

void pen_descriptor(struct value_writer *pen, const char *name, i32 fd, const struct clipping *what)
{
    pen->scratch.size = 0;
    if (what)
        put_descriptor_name(&pen->scratch, what);
    if (pen->json) {
        json_open(pen->json, name, '{');
        json_i64(pen->json, "fd", fd);
        if (what)
            json_bytes(pen->json, "name", buffer_string(&pen->scratch), pen->scratch.size);
        json_close(pen->json, '}');
        return;
    }
    put_signed(begin_text(pen, name), fd, 0);
    if (what) {
        put_char(pen->out, '<');
        put_c_escaped(pen->out, pen->scratch.data, pen->scratch.size);
        put_char(pen->out, '>');
    }
}

struct buffer *pen_begin_word(struct value_writer *pen, const char *name)
{
    pen->scratch.size = 0;
    return pen->json ? &pen->scratch : begin_text(pen, name);
}

void pen_end_word(struct value_writer *pen, const char *name)
{
    if (pen->json)
        json_string(pen->json, name, buffer_string(&pen->scratch));
}

void pen_word(struct value_writer *pen, const char *name, const char *word)
{
    put_text(pen_begin_word(pen, name), word);
    pen_end_word(pen, name);
}

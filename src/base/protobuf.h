// The wire format of protocol buffers. A message is its fields, one after another.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

enum wire_type {
    WIRE_VARINT,
    WIRE_FIXED64,
    WIRE_BYTES,
    WIRE_FIXED32 = 5
};

struct proto_field {
    u64 number, value;
    enum wire_type type;
    struct bytes contents;
};

// False at the end, and at damage, which leaves the message overrun.
static inline bool get_field(struct bytes *message, struct proto_field *field)
{
    if (!message->left)
        return false;
    u64 tag = get_varint(message);
    *field = (struct proto_field){tag >> 3, .type = tag & 7};
    if (field->type == WIRE_VARINT)
        field->value = get_varint(message);
    else if (field->type == WIRE_BYTES)
        field->contents = get_slice(message, get_varint(message));
    else if (field->type == WIRE_FIXED64 || field->type == WIRE_FIXED32)
        get_bytes(message, field->type == WIRE_FIXED64 ? 8 : 4);
    else
        bytes_fail(message);
    if (!field->number)
        bytes_fail(message);
    return !message->overrun;
}

static inline void put_number(struct buffer *out, unsigned field, u64 value)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, value);
}

static inline void put_fixed64(struct buffer *out, unsigned field, u64 value)
{
    put_varint(out, field << 3 | WIRE_FIXED64);
    put_u64(out, value);
}

static inline void put_field(struct buffer *out, unsigned field, const void *data, size_t size)
{
    put_varint(out, field << 3 | WIRE_BYTES);
    put_varint(out, size);
    put_bytes(out, data, size);
}

// Moves `contents` into a field.
static inline void put_nested(struct buffer *out, unsigned field, struct buffer *contents)
{
    put_field(out, field, contents->data, contents->size);
    contents->size = 0;
}

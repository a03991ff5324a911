// A growable run of bytes: the place where all text and binary output is put together.
// Zero-initialise one. The number formatters exist because printf is the slowest part of printing
// a million lines.
#pragma once

#include "base/memory.h"

#include <stdarg.h>

struct buffer {
    char *data;
    size_t size, capacity;
};

void buffer_grow(struct buffer *buffer, size_t more);
void buffer_free(struct buffer *buffer);

// `autobuffer struct buffer line = {0};`
#define autobuffer scoped(buffer_free)

// Room for `more` bytes at the end. Write there, then add what was written to `size`.
static inline char *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (unlikely(buffer->capacity - buffer->size <= more))
        buffer_grow(buffer, more);
    return buffer->data + buffer->size;
}

// The contents with a NUL after them, valid until the buffer changes.
static inline char *buffer_string(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}

// The contents as a string for the caller to free. Leaves the buffer empty.
static inline char *buffer_take(struct buffer *buffer)
{
    char *text = buffer_string(buffer);
    *buffer = (struct buffer){0};
    return text;
}

static inline void put_bytes(struct buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

static inline void put_char(struct buffer *buffer, char c)
{
    *buffer_reserve(buffer, 1) = c;
    buffer->size++;
}

static inline void put_text(struct buffer *buffer, const char *text)
{
    put_bytes(buffer, text, strlen(text));
}

// A count below zero puts nothing, so `put_repeated(out, ' ', width - used)` is always safe.
static inline void put_repeated(struct buffer *buffer, char c, ptrdiff_t count)
{
    if (count > 0) {
        memset(buffer_reserve(buffer, count), c, count);
        buffer->size += count;
    }
}

PRINTF(2, 3) void put_format(struct buffer *buffer, const char *format, ...);
PRINTF(2, 0) void put_vformat(struct buffer *buffer, const char *format, va_list arguments);

// Numbers as text, filled on the left with `fill` to at least `width`.
void put_decimal(struct buffer *buffer, u64 value, int width, char fill);
void put_hex(struct buffer *buffer, u64 value, int width, char fill);
void put_signed(struct buffer *buffer, i64 value, int width);
// "12.34%"
void put_percentage(struct buffer *buffer, double share);
// "1,234,567"
void put_grouped(struct buffer *buffer, u64 value);

// Numbers as bytes, in this machine's order.
static inline void put_u16(struct buffer *buffer, u16 value)
{
    put_bytes(buffer, &value, sizeof value);
}

static inline void put_u32(struct buffer *buffer, u32 value)
{
    put_bytes(buffer, &value, sizeof value);
}

static inline void put_u64(struct buffer *buffer, u64 value)
{
    put_bytes(buffer, &value, sizeof value);
}

// Unsigned LEB128.
void put_varint(struct buffer *buffer, u64 value);
// The text and its NUL.
void put_cstring(struct buffer *buffer, const char *text);
// Zeros, until what was put since `start` is a multiple of `unit`.
void put_alignment(struct buffer *buffer, size_t start, size_t unit);

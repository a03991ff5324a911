#include "base/buffer.h"

#include "base/vec.h"

#include <stdio.h>

void buffer_grow(struct buffer *buffer, size_t more)
{
    buffer->data = vec_grow(buffer->data, &buffer->capacity, buffer->size + more + 64, 1);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void put_vformat(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    char *end = buffer_reserve(buffer, 64);
    size_t room = buffer->capacity - buffer->size;
    int length = vsnprintf(end, room, format, arguments);
    if (length >= 0 && (size_t)length >= room)
        vsnprintf(buffer_reserve(buffer, length + 1), length + 1, format, again);
    buffer->size += MAX(length, 0);
    va_end(again);
}

void put_format(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put_vformat(buffer, format, arguments);
    va_end(arguments);
}

// Inlined into each caller, where `base` is a constant and the divisions become multiplications.
static inline __attribute__((always_inline)) void
put_digits(struct buffer *buffer, u64 value, unsigned base, bool negative, int width, char fill)
{
    enum {
        MOST = 24
    };
    char digits[2 * MOST] = {0};
    char *first = digits + MOST;
    do
        *--first = "0123456789abcdef"[value % base];
    while (value /= base);
    if (negative)
        *--first = '-';
    ptrdiff_t count = digits + MOST - first;
    put_repeated(buffer, fill, width - count);
    memcpy(buffer_reserve(buffer, MOST), first, MOST); // a fixed size needs no call
    buffer->size += count;
}

void put_decimal(struct buffer *buffer, u64 value, int width, char fill)
{
    put_digits(buffer, value, 10, false, width, fill);
}

void put_hex(struct buffer *buffer, u64 value, int width, char fill)
{
    put_digits(buffer, value, 16, false, width, fill);
}

void put_signed(struct buffer *buffer, i64 value, int width)
{
    put_digits(buffer, value < 0 ? -(u64)value : (u64)value, 10, value < 0, width, ' ');
}

void put_grouped(struct buffer *buffer, u64 value)
{
    if (value >= 1000) {
        put_grouped(buffer, value / 1000);
        put_char(buffer, ',');
    }
    put_decimal(buffer, value % 1000, value >= 1000 ? 3 : 0, '0');
}

void put_varint(struct buffer *buffer, u64 value)
{
    for (; value >= 0x80; value >>= 7)
        put_char(buffer, (char)(value | 0x80));
    put_char(buffer, (char)value);
}

void put_cstring(struct buffer *buffer, const char *text)
{
    put_bytes(buffer, text, strlen(text) + 1);
}

void put_alignment(struct buffer *buffer, size_t start, size_t unit)
{
    size_t used = buffer->size - start;
    put_repeated(buffer, '\0', (ptrdiff_t)(ALIGN_UP(used, unit) - used));
}

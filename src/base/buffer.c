#include "base/buffer.h"

#include "base/vec.h"

#include <endian.h>
#include <math.h>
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

static inline unsigned decimal_length(u64 value)
{
    static const u64 powers[] = {
        0,
        10,
        100,
        1000,
        10000,
        100000,
        1000000,
        10000000,
        100000000,
        1000000000,
        10000000000,
        100000000000,
        1000000000000,
        10000000000000,
        100000000000000,
        1000000000000000,
        10000000000000000,
        100000000000000000,
        1000000000000000000,
        10000000000000000000U,
    };
    unsigned guess = (64 - __builtin_clzll(value | 1)) * 1233 >> 12; // times log10(2)
    return guess + (value >= powers[guess]);
}

// Appends `length` bytes for the caller to fill, after enough of `fill` to make `width`.
// Returns their end.
static inline char *put_field(struct buffer *buffer, unsigned length, int width, char fill)
{
    enum {
        USUAL = 32
    };
    size_t size = MAX((int)length, width);
    char *field = buffer_reserve(buffer, size + USUAL);
    memset(field, fill, USUAL); // a fixed size needs no call
    if (unlikely(size > USUAL))
        memset(field, fill, size);
    buffer->size += size;
    return field + size;
}

// Writes backwards from `end`, and returns the first digit.
static inline char *write_decimal(char *end, u64 value)
{
#define TEN(first)                                                                        \
    first "0" first "1" first "2" first "3" first "4" first "5" first "6" first "7" first \
          "8" first "9"
    static const char pairs[] =
        TEN("0") TEN("1") TEN("2") TEN("3") TEN("4") TEN("5") TEN("6") TEN("7") TEN("8") TEN("9");
    for (; value >= 100; value /= 100)
        memcpy(end -= 2, pairs + 2 * (value % 100), 2);
    if (value >= 10)
        return memcpy(end - 2, pairs + 2 * value, 2);
    *--end = (char)('0' + value);
    return end;
}

void put_decimal(struct buffer *buffer, u64 value, int width, char fill)
{
    write_decimal(put_field(buffer, decimal_length(value), width, fill), value);
}

void put_signed(struct buffer *buffer, i64 value, int width)
{
    u64 magnitude = value < 0 ? -(u64)value : (u64)value;
    char *first = write_decimal(
        put_field(buffer, decimal_length(magnitude) + (value < 0), width, ' '), magnitude);
    if (value < 0)
        first[-1] = '-';
}

// Eight digits at once: spreads the nibbles over the bytes of a word, then makes letters of them.
static inline u64 hex_digits(u32 value)
{
    const u64 each = 0x0101010101010101;
    u64 word = value;
    word = (word | word << 16) & 0x0000ffff0000ffff;
    word = (word | word << 8) & 0x00ff00ff00ff00ff;
    word = (word | word << 4) & 0x0f * each;
    u64 letters = (word + 6 * each) >> 4 & each;
    return htobe64(word + '0' * each + letters * ('a' - '9' - 1));
}

void put_hex(struct buffer *buffer, u64 value, int width, char fill)
{
    unsigned length = (67 - __builtin_clzll(value | 1)) / 4;
    char *first = put_field(buffer, length, width, fill) - length;
    value <<= 64 - 4 * length;
    u64 digits[] = {hex_digits(value >> 32), hex_digits((u32)value)};
    memcpy(first, digits, sizeof digits); // what overshoots lands in the spare room
}

void put_percentage(struct buffer *buffer, double share)
{
    // Only printf can tell which way a value that looks like a tie rounds.
    u64 hundredths = share >= 0 && share < 1e6 ? (u64)(share * 100 + 0.5) : 0;
    if (!(fabs(share * 100 - (double)hundredths) < 0.499)) {
        put_format(buffer, "%.2f%%", share);
        return;
    }
    put_decimal(buffer, hundredths / 100, 0, ' ');
    put_char(buffer, '.');
    put_decimal(buffer, hundredths % 100, 2, '0');
    put_char(buffer, '%');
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

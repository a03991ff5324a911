// A print format, compiled: runs of literal text, each followed by a printf conversion.
#pragma once

#include "events/tracing/expression.h"

// Widths and precisions are cut to this, so a damaged one cannot fill the memory.
#define WIDEST_CONVERSION 4096

struct conversion {
    const char *before;
    size_t before_size;
    char letter;       // 'd', 'x', 's', 'p' and so on; 0 after the last run of text
    char extension[8]; // the "I6c" of "%pI6c"
    u8 size;           // of the integer
    bool left, zeros, alternate, plus;
    int width, precision; // -1 for no precision
    const struct expression *width_from, *precision_from, *argument;
};

struct print_format {
    size_t count;
    struct conversion conversions[];
};

// `text` is what follows "print fmt:". Returns NULL if it is damaged or calls into the kernel.
const struct print_format *print_compile(struct arena *arena, const struct tracepoint *tracepoint,
                                         const char *text);

// The length of the kernel's extension to %p that starts `text`, if it is one we know.
size_t pointer_extension_length(const char *text);
// Appends a %p conversion.
void put_pointer(struct buffer *out, const struct conversion *conversion, const struct bytes *raw,
                 const struct kernel_namer *namer);
// Appends two hexadecimal digits for each byte.
void put_hex_bytes(struct buffer *out, struct bytes bytes, const char *separator);

// The bounds-checked reader under every binary parser.
//
// Reading past the end yields zeros and sets `overrun`, which stays set. So a parser reads a whole
// structure in straight-line code and checks once, before it trusts what it got.
#pragma once

#include "base/base.h"

struct bytes {
    const u8 *at;
    size_t left;
    bool swap; // numbers are in the other byte order
    bool overrun;
};

static inline struct bytes bytes_of(const void *data, size_t size)
{
    return (struct bytes){.at = data, .left = size};
}

static inline void bytes_fail(struct bytes *bytes)
{
    bytes->left = 0;
    bytes->overrun = true;
}

// The next `size` bytes, or NULL.
static inline const void *get_bytes(struct bytes *bytes, u64 size)
{
    if (unlikely(size > bytes->left)) {
        bytes_fail(bytes);
        return NULL;
    }
    const u8 *start = bytes->at;
    if (size)
        bytes->at += size;
    bytes->left -= size;
    return start;
}

static inline const void *get_array(struct bytes *bytes, u64 count, size_t item_size)
{
    u64 size;
    return get_bytes(bytes, __builtin_mul_overflow(count, item_size, &size) ? UINT64_MAX : size);
}

// The next `size` bytes as a reader of their own, which is overrun if they are not all there.
static inline struct bytes get_slice(struct bytes *bytes, u64 size)
{
    const u8 *start = get_bytes(bytes, size);
    return (struct bytes){start, bytes->overrun ? 0 : size, bytes->swap, bytes->overrun};
}

// `size` bytes at `offset` from the current position, which does not move.
static inline struct bytes bytes_range(struct bytes bytes, u64 offset, u64 size)
{
    get_bytes(&bytes, offset);
    return get_slice(&bytes, size);
}

static inline u8 get_u8(struct bytes *bytes)
{
    const u8 *at = get_bytes(bytes, 1);
    return at ? *at : 0;
}

#define DEFINE_GETTER(bits)                                                  \
    static inline u##bits load_u##bits(const void *unaligned)                \
    {                                                                        \
        u##bits value;                                                       \
        memcpy(&value, unaligned, sizeof value);                             \
        return value;                                                        \
    }                                                                        \
    static inline u##bits get_u##bits(struct bytes *bytes)                   \
    {                                                                        \
        const void *at = get_bytes(bytes, sizeof(u##bits));                  \
        u##bits value = at ? load_u##bits(at) : 0;                           \
        return unlikely(bytes->swap) ? __builtin_bswap##bits(value) : value; \
    }
DEFINE_GETTER(16)
DEFINE_GETTER(32)
DEFINE_GETTER(64)
#undef DEFINE_GETTER

// For a field that only some records have.
static inline u64 get_u64_if(struct bytes *bytes, bool present, u64 otherwise)
{
    return present ? get_u64(bytes) : otherwise;
}

// Unsigned LEB128.
static inline u64 get_varint(struct bytes *bytes)
{
    u64 value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        u8 byte = get_u8(bytes);
        value |= (u64)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    bytes_fail(bytes);
    return 0;
}

// A string up to its NUL, in place; "" if it has none.
static inline const char *get_cstring(struct bytes *bytes)
{
    const u8 *end = bytes->left ? memchr(bytes->at, '\0', bytes->left) : NULL;
    const char *text = get_bytes(bytes, end ? (u64)(end - bytes->at) + 1 : UINT64_MAX);
    return text ? text : "";
}

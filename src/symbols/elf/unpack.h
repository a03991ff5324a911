// Whole files packed with xz, zstd or gzip: kernel modules, and the symbols in .gnu_debugdata.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

#define UNPACKED_MAX GIB

// Whether data unpacks to implausibly many times its size. Real code and debug data shrink about 4
// times, and seldom 25. The allowance is for tables of zeros, such as test_bpf.ko's.
static inline bool is_bomb(u64 packed_size, u64 plain_size)
{
    return plain_size > 4 * MIB + 100 * packed_size;
}

// Fills an empty buffer. False if the bytes are none of those, damaged, or unpack to too much.
MUST_CHECK bool unpack(struct bytes packed, struct buffer *plain);

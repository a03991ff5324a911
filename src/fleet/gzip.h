#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

#include <libdeflate.h>

static inline void put_gzipped(struct buffer *out, struct bytes plain)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(3);
    if (!compressor)
        out_of_memory();
    size_t room = libdeflate_gzip_compress_bound(compressor, plain.left);
    char *packed = buffer_reserve(out, room);
    out->size += libdeflate_gzip_compress(compressor, plain.at, plain.left, packed, room);
    libdeflate_free_compressor(compressor);
}

#pragma once

#include "base/buffer.h"

#include <libdeflate.h>

static inline void put_gzipped(struct buffer *out, const struct buffer *plain)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(3);
    if (!compressor)
        out_of_memory();
    size_t room = libdeflate_gzip_compress_bound(compressor, plain->size);
    char *packed = buffer_reserve(out, room);
    out->size += libdeflate_gzip_compress(compressor, plain->data, plain->size, packed, room);
    libdeflate_free_compressor(compressor);
}

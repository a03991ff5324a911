#include "symbols/unpack.h"

#define ZLIB_CONST
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#define STEP (256 * KIB)

// `taken` is how much of the input has been used.
static bool may_grow(const struct buffer *plain, size_t taken)
{
    return plain->size < UNPACKED_MOST && !is_bomb(taken, plain->size);
}

static bool unpack_xz(struct bytes packed, struct buffer *plain)
{
    lzma_stream stream = {.next_in = packed.at, .avail_in = packed.left};
    lzma_ret result = lzma_stream_decoder(&stream, 256 * MIB, 0);
    while (result == LZMA_OK && may_grow(plain, stream.total_in)) {
        stream.next_out = (u8 *)buffer_reserve(plain, STEP);
        stream.avail_out = STEP;
        result = lzma_code(&stream, LZMA_FINISH);
        plain->size = stream.total_out;
    }
    lzma_end(&stream);
    return result == LZMA_STREAM_END;
}

static bool unpack_zstd(struct bytes packed, struct buffer *plain)
{
    ZSTD_DCtx *stream = ZSTD_createDCtx();
    ZSTD_inBuffer in = {packed.at, packed.left};
    size_t awaited = 1;
    for (bool moving = stream; moving && awaited && may_grow(plain, in.pos);) {
        ZSTD_outBuffer out = {buffer_reserve(plain, STEP), STEP};
        awaited = ZSTD_decompressStream(stream, &out, &in);
        plain->size += out.pos;
        moving = !ZSTD_isError(awaited) && out.pos;
    }
    ZSTD_freeDCtx(stream);
    return awaited == 0;
}

static bool unpack_gzip(struct bytes packed, struct buffer *plain)
{
    enum {
        GZIP_HEADER = 16
    };
    z_stream stream = {.next_in = packed.at, .avail_in = packed.left};
    int result = inflateInit2(&stream, MAX_WBITS | GZIP_HEADER);
    while (result == Z_OK && may_grow(plain, stream.total_in)) {
        stream.next_out = (u8 *)buffer_reserve(plain, STEP);
        stream.avail_out = STEP;
        result = inflate(&stream, Z_NO_FLUSH);
        plain->size = stream.total_out;
    }
    inflateEnd(&stream);
    return result == Z_STREAM_END;
}

bool unpack(struct bytes packed, struct buffer *plain)
{
    static const struct {
        const char *magic;
        bool (*unpack)(struct bytes packed, struct buffer *plain);
    } formats[] = {
        {"\3757zXZ", unpack_xz},
        {"\x28\xb5\x2f\xfd", unpack_zstd},
        {"\x1f\x8b", unpack_gzip},
    };
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        size_t length = strlen(formats[i].magic);
        if (packed.left > length && memcmp(packed.at, formats[i].magic, length) == 0)
            return formats[i].unpack(packed, plain);
    }
    return false;
}

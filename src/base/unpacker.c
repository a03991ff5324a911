#include "base/unpacker.h"

#define ZLIB_CONST
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define STEP (256 * KIB)
#define XZ_MEMORY_MAX (256 * MIB)

// Both sides of a step: each format moves `pos` past what it has used.
struct transfer {
    ZSTD_inBuffer in;
    ZSTD_outBuffer out;
};

struct unpacker {
    const struct format *format;
    bool is_begun;
    z_stream gzip;
    lzma_stream xz;
    ZSTD_DCtx *zstd;
};

static enum unpacked step_gzip(struct unpacker *unpacker, struct transfer *transfer)
{
    enum {
        GZIP_HEADER = 16
    };
    z_stream *stream = &unpacker->gzip;
    if (!unpacker->is_begun &&
        (stream->state ? inflateReset(stream) : inflateInit2(stream, MAX_WBITS | GZIP_HEADER)))
        out_of_memory();
    stream->next_in = transfer->in.src;
    stream->avail_in = transfer->in.size;
    stream->next_out = transfer->out.dst;
    stream->avail_out = transfer->out.size;
    int result = inflate(stream, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR)
        out_of_memory();
    transfer->in.pos = transfer->in.size - stream->avail_in;
    transfer->out.pos = transfer->out.size - stream->avail_out;
    return result == Z_STREAM_END                    ? UNPACKED_WHOLE
           : result == Z_OK || result == Z_BUF_ERROR ? UNPACKED_PART
                                                     : UNPACKED_DAMAGE;
}

static enum unpacked step_xz(struct unpacker *unpacker, struct transfer *transfer)
{
    lzma_stream *stream = &unpacker->xz;
    if (!unpacker->is_begun && lzma_stream_decoder(stream, XZ_MEMORY_MAX, 0) != LZMA_OK)
        out_of_memory();
    stream->next_in = transfer->in.src;
    stream->avail_in = transfer->in.size;
    stream->next_out = transfer->out.dst;
    stream->avail_out = transfer->out.size;
    lzma_ret result = lzma_code(stream, LZMA_RUN);
    if (result == LZMA_MEM_ERROR)
        out_of_memory();
    transfer->in.pos = transfer->in.size - stream->avail_in;
    transfer->out.pos = transfer->out.size - stream->avail_out;
    return result == LZMA_STREAM_END                       ? UNPACKED_WHOLE
           : result == LZMA_OK || result == LZMA_BUF_ERROR ? UNPACKED_PART
                                                           : UNPACKED_DAMAGE;
}

size_t zstd_checked(size_t result)
{
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        out_of_memory();
    return result;
}

static enum unpacked step_zstd(struct unpacker *unpacker, struct transfer *transfer)
{
    if (!unpacker->zstd && !(unpacker->zstd = ZSTD_createDCtx()))
        out_of_memory();
    size_t awaited =
        zstd_checked(ZSTD_decompressStream(unpacker->zstd, &transfer->out, &transfer->in));
    return ZSTD_isError(awaited) ? UNPACKED_DAMAGE : awaited ? UNPACKED_PART : UNPACKED_WHOLE;
}

static const struct format {
    const char *name, *magic;
    enum unpacked (*step)(struct unpacker *unpacker, struct transfer *transfer);
} formats[] = {
    {"gzip", "\x1f\x8b", step_gzip},
    {"xz", "\3757zXZ", step_xz},
    {"zstd", "\x28\xb5\x2f\xfd", step_zstd},
    {"zstd", "\x50\x2a\x4d\x18", step_zstd}, // pzstd starts with a frame to be skipped
};

static const struct format *format_of(struct bytes start)
{
    for (const struct format *format = formats; format < formats + ARRAY_SIZE(formats); format++) {
        size_t length = strlen(format->magic);
        if (start.left >= length && memcmp(start.at, format->magic, length) == 0)
            return format;
    }
    return NULL;
}

bool is_packed(struct bytes start)
{
    return format_of(start);
}

struct unpacker *unpacker_create(struct bytes start)
{
    struct unpacker fresh = {format_of(start)};
    return fresh.format ? xmemdup(&fresh, sizeof fresh) : NULL;
}

void unpacker_destroy(struct unpacker **unpacker)
{
    if (!*unpacker)
        return;
    inflateEnd(&(*unpacker)->gzip);
    lzma_end(&(*unpacker)->xz);
    ZSTD_freeDCtx((*unpacker)->zstd);
    free(take(*unpacker));
}

const char *unpacker_format(const struct unpacker *unpacker)
{
    return unpacker->format->name;
}

enum unpacked unpacker_step(struct unpacker *unpacker, struct bytes *packed, struct buffer *plain)
{
    struct transfer transfer = {{packed->at, MIN(packed->left, STEP)},
                                {buffer_reserve(plain, STEP), STEP}};
    enum unpacked result = unpacker->format->step(unpacker, &transfer);
    unpacker->is_begun = result != UNPACKED_WHOLE;
    *packed = bytes_of(packed->at + transfer.in.pos, packed->left - transfer.in.pos);
    plain->size += transfer.out.pos;
    return result;
}

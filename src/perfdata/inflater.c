#include "perfdata/inflater.h"

#include "base/parallel.h"
#include "base/unpacker.h"

#include <zstd.h>

enum {
    HEAD = sizeof(struct perf_event_header),
    PIECE_MAX = 128 * KIB, // so that it is read while still in the cache
    WORTH_A_THREAD = 128 * KIB,
};

// What one call of zstd did. In a batch, the bytes follow.
struct packed_piece {
    const u8 *source;
    u32 source_size, size;
    bool has_more, failed;
};

static struct bytes contents(const struct record *record, bool swap)
{
    struct bytes body = {record->data + HEAD, record->size - HEAD, swap, false};
    return record->type == RECORD_COMPRESSED2 ? get_slice(&body, get_u64(&body)) : body;
}

static struct packed_piece inflate_piece(ZSTD_DCtx *zstd, struct bytes deflated, void *room)
{
    ZSTD_inBuffer in = {deflated.at, deflated.left, 0};
    ZSTD_outBuffer out = {room, PIECE_MAX, 0};
    bool failed = ZSTD_isError(zstd_checked(ZSTD_decompressStream(zstd, &out, &in)));
    return (struct packed_piece){deflated.at, in.pos, out.pos,
                                 !failed && (in.pos < in.size || out.pos == out.size), failed};
}

// ---- On the other thread

// False if that is the end.
static bool send_record(struct inflater *inflater, struct bytes deflated, struct buffer *batch)
{
    for (struct packed_piece piece = {.has_more = true}; piece.has_more;) {
        char *place = buffer_reserve(batch, sizeof piece + PIECE_MAX);
        piece = inflate_piece(inflater->zstd, deflated, place + sizeof piece);
        get_bytes(&deflated, piece.source_size);
        memcpy(place, &piece, sizeof piece);
        if ((batch->size += sizeof piece + piece.size) >= CHANNEL_BATCH_SIZE)
            channel_send(&inflater->channel, batch);
        if (piece.failed || inflater->unwanted)
            return false;
    }
    return true;
}

// Stops where only the reader can tell the next record's place: some are followed by other bytes.
static void *run_ahead(void *argument)
{
    struct inflater *inflater = argument;
    autobuffer struct buffer batch = {0};
    for (struct bytes rest = inflater->stored; rest.left >= HEAD && !inflater->unwanted;) {
        struct record record = record_at(rest.at, NULL, rest.swap);
        if (record.size < HEAD || !get_bytes(&rest, record.size) ||
            record.type == RECORD_AUXTRACE || record.type == RECORD_TRACING_DATA ||
            (record_is_compressed(&record) &&
             !send_record(inflater, contents(&record, rest.swap), &batch)))
            break;
    }
    if (batch.size)
        channel_send(&inflater->channel, &batch);
    channel_send(&inflater->channel, &batch);
    return NULL;
}

// ---- On the reader's

void inflater_begin(struct inflater *inflater, const struct record *record, struct bytes rest)
{
    inflater->deflated = contents(record, rest.swap);
    inflater->has_more = true;
    if (inflater->zstd)
        return;
    if (!(inflater->zstd = ZSTD_createDCtx()))
        out_of_memory();
    if (rest.left >= WORTH_A_THREAD && parallel_width() > 1) {
        inflater->stored = rest;
        channel_init(&inflater->channel);
        inflater->runs_ahead = thread_start(&inflater->thread, run_ahead, inflater) == 0;
    }
}

// False once the thread has ended. The stream is then ours again, where the thread left it.
static bool await_piece(struct inflater *inflater)
{
    if (inflater->runs_ahead && !inflater->batch.left &&
        !(inflater->batch = channel_receive(&inflater->channel)).left) {
        pthread_join(inflater->thread, NULL);
        inflater->runs_ahead = false;
    }
    return inflater->runs_ahead;
}

bool inflater_fill(struct inflater *inflater, struct window *window)
{
    u8 *room = window_reserve(window, PIECE_MAX);
    struct packed_piece piece;
    if (await_piece(inflater)) {
        memcpy(&piece, get_bytes(&inflater->batch, sizeof piece), sizeof piece);
        memcpy(room, get_bytes(&inflater->batch, piece.size), piece.size);
    } else {
        piece = inflate_piece(inflater->zstd, inflater->deflated, room);
    }
    if (piece.source != inflater->deflated.at)
        return false; // a damaged file has led the reader another way
    get_bytes(&inflater->deflated, piece.source_size);
    window_append(window, piece.size);
    inflater->deflated_size += piece.source_size;
    inflater->inflated_size += piece.size;
    inflater->has_more = piece.has_more;
    return !piece.failed;
}

void inflater_deinit(struct inflater *inflater)
{
    inflater->unwanted = true;
    while (await_piece(inflater))
        inflater->batch.left = 0;
    channel_deinit(&inflater->channel);
    ZSTD_freeDCtx(take(inflater->zstd));
}

#include "perfdata/writer.h"

#include "base/file.h"
#include "base/parallel.h"
#include "perfdata/features.h"
#include "perfdata/seal.h"

#include <assert.h>
#include <errno.h>
#include <unistd.h>
#include <zstd.h>

enum {
    // Fits in one record even if zstd cannot shrink it.
    PIECE_MAX = 60 * KIB,
    // perf unpacks each compressed record into a buffer of this size, after the part of a record
    // that the one before left over.
    INFLATED_MAX = 256 * KIB,
    // Of records, before compression. Damage or a cut costs up to a span. Each frame starts
    // knowing nothing, so smaller ones would make larger files.
    SPAN_SIZE = 4 * PIECE_MAX,
    FRAME_SIZE = 8 * MIB,
    SENT_MIN = MIB, // that is worth a frame and a thread of its own
    PACKERS_MAX = 8,
    ZSTD_METHOD = 1,
    FINAL_CHUNKS_LEVEL = 6,
};

static struct error *write_out(struct writer *writer)
{
    if (!writer->failure)
        writer->failure = write_all(writer->options.fd, writer->out.data, writer->out.size);
    writer->size += writer->out.size;
    writer->out.size = 0;
    return writer->failure ? error_writing(writer->failure, writer->options.name) : NULL;
}

void writer_add(struct writer *writer, const void *records, size_t size)
{
    put_bytes(&writer->records, records, size);
}

void writer_add_chunk(struct writer *writer, enum chunk_tag tag, const struct buffer *contents)
{
    put_chunk(&writer->chunks, tag, contents);
}

void writer_add_final_chunk(struct writer *writer, enum chunk_tag tag,
                            const struct buffer *contents)
{
    put_chunk(writer_final_chunks(writer), tag, contents);
}

// perf passes over an update of an unknown subtype, as long as the id names an event.
static void put_chunk_records(struct buffer *out, const struct writer *writer)
{
    const u64_vec *ids = &writer->header->events.items[0]->ids;
    for (size_t done = 0; done < writer->chunks.size; done += PIECE_MAX) {
        size_t size = MIN(writer->chunks.size - done, PIECE_MAX);
        size_t start = record_begin(out, RECORD_EVENT_UPDATE, 0);
        put_u64(out, EVENT_UPDATE_STETHOS);
        put_u64(out, ids->count ? ids->items[0] : 0);
        put_u32(out, size);
        put_bytes(out, writer->chunks.data + done, size);
        record_end(out, start);
    }
}

// A frame ends only where its record does: perf garbles whatever follows it in the same one.
static void put_compressed(struct writer *writer, const char *data, size_t size, bool ends_frame)
{
    struct perf_event_header head = {.type = RECORD_COMPRESSED};
    char *record = buffer_reserve(&writer->out, RECORD_MAX);
    ZSTD_inBuffer in = {data, size, 0};
    ZSTD_outBuffer out = {record + sizeof head, RECORD_MAX - sizeof head, 0};
    if (ZSTD_compressStream2(writer->zstd, &out, &in, ends_frame ? ZSTD_e_end : ZSTD_e_flush) != 0)
        out_of_memory();               // the room is ample, so nothing else can go wrong
    head.size = sizeof head + out.pos; // unpadded, because all of it is fed to zstd
    memcpy(record, &head, sizeof head);
    writer->out.size += head.size;
}

static size_t span_begin(struct buffer *out)
{
    put_bytes(out, &(struct seal){0}, sizeof(struct seal));
    return out->size;
}

static void span_end(struct buffer *out, size_t start)
{
    struct seal seal = seal_of(out->data + start, out->size - start);
    memcpy(out->data + start - sizeof seal, &seal, sizeof seal);
}

// Takes a span's worth of whole records, and enters them in the index.
static struct bytes take_span(struct writer *writer, struct bytes *records)
{
    if (!writer->in_frame)
        index_add_frame(&writer->index, writer->size + writer->out.size);
    size_t size = 0;
    while (size < records->left) {
        struct record record = record_at(records->at + size, NULL, false);
        assert(record.size && record.size <= records->left - size);
        if (size + record.size > SPAN_SIZE)
            break;
        size += record.size;
        index_add_record(&writer->index, writer->header, &record);
    }
    vec_last(&writer->index)->plain_size += size;
    writer->plain_size += size;
    return get_slice(records, size);
}

static void put_records(struct writer *writer, struct bytes records)
{
    if (!writer->zstd)
        put_bytes(&writer->out, records.at, records.left);
    while (writer->zstd && records.left) {
        size_t size = MIN(records.left, PIECE_MAX);
        const char *piece = get_bytes(&records, size);
        put_compressed(writer, piece, size, !records.left && !writer->in_frame);
    }
}

// No chunk is split between two frames.
static void pack(struct writer *writer, bool ends_frame)
{
    struct buffer *round = &writer->round, *out = &writer->out;
    if (writer->records.size)
        writer_add(writer, &end_of_round, sizeof end_of_round);
    put_chunk_records(round, writer);
    put_bytes(round, writer->records.data, writer->records.size);
    for (struct bytes rest = bytes_of(round->data, round->size); rest.left;) {
        struct bytes span = take_span(writer, &rest);
        bool is_amid_chunks = rest.left > writer->records.size;
        bool is_full = vec_last(&writer->index)->plain_size >= FRAME_SIZE;
        writer->in_frame = is_amid_chunks || !(is_full || (ends_frame && !rest.left));
        size_t start = span_begin(out);
        if (writer->plain_size == span.left) // the first: it shows up a damaged start
            put_bytes(out, &seal_notice, sizeof seal_notice);
        put_records(writer, span);
        span_end(out, start);
    }
    round->size = writer->chunks.size = writer->records.size = 0;
}

static ZSTD_CCtx *create_compressor(int level)
{
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    if (!zstd)
        out_of_memory();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    return zstd;
}

// ---- Compressing on other threads

// Makes whole frames of one round. Their offsets are from the first.
struct frame_packer {
    struct writer part;
    pthread_t thread;
    bool has_thread;
    _Atomic bool is_done;
};

struct packers {
    struct frame_packer each[PACKERS_MAX];
    size_t sent, collected;
};

static void *run_packer(void *argument)
{
    struct frame_packer *packer = argument;
    pack(&packer->part, true);
    packer->is_done = true;
    return NULL;
}

static struct writer *await_oldest(struct packers *packers)
{
    struct frame_packer *packer = &packers->each[packers->collected++ % PACKERS_MAX];
    if (packer->has_thread)
        pthread_join(packer->thread, NULL);
    return &packer->part;
}

static void adopt_frame(struct writer *writer, struct index_entry frame)
{
    index_add_frame(&writer->index, writer->size + frame.offset);
    struct index_entry *entry = vec_last(&writer->index);
    frame.offset = entry->offset;
    frame.digested_before = entry->digested_before;
    if (entry->lacks_digest)
        buffer_free(&frame.digest);
    frame.lacks_digest |= entry->lacks_digest;
    *entry = frame;
    writer->plain_size += frame.plain_size;
}

// Writes the rounds that are ready, and waits for more until at most so many are left.
static struct error *collect(struct writer *writer, size_t left)
{
    struct packers *packers = writer->packers;
    while (packers && packers->collected < packers->sent &&
           (packers->sent - packers->collected > left ||
            packers->each[packers->collected % PACKERS_MAX].is_done)) {
        struct writer *part = await_oldest(packers);
        for (size_t i = 1; i < part->index.count; i++)
            adopt_frame(writer, part->index.items[i]);
        put_bytes(&writer->out, part->out.data, part->out.size);
        part->index.count = part->out.size = 0;
        TRY(write_out(writer));
    }
    return NULL;
}

static struct error *flush(struct writer *writer, bool ends_frame)
{
    TRY(collect(writer, 0));
    pack(writer, ends_frame);
    return write_out(writer);
}

struct error *writer_flush(struct writer *writer)
{
    return flush(writer, false);
}

static void swap_buffers(struct buffer *a, struct buffer *b)
{
    struct buffer first = *a;
    *a = *b;
    *b = first;
}

struct error *writer_send(struct writer *writer)
{
    size_t width = MIN(parallel_width(), PACKERS_MAX);
    if (!writer->zstd || width < 2 || writer->records.size < SENT_MIN)
        return flush(writer, false);
    if (writer->in_frame)
        return flush(writer, true);
    struct packers *packers = writer->packers = writer->packers ?: xcalloc(1, sizeof *packers);
    TRY(collect(writer, width - 1));
    struct frame_packer *packer = &packers->each[packers->sent++ % PACKERS_MAX];
    struct writer *part = &packer->part;
    part->header = writer->header;
    part->plain_size = writer->plain_size;
    part->zstd = part->zstd ?: create_compressor(writer->options.compression);
    index_add_frame(&part->index, 0); // which stands for all the frames before
    swap_buffers(&part->chunks, &writer->chunks);
    swap_buffers(&part->records, &writer->records);
    packer->is_done = false;
    if (!(packer->has_thread = thread_start(&packer->thread, run_packer, packer) == 0))
        run_packer(packer);
    return NULL;
}

// ---- The start and the end of a file

static void set_compression_feature(struct writer *writer)
{
    u64 stored = writer->size - writer->header->data.offset;
    u32 ratio = stored ? (writer->plain_size + stored / 2) / stored : 0;
    u32 fields[] = {0, ZSTD_METHOD, writer->options.compression, ratio, INFLATED_MAX};
    put_bytes(header_set_feature(writer->header, FEATURE_COMPRESSED), fields, sizeof fields);
}

// A data size of 0 tells readers that the file is unfinished.
static struct file_header file_header_of(const struct header *header)
{
    u64 entry_size = header_attr_size(header) + sizeof(struct file_section);
    u64 attrs_size = header->events.count * entry_size;
    return (struct file_header){
        .magic = PERF_MAGIC,
        .size = sizeof(struct file_header),
        .attr_size = entry_size,
        .attrs = {header->data.offset - attrs_size, attrs_size},
        .data = header->data,
    };
}

// Fills in what `head` has left room for.
static void seal_head(struct buffer *head, struct file_header header, struct seal tail)
{
    struct sealed_header start = {header, .tail = tail};
    memcpy(head->data, &start, sizeof start);
    start.head = seal_of_head(head->data, head->size);
    memcpy(head->data, &start, sizeof start);
}

static void put_file_start(struct buffer *head, struct header *header)
{
    autobuffer struct buffer attrs = {0};
    u32 attr_size = header_attr_size(header);
    put_bytes(head, &(struct sealed_header){0}, sizeof(struct sealed_header));
    vec_each (event, &header->events) {
        struct file_section section = {head->size, (*event)->ids.count * sizeof(u64)};
        put_bytes(head, (*event)->ids.items, section.size);
        put_stored_attr(&attrs, &(*event)->attr, attr_size);
        put_bytes(&attrs, &section, sizeof section);
    }
    put_bytes(head, attrs.data, attrs.size);
    header->data = (struct file_section){head->size, 0};
    seal_head(head, file_header_of(header), (struct seal){0});
}

// Here perf reads as long an attr as it knows, so it would take the ids after a short one for
// fields.
static struct error *put_pipe_events(struct buffer *out, const struct header *header)
{
    u32 attr_size = MAX(header_attr_size(header), PERF_ATTR_SIZE_VER7);
    vec_each (event, &header->events) {
        size_t start = record_begin(out, RECORD_ATTR, 0);
        put_stored_attr(out, &(*event)->attr, attr_size);
        put_bytes(out, (*event)->ids.items, (*event)->ids.count * sizeof(u64));
        if (out->size - start > RECORD_MAX)
            return error_remedy(error_new("a pipe cannot describe so many threads and CPUs"),
                                "Record to a file instead.");
        record_end(out, start);
    }
    return NULL;
}

static void put_pipe_feature(struct buffer *out, unsigned feature, const struct buffer *contents)
{
    bool trails = feature == FEATURE_TRACING_DATA;
    size_t start = record_begin(out, trails ? RECORD_TRACING_DATA : RECORD_FEATURE, 0);
    if (trails) {
        put_u32(out, ALIGN_UP(contents->size, sizeof(u64)));
        record_end(out, start);
        put_bytes(out, contents->data, contents->size);
        put_alignment(out, start, sizeof(u64));
    } else {
        put_u64(out, feature);
        put_bytes(out, contents->data, contents->size);
        u16 size = out->size - start; // unpadded, because perf tells a section's version by it
        memcpy(out->data + start + offsetof(struct perf_event_header, size), &size, sizeof size);
    }
}

static void put_feature_chunk(struct buffer *chunks, unsigned feature, const struct buffer *data)
{
    autobuffer struct buffer chunk = {0};
    put_varint(&chunk, feature);
    put_bytes(&chunk, data->data, data->size);
    put_chunk(chunks, CHUNK_FEATURE, &chunk);
}

// A file's features come last, and a killed recorder never gets there; so they also go first, as
// chunks. In a pipe they have records of their own, where they fit.
static void add_early_features(struct writer *writer)
{
    for (unsigned feature = 0; feature < FEATURE_FIRST_UNKNOWN; feature++) {
        const struct feature_section *section = &writer->header->features[feature];
        if (!section->present)
            continue;
        if (writer->options.piped &&
            (feature == FEATURE_TRACING_DATA || section->data.size <= PIECE_MAX)) {
            put_pipe_feature(&writer->out, feature, &section->data);
            continue;
        }
        put_feature_chunk(&writer->chunks, feature, &section->data);
    }
}

static struct buffer version_chunk(void)
{
    struct buffer chunk = {0};
    put_varint(&chunk, FORMAT_VERSION);
    return chunk;
}

struct error *writer_begin(struct writer *writer, const struct writer_options *options,
                           struct header *header)
{
    assert(header->events.count);
    *writer = (struct writer){.options = *options, .header = header};
    header->piped = options->piped;
    header->data = (struct file_section){0};
    features_write_events(header);
    if (options->compression) {
        writer->zstd = create_compressor(options->compression);
        set_compression_feature(writer);
    }
    autobuffer struct buffer version = version_chunk();
    writer_add_chunk(writer, CHUNK_VERSION, &version);
    if (options->piped) {
        put_u64(&writer->out, PERF_MAGIC);
        put_u64(&writer->out, PIPE_HEADER_SIZE);
        put_bytes(&writer->out, &seal_notice, sizeof seal_notice);
        size_t start = span_begin(&writer->out);
        TRY(put_pipe_events(&writer->out, header));
        add_early_features(writer);
        span_end(&writer->out, start);
    } else {
        put_file_start(&writer->head, header);
        put_bytes(&writer->out, writer->head.data, writer->head.size);
        add_early_features(writer);
    }
    return writer_flush(writer);
}

// It follows the features and is not listed among them, since `perf inject` crashes on a feature
// that it does not know.
static void put_own_section(struct writer *writer)
{
    autobuffer struct buffer chunks = {0}, version = version_chunk(), index = {0};
    put_chunk(&chunks, CHUNK_VERSION, &version);
    index_put(&index, &writer->index);
    put_chunk(&chunks, CHUNK_INDEX, &index);
    index.size = 0;
    index_put_digests(&index, &writer->index);
    if (index.size)
        put_chunk(&chunks, CHUNK_DIGESTS, &index);
    put_bytes(&chunks, writer->final_chunks.data, writer->final_chunks.size);
    struct buffer *out = &writer->out;
    size_t room = ZSTD_compressBound(chunks.size);
    size_t size = ZSTD_compress(buffer_reserve(out, room), room, chunks.data, chunks.size,
                                FINAL_CHUNKS_LEVEL);
    if (ZSTD_isError(size))
        out_of_memory();
    out->size += size;
}

static void put_features(struct writer *writer, struct file_header *start)
{
    const struct feature_section *features = writer->header->features;
    struct file_section place = {.offset = writer->size};
    for (unsigned i = 0; i < FEATURE_STETHOS; i++)
        place.offset += features[i].present * sizeof place;
    for (unsigned i = 0; i < FEATURE_STETHOS; i++) {
        if (!features[i].present)
            continue;
        start->features[i / 64] |= UINT64_C(1) << i % 64;
        place = (struct file_section){place.offset + place.size, features[i].data.size};
        put_bytes(&writer->out, &place, sizeof place);
    }
    for (unsigned i = 0; i < FEATURE_STETHOS; i++)
        put_bytes(&writer->out, features[i].data.data, features[i].data.size);
}

struct error *writer_finish(struct writer *writer)
{
    // Features of our own, which a copy may have, are chunks: see put_own_section().
    for (unsigned feature = FEATURE_STETHOS + 1; feature < FEATURE_COUNT; feature++)
        if (writer->header->features[feature].present)
            put_feature_chunk(writer_final_chunks(writer), feature,
                              &writer->header->features[feature].data);
    // The last frame needs something to end with, since perf refuses a record that unpacks to
    // nothing.
    TRY(writer_flush(writer));
    writer_add_chunk(writer, CHUNK_END, &(struct buffer){0});
    TRY(flush(writer, true));
    if (writer->options.piped)
        return NULL;

    struct header *header = writer->header;
    header->data.size = writer->size - header->data.offset;
    if (writer->zstd)
        set_compression_feature(writer);
    struct file_header start = file_header_of(header);
    put_features(writer, &start);
    put_own_section(writer);
    seal_head(&writer->head, start, seal_of(writer->out.data, writer->out.size));
    const size_t changed = sizeof(struct sealed_header);
    struct error *error = write_out(writer);
    if (error) // half a table of features would be read as records
        (void)!ftruncate(writer->options.fd, (off_t)(header->data.offset + header->data.size));
    else if (pwrite(writer->options.fd, writer->head.data, changed, 0) != (ssize_t)changed)
        error = error_writing(errno, writer->options.name);
    return error;
}

static void release(struct writer *writer)
{
    ZSTD_freeCCtx(take(writer->zstd));
    buffer_free(&writer->chunks);
    buffer_free(&writer->records);
    buffer_free(&writer->out);
    buffer_free(&writer->final_chunks);
    buffer_free(&writer->round);
    buffer_free(&writer->head);
    index_deinit(&writer->index);
}

void writer_deinit(struct writer *writer)
{
    autofree struct packers *packers = take(writer->packers);
    while (packers && packers->collected < packers->sent)
        await_oldest(packers);
    for (size_t i = 0; packers && i < PACKERS_MAX; i++)
        release(&packers->each[i].part);
    release(writer);
}

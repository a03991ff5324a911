#include "perfdata/reader.h"

#include "base/new_file.h"
#include "base/unpacker.h"
#include "perfdata/features.h"

#include <zstd.h>

enum {
    HEAD = sizeof(struct perf_event_header),
    TRACING_DATA_MAX = 256 * MIB,
    // Beyond a free allowance, data that unpacks to more than these multiples is a bomb. The
    // likest real records, copies of an idle 64 KB stack, reach about a thousand.
    FREE_ALLOWANCE = 32 * MIB,
    RECORDS_RATIO_MAX = 4000,
    NAMES_RATIO_MAX = 200,
};

// Ends the records early. The caller keeps what came before.
static void give_up(struct reader *reader, const char *what)
{
    u64 all = index_samples(&reader->index), read = reader->type_counts[PERF_RECORD_SAMPLE];
    autofree char *loss = xasprintf(": %" PRIu64 " of its %" PRIu64 " samples", all - read, all);
    note_warning(reader->notes, "%s is damaged near byte %" PRIu64 ": %s. The rest is skipped%s.",
                 reader->input.name, reader->position, what, all > read ? loss : "");
    reader->end = reader->position;
    reader->inflater.has_more = false;
    reader->inflated.left = 0;
    reader->cut_short = reader->damaged = true;
}

// ---- Bytes to records

static u64 frame_end(const struct reader *reader, size_t number)
{
    return number + 1 < reader->index.count ? reader->index.items[number + 1].offset : reader->end;
}

bool reader_frame_is_intact(const struct reader *reader, size_t number)
{
    u64 start = reader->index.items[number].offset, size = frame_end(reader, number) - start;
    struct bytes rest =
        bytes_range(bytes_of(reader->input.mapping, reader->input.size), start, size);
    if (rest.overrun)
        return false;
    bool is_intact = true;
    for (struct seal seal; is_intact && rest.left;) {
        const void *sealed = seal_at(rest, &seal) && get_bytes(&rest, sizeof seal)
                                 ? get_bytes(&rest, seal.size)
                                 : NULL;
        is_intact = sealed && seal_equal(seal, seal_of(sealed, seal.size));
    }
    input_release(&reader->input, start, size);
    return is_intact;
}

// If an unwanted frame starts here, moves past it, and has its digest read as if that had just been
// unpacked.
static bool pass_over_frame(struct reader *reader)
{
    const frame_index *index = &reader->index;
    while (reader->next_frame < index->count &&
           index->items[reader->next_frame].offset < reader->position)
        reader->next_frame++;
    size_t number = reader->next_frame;
    const struct index_entry *frame = number < index->count ? &index->items[number] : NULL;
    if (!frame || frame->offset != reader->position || !frame->digest.data ||
        reader->inflated.left || frame_end(reader, number) > reader->end ||
        reader->wants_frame(reader, number))
        return false;
    inflater_deinit(&reader->inflater); // which may have run ahead
    reader->inflater = (struct inflater){0};
    block_release(reader->inflated.block);
    reader->inflated = (struct window){NULL, (const u8 *)frame->digest.data, frame->digest.size};
    reader->type_counts[PERF_RECORD_SAMPLE] += frame->samples;
    reader->position = reader->sealed_end = frame_end(reader, number);
    window_take(&reader->input.window, reader->position - frame->offset);
    return true;
}

static bool is_well_formed(const struct header *header, const struct record *record)
{
    if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2)
        return decode_mapping(header, record, &(struct mapping_record){0});
    if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT)
        return decode_task(header, record, &(struct task_record){0});
    return record->type != PERF_RECORD_COMM ||
           decode_comm(header, record, &(struct comm_record){0});
}

// A seal does not say which of its bytes changed, but a record that makes no sense may.
static void give_up_at_seal(struct reader *reader, const u8 *sealed, size_t size)
{
    autobuffer struct buffer what = {0};
    put_text(&what, "a checksum does not match");
    for (size_t at = 0; size - at >= HEAD;) {
        struct record record = record_at(sealed + at, NULL, reader->header.swap);
        const char *name = record_type_name(record.type);
        if (!name || record.type == RECORD_TRACING_DATA) // whose size leaves out what follows it
            break;
        if (record.size < HEAD || record.size > size - at ||
            !is_well_formed(&reader->header, &record)) {
            put_format(&what, ". The first bad record is at offset %#" PRIx64 ": %s (%" PRIu32 ")",
                       reader->position + sizeof reader->seal + at, name, record.type);
            break;
        }
        at += record.size;
    }
    give_up(reader, buffer_string(&what));
}

// Yields the seal that must come next, if the bytes that it stands for are there and unchanged.
static bool next_seal(struct reader *reader, struct record *record)
{
    struct input *input = &reader->input;
    struct seal *seal = &reader->seal;
    u64 left = reader->end - reader->position;
    bool has_seal = left >= sizeof *seal && input_want(input, sizeof *seal);
    if (has_seal && !seal_at(bytes_of(input->window.at, sizeof *seal), seal)) {
        give_up(reader, "a checksum is missing");
        return false;
    }
    if (!has_seal || seal->size > left - sizeof *seal ||
        !input_want(input, sizeof *seal + seal->size)) {
        reader->cut_short |= left && input->window.left;
        return false;
    }
    if (!seal_equal(*seal, seal_of(input->window.at + sizeof *seal, seal->size))) {
        give_up_at_seal(reader, input->window.at + sizeof *seal, seal->size);
        return false;
    }
    window_take(&input->window, sizeof *seal);
    reader->position += sizeof *seal;
    reader->sealed_end = reader->position + seal->size;
    *record = record_at((const u8 *)seal, NULL, false);
    return true;
}

// How many bytes may be taken for records without another look at a seal.
static u64 stored_left(const struct reader *reader)
{
    return MIN(reader->end, reader->sealed_end) - reader->position;
}

static bool next_stored(struct reader *reader, struct record *record)
{
    struct input *input = &reader->input;
    if (reader->position == reader->sealed_end)
        return next_seal(reader, record);
    u64 left = stored_left(reader);
    if (left >= HEAD && input_want(input, HEAD)) {
        u16 size = record_at(input->window.at, NULL, reader->header.swap).size;
        if (unlikely(size < HEAD)) {
            give_up(reader, "a record is smaller than its own header");
            return false;
        }
        if (size <= left && input_want(input, size)) {
            struct window *window = &input->window;
            *record = record_at(window_take(window, size), window->block, reader->header.swap);
            reader->position += size;
            return true;
        }
    }
    reader->cut_short |= left && input->window.left;
    return false;
}

static void inflate_more(struct reader *reader)
{
    struct inflater *inflater = &reader->inflater;
    if (!inflater_fill(inflater, &reader->inflated))
        give_up(reader, "compressed data cannot be unpacked");
    if (inflater->inflated_size > FREE_ALLOWANCE + RECORDS_RATIO_MAX * inflater->deflated_size)
        give_up(reader, "compressed data unpacks to absurdly much");
}

// A record may straddle two compressed ones.
static bool next_inflated(struct reader *reader, struct record *record)
{
    for (struct window *window = &reader->inflated;; inflate_more(reader)) {
        if (window->left >= HEAD) {
            *record = record_at(window->at, window->block, reader->header.swap);
            if (record->size < HEAD || record_is_compressed(record))
                give_up(reader, "compressed data does not hold records");
            else if (record->size <= window->left)
                return window_take(window, record->size);
        }
        if (!reader->inflater.has_more)
            return false;
    }
}

static void start_inflating(struct reader *reader, const struct record *record)
{
    bool may_run_ahead = reader->input.mapping && !reader->is_shared_out;
    size_t left = may_run_ahead ? record->size + (reader->end - reader->position) : 0;
    inflater_begin(&reader->inflater, record,
                   (struct bytes){record->data, left, reader->header.swap});
}

// ---- Our extension

static struct error *accept_chunk(struct reader *reader, u64 tag, struct bytes chunk)
{
    if (tag == CHUNK_VERSION) {
        reader->format_version = get_varint(&chunk);
        if (reader->format_version > FORMAT_VERSION)
            return error_remedy(error_new("%s has format version %" PRIu64 ", and this stethos "
                                          "reads up to version %d",
                                          reader->input.name, reader->format_version,
                                          FORMAT_VERSION),
                                "Read it with a newer stethos.");
    } else if (tag == CHUNK_FEATURE) {
        u64 feature = get_varint(&chunk);
        if (feature < FEATURE_COUNT && !reader->header.features[feature].present)
            put_bytes(header_set_feature(&reader->header, feature), chunk.at, chunk.left);
    } else if (tag == CHUNK_END) {
        reader->saw_end = true;
    } else if (tag == CHUNK_CUT) {
        reader->cut_short = true;
    } else if (tag == CHUNK_INDEX) {
        if (!reader->pieces_size) // among records, it was copied from another file
            index_get(chunk, reader->input.size, &reader->index);
    } else if (tag == CHUNK_DIGESTS) {
        if (!reader->pieces_size)
            index_get_digests(chunk, &reader->index);
    } else {
        put_chunk(&reader->chunks, tag, &(struct buffer){(char *)chunk.at, chunk.left, 0});
    }
    return NULL;
}

// Accepts the whole chunks at the start of `pieces`, and keeps the rest there.
static struct error *accept_pieces(struct reader *reader)
{
    struct buffer *pieces = &reader->pieces;
    struct bytes rest = bytes_of(pieces->data, pieces->size);
    u64 tag;
    for (struct bytes chunk; get_chunk(&rest, &tag, &chunk);)
        TRY(accept_chunk(reader, tag, chunk));
    if (rest.left && rest.left < pieces->size)
        memmove(pieces->data, rest.at, rest.left);
    pieces->size = rest.left;
    if (pieces->size > EXTENSION_MAX)
        give_up(reader, "its names exceed 1 GiB");
    return NULL;
}

static struct error *accept_section(struct reader *reader)
{
    struct bytes section = header_feature(&reader->header, FEATURE_STETHOS);
    if (section.overrun)
        return NULL;
    u64 size = ZSTD_getFrameContentSize(section.at, section.left);
    if (size > MIN(EXTENSION_MAX, MIB + NAMES_RATIO_MAX * section.left) ||
        zstd_checked(ZSTD_decompress(buffer_reserve(&reader->pieces, size), size, section.at,
                                     section.left)) != size) {
        note_warning(reader->notes, "%s: its stored source lines are damaged", reader->input.name);
        return NULL;
    }
    reader->pieces.size = size;
    struct error *error = accept_pieces(reader);
    buffer_free(&reader->pieces);
    return error;
}

bool reader_take_chunk(struct reader *reader, enum chunk_tag *tag, struct bytes *chunk)
{
    if (reader->chunks_taken == reader->chunks.size) {
        reader->chunks_taken = reader->chunks.size = 0;
        return false;
    }
    struct bytes rest = bytes_of(reader->chunks.data, reader->chunks.size);
    get_bytes(&rest, reader->chunks_taken);
    *tag = get_varint(&rest);
    *chunk = get_slice(&rest, get_varint(&rest));
    reader->chunks_taken = reader->chunks.size - rest.left;
    return true;
}

// ---- Records that describe the recording

static void accept_attr(struct header *header, struct bytes body)
{
    struct bytes size_field = bytes_range(body, offsetof(struct perf_event_attr, size), 4);
    struct perf_event_attr attr =
        get_stored_attr(&body, get_u32(&size_field) ?: PERF_ATTR_SIZE_VER0);
    if (body.overrun)
        return;
    struct recorded_event *event = header_add_event(header, &attr, NULL);
    while (body.left >= sizeof(u64))
        header_add_id(header, event, get_u64(&body));
}

static struct error *accept_update(struct reader *reader, struct bytes body)
{
    u64 subtype = get_u64(&body);
    struct recorded_event *event = header_find_event(&reader->header, get_u64(&body));
    if (subtype == EVENT_UPDATE_NAME && event && !event->name)
        event->name = xstrdup(get_cstring(&body));
    if (subtype != EVENT_UPDATE_STETHOS)
        return NULL;
    struct bytes piece = get_slice(&body, get_u32(&body));
    put_bytes(&reader->pieces, piece.at, piece.left);
    if ((reader->pieces_size += piece.left) > MIB + NAMES_RATIO_MAX * reader->position)
        give_up(reader, "its names unpack to absurdly much");
    return accept_pieces(reader);
}

// Some records are followed by bytes that their size does not count. Keeps them if given a place.
static void pass_trailing_bytes(struct reader *reader, u64 size, struct buffer *kept)
{
    struct input *input = &reader->input;
    bool fits = size <= stored_left(reader);
    if (fits && kept && size <= TRACING_DATA_MAX && input_want(input, size))
        put_bytes(kept, input->window.at, size);
    if (fits && input_skip(input, size)) {
        reader->position += size;
    } else {
        reader->end = reader->position;
        reader->cut_short = true;
    }
}

// perf puts the formats after the record, and simpleperf inside it.
static void accept_tracing_data(struct reader *reader, struct bytes body)
{
    struct buffer *formats = header_set_feature(&reader->header, FEATURE_TRACING_DATA);
    u64 size = get_u32(&body);
    if (size <= body.left)
        put_bytes(formats, body.at, size);
    else
        pass_trailing_bytes(reader, ALIGN_UP(size, sizeof(u64)), formats);
}

// A pipe gives notice before it names an event, and a file in its header. Both do so again.
static void accept_event_type(struct reader *reader, const struct record *record)
{
    if (reader->sealed_end != UNSEALED || record->size != sizeof seal_notice ||
        memcmp(record->data, &seal_notice, sizeof seal_notice) != 0)
        return;
    if (reader->header.events.count)
        give_up(reader, "an earlier checksum is missing");
    else
        reader->sealed_end = reader->position;
}

// Returns with `record->type` zeroed if the record is of no further interest.
static struct error *accept_synthetic(struct reader *reader, struct record *record)
{
    struct header *header = &reader->header;
    struct bytes body = record_body(header, record);
    u32 type = record->type;
    record->type = 0;
    switch (type) {
    case RECORD_ATTR:
        if (header->events.count < EVENTS_MAX)
            accept_attr(header, body);
        else
            give_up(reader, "it names more than 65,536 events");
        break;
    case RECORD_FEATURE: {
        u64 feature = get_u64(&body);
        if (feature < FEATURE_COUNT)
            put_bytes(header_set_feature(header, feature), body.at, body.left);
        break;
    }
    case RECORD_TRACING_DATA:
        accept_tracing_data(reader, body);
        break;
    case RECORD_AUXTRACE:
        // A patched perf once gave this number to something else.
        if (reader->saw_auxtrace && record->size == 48)
            pass_trailing_bytes(reader, get_u64(&body), NULL);
        break;
    case RECORD_AUXTRACE_INFO:
        reader->saw_auxtrace = record->size % sizeof(u64) == 0;
        break;
    case RECORD_EVENT_UPDATE:
        return accept_update(reader, body);
    case RECORD_EVENT_TYPE:
        accept_event_type(reader, record);
        break;
    case RECORD_COMPRESSED:
    case RECORD_COMPRESSED2:
    case RECORD_ID_INDEX:
    case RECORD_TIME_CONV:
        break;
    default:
        record->type = type;
    }
    return NULL;
}

static struct error *finish(struct reader *reader, struct record *record)
{
    *record = (struct record){0};
    bool lacks_end = reader->header.piped && reader->format_version && !reader->saw_end;
    reader->cut_short |= lacks_end || reader->inflated.left;
    int failure = reader->input.failure;
    return failure ? error_errno(failure, "cannot read %s", reader->input.name) : NULL;
}

struct error *reader_next(struct reader *reader, struct record *record)
{
    *record = reader->held;
    reader->held.type = 0;
    while (!record->type) {
        if (!next_inflated(reader, record)) {
            record->type = 0;
            if (unlikely(reader->wants_frame) && reader->position == reader->sealed_end &&
                pass_over_frame(reader))
                continue;
            if (!next_stored(reader, record))
                return finish(reader, record);
        }
        if (likely(record->type == PERF_RECORD_SAMPLE) || record_type_name(record->type)) {
            reader->type_counts[record->type]++;
        } else {
            reader->unknown_records++;
            record->type = 0;
        }
        if (record_is_compressed(record))
            start_inflating(reader, record);
        if (record->type >= RECORD_FIRST_SYNTHETIC)
            TRY(accept_synthetic(reader, record));
    }
    return NULL;
}

static bool is_amid_compressed(const struct reader *reader)
{
    return reader->inflater.has_more || reader->inflated.left >= HEAD;
}

struct window reader_peek(const struct reader *reader)
{
    if (reader->held.type)
        return (struct window){0};
    if (is_amid_compressed(reader))
        return reader->inflated;
    struct window stored = reader->input.window;
    stored.left = MIN(stored.left, stored_left(reader));
    return stored;
}

void reader_pass_samples(struct reader *reader, size_t size, size_t count)
{
    reader->type_counts[PERF_RECORD_SAMPLE] += count;
    if (is_amid_compressed(reader)) {
        window_take(&reader->inflated, size);
    } else {
        window_take(&reader->input.window, size);
        reader->position += size;
    }
}

static struct error *next_from_source(struct record_source *source, struct record *record)
{
    return reader_next((struct reader *)source, record);
}

// A pipe, and a file of ours that was never finished, describe themselves in their first records.
static struct error *read_leading_records(struct reader *reader)
{
    struct record record;
    do
        TRY(reader_next(reader, &record));
    while (record.type == RECORD_FINISHED_INIT || record.type == RECORD_FINISHED_ROUND);
    reader->held = record;
    return NULL;
}

static struct error *read_start(struct reader *reader)
{
    TRY(reader_read_layout(reader));
    TRY(accept_section(reader));
    TRY(read_leading_records(reader));
    features_read_events(&reader->header);
    if (reader->header.events.count == 0 && !reader->held.type)
        return error_remedy(error_new("%s ends before it names an event", reader->input.name),
                            reader->damaged
                                ? "Copy or send it again."
                                : "The program that wrote it stopped early: see its messages.");
    return NULL;
}

struct error *reader_open(struct reader *reader, const char *path, struct notes *notes)
{
    *reader =
        (struct reader){.source.next = next_from_source, .notes = notes, .sealed_end = UNSEALED};
    TRY(input_open(&reader->input, path));
    new_files_spare(&reader->input.status); // text is read from here too
    return read_start(reader);
}

struct error *reader_open_again(struct reader *reader, const struct reader *first,
                                struct notes *notes)
{
    *reader = (struct reader){.source.next = next_from_source,
                              .notes = notes,
                              .is_shared_out = true,
                              .sealed_end = UNSEALED};
    input_open_again(&reader->input, &first->input);
    return read_start(reader);
}

struct error *reader_open_bare(struct reader *reader, const char *path, const struct reader *head)
{
    *reader = (struct reader){
        .header.swap = head->header.swap, .notes = head->notes, .sealed_end = UNSEALED};
    TRY(input_open(&reader->input, path));
    new_files_spare(&reader->input.status);
    reader->end = reader->input.mapping ? reader->input.size : UINT64_MAX;
    return NULL;
}

void reader_close(struct reader *reader)
{
    inflater_deinit(&reader->inflater);
    reader->inflater = (struct inflater){0};
    input_close(&reader->input);
    block_release(take(reader->inflated.block));
    buffer_free(&reader->pieces);
    buffer_free(&reader->chunks);
    index_deinit(&reader->index);
}

void reader_deinit(struct reader *reader)
{
    reader_close(reader);
    header_deinit(&reader->header);
    input_deinit(&reader->input);
}

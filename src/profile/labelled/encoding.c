#include "profile/labelled/encoding.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <zlib.h>
#include <zstd.h>

#define MAGIC "STLP"

enum {
    VERSION = 1,
    COMPRESSION_LEVEL = 3,
    CHECKED_FROM = 8,        // the checksum covers all that follows it
    EXPANSION_MAX = 1 << 15, // more than zstd can achieve
    FLAG_IS_SET = 1,
    KIND_SHIFT = 1,
};

// Differences may be negative, and are stored with their sign in the lowest bit.
static u64 zigzag(u64 difference)
{
    return difference << 1 ^ (u64)((i64)difference >> 63);
}

static u64 unzigzag(u64 number)
{
    return number >> 1 ^ -(number & 1);
}

// ---- Writing

#define put_varints(out, ...)                                   \
    do {                                                        \
        const u64 numbers_[] = {__VA_ARGS__};                   \
        for (size_t at_ = 0; at_ < ARRAY_SIZE(numbers_); at_++) \
            put_varint(out, numbers_[at_]);                     \
    } while (0)

// Starts a table, and returns the first id to be written.
static size_t put_table(struct buffer *out, size_t *written, size_t count)
{
    size_t first = *written;
    put_varints(out, first, count - first);
    *written = count;
    return first;
}

static void put_tables(struct buffer *out, const struct labelled_profile *profile,
                       struct labelled_mark *mark)
{
    for (size_t id = put_table(out, &mark->texts, profile->texts.entries.count); id < mark->texts;
         id++)
        put_cstring(out, labelled_text(profile, id));
    for (size_t id = put_table(out, &mark->frames, profile->frames.entries.count);
         id < mark->frames; id++) {
        const struct labelled_frame *frame = labelled_frame(profile, id);
        put_varints(out, frame->function, frame->file, frame->binary, frame->build_id, frame->line,
                    (u64)frame->origin << KIND_SHIFT | frame->inlined);
    }
    for (size_t id = put_table(out, &mark->events, profile->events.entries.count);
         id < mark->events; id++) {
        const struct labelled_event *event = labelled_event(profile, id);
        put_varints(out, event->name, (u64)event->state << KIND_SHIFT | event->is_clock);
    }
    for (size_t id = put_table(out, &mark->label_sets, profile->label_sets.entries.count);
         id < mark->label_sets; id++) {
        const struct interned *set = &profile->label_sets.entries.items[id];
        put_varint(out, set->size / (2 * sizeof(u32)));
        for (size_t at = 0; at < set->size; at += sizeof(u32))
            put_varint(out, load_u32(set->data + at));
    }
    for (size_t id = put_table(out, &mark->stacks, profile->stacks.nodes.count); id < mark->stacks;
         id++) {
        const struct stack_node *node = &profile->stacks.nodes.items[id];
        put_varints(out, node->caller == EMPTY_STACK ? 0 : id - node->caller, node->top);
    }
}

static bool is_same_group(const struct labelled_row *a, const struct labelled_row *b)
{
    return a->interval == b->interval && a->event == b->event && a->labels == b->labels &&
           a->thread == b->thread && a->pid == b->pid;
}

// A timer's samples all have one period, which is then stored once for the group.
static void put_rows(struct buffer *out, const struct labelled_profile *profile)
{
    put_varint(out, profile->rows.count);
    for (size_t at = 0, end; at < profile->rows.count; at = end) {
        const struct labelled_row *rows = profile->rows.items, *first = &rows[at];
        for (end = at; end < profile->rows.count && is_same_group(first, &rows[end]);)
            end++;
        u64 usual = first->weight.period / MAX(first->weight.samples, 1), stack = 0;
        put_varints(out, first->interval, first->event, first->labels, first->thread,
                    (u32)first->pid, usual, end - at);
        for (const struct labelled_row *row = first; row < rows + end; stack = row++->stack)
            put_varints(out, zigzag(row->stack - stack), row->weight.samples,
                        zigzag(row->weight.period - row->weight.samples * usual));
    }
}

void labelled_encode(struct buffer *out, const struct labelled_profile *profile,
                     struct labelled_mark *mark)
{
    assert(profile->intervals.count);
    autobuffer struct buffer body = {0};
    put_tables(&body, profile, mark ?: &(struct labelled_mark){0});
    u64 start = UINT64_MAX, end = 0;
    put_varint(&body, profile->intervals.count);
    vec_each (interval, &profile->intervals) {
        const struct labelled_losses *losses = &interval->losses;
        put_varints(&body, interval->start, interval->end - interval->start, interval->sender,
                    interval->sequence, losses->samples, losses->profiles, losses->dropped.samples,
                    losses->dropped.period);
        start = MIN(start, interval->start);
        end = MAX(end, interval->end);
    }
    put_rows(&body, profile);

    size_t room = ZSTD_compressBound(body.size);
    char *chunk = buffer_reserve(out, CHUNK_HEAD_SIZE + room);
    size_t packed =
        ZSTD_compress(chunk + CHUNK_HEAD_SIZE, room, body.data, body.size, COMPRESSION_LEVEL);
    assert(!ZSTD_isError(packed));
    const u64 head[] = {htole64(VERSION), htole64(packed | (u64)body.size << 32), htole64(start),
                        htole64(end)};
    memcpy(chunk + CHECKED_FROM, head, sizeof head);
    u32 checksum = htole32(crc32_z(0, (u8 *)chunk + CHECKED_FROM, sizeof head + packed));
    memcpy(chunk, MAGIC, sizeof MAGIC - 1);
    memcpy(chunk + sizeof MAGIC - 1, &checksum, sizeof checksum);
    out->size += CHUNK_HEAD_SIZE + packed;
}

// ---- Reading. Whatever is wrong makes the reader overrun, and nothing is added after that.

static u32 get_below(struct bytes *bytes, u64 limit)
{
    u64 number = get_varint(bytes);
    if (number >= limit)
        bytes_fail(bytes);
    return bytes->overrun ? 0 : number;
}

static u32 get_id(struct bytes *bytes, const struct interner *table)
{
    return get_below(bytes, table->entries.count);
}

// Returns the id after the table's last.
static size_t get_table(struct bytes *bytes, size_t known)
{
    if (get_varint(bytes) != known)
        bytes_fail(bytes);
    return known + get_below(bytes, bytes->left + 1);
}

// An entry that is there twice would shift all later ids.
static void expect_id(struct bytes *bytes, size_t id, size_t expected)
{
    if (id != expected)
        bytes_fail(bytes);
}

static void get_frame(struct labelled_profile *profile, struct bytes *bytes, size_t id)
{
    struct labelled_frame frame = {get_id(bytes, &profile->texts)};
    frame.file = get_id(bytes, &profile->texts);
    frame.binary = get_id(bytes, &profile->texts);
    frame.build_id = get_id(bytes, &profile->texts);
    frame.line = get_below(bytes, UINT64_C(1) << 32);
    u32 kind = get_below(bytes, ORIGIN_COUNT << KIND_SHIFT);
    frame.origin = kind >> KIND_SHIFT;
    frame.inlined = kind & FLAG_IS_SET;
    if (!bytes->overrun)
        expect_id(bytes, labelled_add_frame(profile, frame), id);
}

static void get_event(struct labelled_profile *profile, struct bytes *bytes, size_t id)
{
    u32 name = get_id(bytes, &profile->texts), kind = get_below(bytes, STATE_COUNT << KIND_SHIFT);
    struct labelled_event event = {name, kind >> KIND_SHIFT, kind & FLAG_IS_SET};
    if (!bytes->overrun)
        expect_id(bytes, labelled_add_event(profile, event), id);
}

static void get_label_set(struct labelled_profile *profile, struct bytes *bytes, size_t id)
{
    u32 set[2 * LABELS_MAX] = {0};
    size_t count = 2 * (size_t)get_below(bytes, LABELS_MAX + 1);
    for (size_t i = 0; i < count; i++)
        set[i] = get_id(bytes, &profile->texts);
    if (!bytes->overrun)
        expect_id(bytes, intern_bytes(&profile->label_sets, set, count * sizeof *set), id);
}

static void get_stack(struct labelled_profile *profile, struct bytes *bytes, size_t id)
{
    u32 back = get_below(bytes, id + 1), top = get_id(bytes, &profile->frames);
    if (!bytes->overrun)
        expect_id(bytes, stacks_push(&profile->stacks, back ? id - back : EMPTY_STACK, top), id);
}

static void get_text(struct labelled_profile *profile, struct bytes *bytes, size_t id)
{
    expect_id(bytes, labelled_add_text(profile, get_cstring(bytes)), id);
}

static void get_tables(struct labelled_profile *profile, struct bytes *bytes)
{
    const struct {
        const size_t *count;
        void (*get)(struct labelled_profile *profile, struct bytes *bytes, size_t id);
    } tables[] = {
        {&profile->texts.entries.count, get_text},
        {&profile->frames.entries.count, get_frame},
        {&profile->events.entries.count, get_event},
        {&profile->label_sets.entries.count, get_label_set},
        {&profile->stacks.nodes.count, get_stack},
    };
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        for (size_t id = *tables[i].count, end = get_table(bytes, id); id < end && !bytes->overrun;
             id++)
            tables[i].get(profile, bytes, id);
}

static void get_intervals(struct labelled_profile *profile, struct bytes *bytes)
{
    for (u64 left = get_varint(bytes); left && !bytes->overrun; left--) {
        u64 n[8];
        for (size_t i = 0; i < ARRAY_SIZE(n); i++)
            n[i] = get_varint(bytes);
        if (n[0] > INT64_MAX || n[1] > INT64_MAX - n[0])
            bytes_fail(bytes);
        vec_push(
            &profile->intervals,
            (struct labelled_interval){n[0], n[0] + n[1], n[2], n[3], {n[4], n[5], {n[6], n[7]}}});
    }
}

static void get_rows(struct labelled_profile *profile, struct bytes *bytes, size_t first_interval)
{
    for (u64 left = get_varint(bytes); left && !bytes->overrun;) {
        struct labelled_row row = {first_interval +
                                   get_below(bytes, profile->intervals.count - first_interval)};
        row.event = get_id(bytes, &profile->events);
        row.labels = get_id(bytes, &profile->label_sets);
        row.thread = get_id(bytes, &profile->texts);
        row.pid = (i32)get_below(bytes, UINT64_C(1) << 32);
        u64 usual = get_varint(bytes), count = get_below(bytes, MIN(left, bytes->left) + 1);
        for (u64 stack = 0; count && !bytes->overrun; count--, left--) {
            row.stack = stack += unzigzag(get_varint(bytes));
            row.weight.samples = get_varint(bytes);
            row.weight.period = row.weight.samples * usual + unzigzag(get_varint(bytes));
            if (stack >= profile->stacks.nodes.count)
                bytes_fail(bytes);
            vec_push(&profile->rows, row);
        }
    }
}

static struct bytes little_endian(struct bytes bytes)
{
    bytes.swap = BYTE_ORDER != LITTLE_ENDIAN;
    return bytes;
}

bool labelled_peek(struct bytes bytes, struct chunk_head *head)
{
    bytes = little_endian(bytes);
    const char *magic = get_bytes(&bytes, CHECKED_FROM);
    head->version = get_u64(&bytes);
    head->size = CHUNK_HEAD_SIZE + (u64)(u32)get_u64(&bytes);
    head->start = get_u64(&bytes);
    head->end = get_u64(&bytes);
    return !bytes.overrun && memcmp(magic, MAGIC, sizeof MAGIC - 1) == 0 &&
           head->size <= CHUNK_SIZE_MAX;
}

static struct error *unpack(struct bytes *bytes, struct buffer *body)
{
    struct chunk_head head;
    if (!labelled_peek(*bytes, &head))
        return error_new(bytes->left < CHUNK_HEAD_SIZE ? "it is cut short" : "it is damaged");
    struct bytes chunk = little_endian(get_slice(bytes, head.size));
    if (chunk.overrun)
        return error_new("it is cut short");
    get_bytes(&chunk, sizeof MAGIC - 1);
    u32 checksum = get_u32(&chunk);
    if (checksum != crc32_z(0, chunk.at, chunk.left))
        return error_new("it is damaged");
    if (head.version != VERSION) {
        struct error *error = error_new("it has format %u, from a later stethos", head.version);
        error->number = ENOTSUP;
        return error_remedy(error, "Upgrade this one.");
    }
    struct bytes sizes = bytes_range(chunk, sizeof(u64), sizeof(u64));
    u64 size = get_u64(&sizes) >> 32;
    get_bytes(&chunk, CHUNK_HEAD_SIZE - CHECKED_FROM);
    if (size > MIN(CHUNK_SIZE_MAX, chunk.left * EXPANSION_MAX) ||
        ZSTD_decompress(buffer_reserve(body, size), size, chunk.at, chunk.left) != size)
        return error_new("it is damaged");
    body->size = size;
    return NULL;
}

struct error *labelled_decode(struct labelled_profile *profile, struct bytes *bytes)
{
    autobuffer struct buffer unpacked = {0};
    TRY(unpack(bytes, &unpacked));
    struct bytes body = bytes_of(unpacked.data, unpacked.size);
    size_t intervals = profile->intervals.count, rows = profile->rows.count;
    get_tables(profile, &body);
    get_intervals(profile, &body);
    get_rows(profile, &body, intervals);
    if (!body.overrun)
        return NULL;
    profile->intervals.count = intervals;
    profile->rows.count = rows;
    return error_new("it is damaged");
}

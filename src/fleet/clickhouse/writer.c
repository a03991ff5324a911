// Sends profiles to ClickHouse. Frames and stacks are named by hashes of what they hold, so all
// writers give them the same ids. They are stored before whatever refers to them, and expire later.
//
// Every row's key is the same at each try. So a try that got no answer is simply made again.
#include "fleet/backend.h"
#include "fleet/clickhouse/schema.h"
#include "fleet/spool.h"

#include <errno.h>

enum {
    MARGIN_DAYS = 7,    // by which a stack outlives a profile, and so how often it is written
    KNOWN_MAX = 100000, // stacks, 3 MB
};

// The protocol's state.
struct clickhouse_writer {
    struct clickhouse_client client;
    u32 day;          // on which the servers were prepared; 0 if they must be again
    struct map known; // stacks that will outlive today's profiles
    u64 witness;      // one of those: if the server lacks it, its tables have been emptied
};

// One call of send().
struct insertion {
    struct clickhouse_writer *writer;
    const struct labelled_profile *profile;
    const char *database;
    u32 expires;
    u64_vec frame_ids, stack_ids;
    struct map missing; // the frame or stack that has each id, while the server may lack it
    struct buffer rows;
    u64_vec row_starts; // of those that may go in a request of their own
};

static void insertion_deinit(struct insertion *insertion)
{
    vec_free(&insertion->frame_ids);
    vec_free(&insertion->stack_ids);
    map_deinit(&insertion->missing);
    buffer_free(&insertion->rows);
    vec_free(&insertion->row_starts);
}

// What a proxy finds too large is sent in halves.
static struct error *insert_rows(struct insertion *insertion, const char *table, size_t first,
                                 size_t end)
{
    struct clickhouse_client *client = &insertion->writer->client;
    const u64 *starts = insertion->row_starts.items;
    struct bytes all = bytes_of(insertion->rows.data, insertion->rows.size);
    struct error *error = clickhouse_insert(
        client, table, bytes_range(all, starts[first], starts[end] - starts[first]));
    if (!error || client->http->status != HTTP_TOO_LARGE || end - first == 1)
        return error;
    error_free(error);
    size_t middle = (first + end) / 2;
    return insert_rows(insertion, table, first, middle)
               ?: insert_rows(insertion, table, middle, end);
}

// Sends the rows that have been put.
static struct error *insert(struct insertion *insertion, const char *table)
{
    autofree char *name = xasprintf("`%s`.%s", insertion->database, table);
    size_t count = insertion->row_starts.count;
    vec_push(&insertion->row_starts, insertion->rows.size);
    TRY(insert_rows(insertion, name, 0, count));
    insertion->rows.size = insertion->row_starts.count = 0;
    return NULL;
}

// ---- Ids

static void put_frame(struct buffer *out, const struct labelled_profile *profile, u32 index)
{
    const struct labelled_frame *frame = labelled_frame(profile, index);
    put_row_string(out, labelled_text(profile, frame->function));
    put_row_string(out, labelled_text(profile, frame->file));
    put_row_string(out, labelled_text(profile, frame->binary));
    put_row_string(out, labelled_text(profile, frame->build_id));
    put_u32(out, frame->line);
    put_char(out, (char)frame->origin);
    put_char(out, (char)frame->inlined);
}

static void make_ids(struct insertion *insertion)
{
    const struct labelled_profile *profile = insertion->profile;
    autobuffer struct buffer columns = {0};
    for (u32 frame = 0; frame < profile->frames.entries.count; frame++, columns.size = 0) {
        put_frame(&columns, profile, frame);
        vec_push(&insertion->frame_ids, hash_bytes(columns.data, columns.size));
    }
    vec_each (node, &profile->stacks.nodes) {
        u64 parts[] = {node->caller == EMPTY_STACK ? 0 : insertion->stack_ids.items[node->caller],
                       insertion->frame_ids.items[node->top]};
        vec_push(&insertion->stack_ids, hash_bytes(parts, sizeof parts));
    }
}

// ---- Frames and stacks

static void suspect_missing(struct insertion *insertion, u64_vec *ids, u64 id, u32 index)
{
    if (map_get(&insertion->missing, id) == NO_ID) {
        map_set(&insertion->missing, id, index);
        vec_push(ids, id);
    }
}

static void read_present(void *context, struct bytes *rows)
{
    map_remove(&((struct insertion *)context)->missing, get_u64(rows));
}

// Takes out of `missing` those that the server will keep until that day.
static struct error *look_up(struct insertion *insertion, const char *table, u64_vec *ids, u32 day)
{
    autofree char *query = xasprintf("SELECT id FROM `%s`.%s WHERE toUInt16(expires) >= %u AND",
                                     insertion->database, table, day);
    return clickhouse_select_ids(&insertion->writer->client, query, ids, read_present, insertion);
}

static struct error *find_new_stacks(struct insertion *insertion, u32_vec *stacks)
{
    struct clickhouse_writer *writer = insertion->writer;
    autovec u64_vec ids = {0};
    if (writer->known.count)
        suspect_missing(insertion, &ids, writer->witness, 0);
    vec_each (row, &insertion->profile->rows) {
        u64 id = insertion->stack_ids.items[row->stack];
        if (map_get(&writer->known, id) == NO_ID)
            suspect_missing(insertion, &ids, id, row->stack);
    }
    TRY(look_up(insertion, TABLE_STACKS, &ids, insertion->expires));
    vec_each (id, &ids)
        if (map_get(&insertion->missing, *id) != NO_ID)
            vec_push(stacks, map_get(&insertion->missing, *id));
    return NULL;
}

static struct error *store_frames(struct insertion *insertion, const u32_vec *stacks)
{
    const struct stack_node *nodes = insertion->profile->stacks.nodes.items;
    autovec u64_vec ids = {0};
    map_clear(&insertion->missing);
    vec_each (stack, stacks)
        for (u32 at = *stack; at != EMPTY_STACK; at = nodes[at].caller)
            suspect_missing(insertion, &ids, insertion->frame_ids.items[nodes[at].top],
                            nodes[at].top);
    TRY(look_up(insertion, TABLE_FRAMES, &ids, insertion->expires + MARGIN_DAYS));
    vec_each (id, &ids) {
        u32 frame = map_get(&insertion->missing, *id);
        if (frame == NO_ID)
            continue;
        vec_push(&insertion->row_starts, insertion->rows.size);
        put_u64(&insertion->rows, *id);
        put_u16(&insertion->rows, insertion->expires + 2 * MARGIN_DAYS);
        put_frame(&insertion->rows, insertion->profile, frame);
    }
    return insert(insertion, TABLE_FRAMES);
}

static struct error *store_stacks(struct insertion *insertion)
{
    struct clickhouse_writer *writer = insertion->writer;
    autovec u32_vec stacks = {0}, path = {0};
    TRY(find_new_stacks(insertion, &stacks));
    if (writer->known.count && map_get(&insertion->missing, writer->witness) != NO_ID) {
        map_clear(&writer->known);
        map_clear(&insertion->missing);
        stacks.count = 0;
        TRY(find_new_stacks(insertion, &stacks));
    }
    TRY(store_frames(insertion, &stacks));
    vec_each (stack, &stacks) {
        stack_path(&insertion->profile->stacks, *stack, &path);
        vec_push(&insertion->row_starts, insertion->rows.size);
        put_u64(&insertion->rows, insertion->stack_ids.items[*stack]);
        put_u16(&insertion->rows, insertion->expires + MARGIN_DAYS);
        put_varint(&insertion->rows, path.count);
        vec_each (frame, &path)
            put_u64(&insertion->rows, insertion->frame_ids.items[*frame]);
    }
    return insert(insertion, TABLE_STACKS);
}

// The witness is among the first to be known, and is the one that another writer is least likely to
// store again: the rarest.
static void remember_stacks(struct insertion *insertion)
{
    struct clickhouse_writer *writer = insertion->writer;
    if (writer->known.count > KNOWN_MAX)
        map_clear(&writer->known);
    u64 fewest = writer->known.count ? 0 : UINT64_MAX;
    vec_each (row, &insertion->profile->rows) {
        u64 id = insertion->stack_ids.items[row->stack];
        map_set(&writer->known, id, 0);
        if (row->weight.samples < fewest) {
            fewest = row->weight.samples;
            writer->witness = id;
        }
    }
}

// ---- Profiles

static void put_key(struct insertion *insertion, const struct labelled_interval *interval,
                    const char *service, u64 series)
{
    struct buffer *out = &insertion->rows;
    put_u32(out, slot_of(interval->start, interval->end));
    put_row_string(out, service);
    put_u64(out, interval->start);
    put_u64(out, interval->end);
    put_u64(out, interval->sender);
    put_u64(out, interval->sequence);
    put_u64(out, series);
    put_u16(out, insertion->expires);
}

// The columns from label_keys to is_clock.
static void put_series(struct buffer *out, const struct labelled_profile *profile,
                       const struct labelled_row *row)
{
    struct profile_label labels[LABELS_MAX];
    size_t count = labelled_labels(profile, row->labels, labels);
    put_varint(out, count);
    for (size_t i = 0; i < count; i++)
        put_row_string(out, labels[i].key);
    put_varint(out, count);
    for (size_t i = 0; i < count; i++)
        put_row_string(out, labels[i].value);
    put_row_string(out, labelled_text(profile, row->thread));
    put_u32(out, row->pid);
    const struct labelled_event *event = labelled_event(profile, row->event);
    put_row_string(out, labelled_text(profile, event->name));
    put_char(out, (char)event->state);
    put_char(out, (char)event->is_clock);
}

static void put_losses(struct buffer *out, struct labelled_losses losses)
{
    put_u64(out, losses.samples);
    put_u64(out, losses.profiles);
    put_u64(out, losses.dropped.samples);
    put_u64(out, losses.dropped.period);
}

// One of the table's rows, for those of ours that differ only in their stacks. Returns how many.
static size_t put_sums(struct insertion *insertion, const struct labelled_row *first)
{
    const struct labelled_profile *profile = insertion->profile;
    struct buffer *out = &insertion->rows;
    size_t count = 1;
    while (first + count <= vec_last(&profile->rows) &&
           memcmp(first, first + count, offsetof(struct labelled_row, stack)) == 0)
        count++;
    autobuffer struct buffer series = {0};
    put_series(&series, profile, first);
    put_key(insertion, &profile->intervals.items[first->interval],
            labelled_value(profile, first->labels, LABEL_SERVICE),
            hash_bytes(series.data, series.size));
    put_bytes(out, series.data, series.size);
    put_varint(out, count);
    for (size_t i = 0; i < count; i++)
        put_u64(out, insertion->stack_ids.items[first[i].stack]);
    put_varint(out, count);
    for (size_t i = 0; i < count; i++)
        put_u64(out, first[i].weight.samples);
    put_varint(out, count);
    for (size_t i = 0; i < count; i++)
        put_u64(out, first[i].weight.period);
    put_losses(out, (struct labelled_losses){0});
    return count;
}

// These go in one request, so that none is stored in part.
static struct error *store_profiles(struct insertion *insertion)
{
    enum {
        EMPTY_COLUMNS_SIZE = 13 // from label_keys to periods, all zeros
    };
    const struct labelled_profile *profile = insertion->profile;
    vec_push(&insertion->row_starts, 0);
    for (size_t at = 0; at < profile->rows.count;)
        at += put_sums(insertion, &profile->rows.items[at]);
    vec_each (interval, &profile->intervals) {
        if (!interval->losses.samples && !interval->losses.profiles)
            continue;
        put_key(insertion, interval, "", 0);
        put_repeated(&insertion->rows, 0, EMPTY_COLUMNS_SIZE);
        put_losses(&insertion->rows, interval->losses);
    }
    return insert(insertion, TABLE_PROFILES);
}

static struct error *send_profile(struct backend *backend, const struct labelled_profile *profile)
{
    struct clickhouse_writer *writer = backend->state;
    u32 day = today();
    if (writer->day != day) {
        writer->client.http = &backend->http;
        map_clear(&writer->known);
        TRY(schema_prepare(&writer->client, backend->notes));
    }
    writer->day = 0; // after an error, nothing about the server is taken for granted
    u32 days = ALIGN_UP(backend->url.retention, DAY) / DAY;
    scoped(insertion_deinit) struct insertion insertion = {writer, profile, backend->url.database,
                                                           day + days + 1};
    make_ids(&insertion);
    struct error *error = store_stacks(&insertion) ?: store_profiles(&insertion);
    if (error && backend->http.status == HTTP_TOO_LARGE) {
        error->number = EBADMSG;
        return error_remedy(error, "Let the server, or the proxy before it, take larger requests.");
    }
    TRY(error);
    remember_stacks(&insertion);
    writer->day = day;
    return NULL;
}

static void deinit(struct backend *backend)
{
    struct clickhouse_writer *writer = backend->state;
    clickhouse_client_deinit(&writer->client);
    map_deinit(&writer->known);
}

const struct backend_protocol clickhouse_protocol = {
    SPOOL_FRONT_MAX, sizeof(struct clickhouse_writer), send_profile, deinit};

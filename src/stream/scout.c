#include "stream/scout.h"

#include "base/parallel.h"
#include "perfdata/sample.h"

enum {
    HEAD = sizeof(struct perf_event_header),
    WORTH_A_THREAD = 8 * MIB,
    RETRY_AFTER = MIB,
    BATCH_SPAN = 512 * KIB, // of the file, which bounds how much of it is mapped ahead
};

// ---- On the scout's thread

// A batch starts with an item whose `time` is how many bytes have been gone through. Rounds share
// it until it is full, since perf ends one every few records when it keeps up with a flood.
static void add_round(struct scout *scout, struct buffer *batch, const u8 *round, u64 records)
{
    size_t done = round + HEAD - scout->records.at;
    size_t room = MAX(BATCH_SPAN * records / done, 1);
    for (bool has_ended = false; !has_ended && !scout->unwanted;) {
        buffer_reserve(batch, (room + 1) * sizeof(struct timed_record));
        struct timed_record *items = (struct timed_record *)batch->data;
        size_t count = MAX(batch->size / sizeof *items, 1);
        items[0] = (struct timed_record){done};
        while (count <= room && !has_ended) {
            const struct timed_record *oldest = order_take_unread(&scout->order);
            has_ended = !oldest;
            items[count++] = oldest ? *oldest : (struct timed_record){0, round};
        }
        batch->size = count * sizeof *items;
        if (count > room)
            channel_send(&scout->channel, batch);
    }
}

static bool find_time(const struct scout *scout, const struct record *record, u64 *time)
{
    if (likely(record->type == PERF_RECORD_SAMPLE)) {
        bool has_time = record->size >= scout->time_offset + sizeof *time;
        *time = has_time ? load_u64(record->data + scout->time_offset) : 0;
        return has_time;
    }
    return record->type < RECORD_FIRST_SYNTHETIC && record_type_name(record->type) &&
           record_time(scout->header, record, time);
}

static void *run_ahead(void *argument)
{
    struct scout *scout = argument;
    autobuffer struct buffer batch = {0};
    struct window window = {.at = scout->records.at, .left = scout->records.left};
    for (u64 records = 1, time; window.left >= HEAD; records++) {
        struct record record = record_at(window.at, NULL, false);
        if (unlikely(record.size < HEAD || record.size > window.left))
            break;
        prefetch_records(&window, record.size);
        if (unlikely(record.type == RECORD_FINISHED_ROUND)) {
            if (scout->unwanted)
                break;
            order_end_round(&scout->order);
            add_round(scout, &batch, record.data, records);
        } else if (likely(find_time(scout, &record, &time) && order_accepts(time))) {
            order_add(&scout->order, (struct timed_record){time, record.data}, record.size);
        } else {
            break;
        }
        scout->type_counts[record.type]++;
        window_take(&window, record.size);
    }
    scout->records.left -= window.left;
    if (batch.size)
        channel_send(&scout->channel, &batch);
    channel_send(&scout->channel, &batch);
    return NULL;
}

// ---- On the stream's

static bool start(struct scout *scout, struct order *order, const struct reader *reader,
                  size_t time_offset)
{
    if (likely(reader->position < scout->next_try))
        return false;
    struct window window = reader_peek(reader);
    if (!reader->input.mapping || reader->sealed_end != UNSEALED || window.block ||
        reader->header.features[FEATURE_COMPRESSED].present ||
        reader->end - reader->position < WORTH_A_THREAD) {
        scout->next_try = UINT64_MAX;
        return false;
    }
    if (!time_offset || window.left < HEAD ||
        record_at(window.at, NULL, false).type != PERF_RECORD_SAMPLE)
        return false;
    *scout = (struct scout){.next_try = UINT64_MAX,
                            .header = &reader->header,
                            .time_offset = time_offset,
                            .records = bytes_of(window.at, window.left),
                            .order = *order};
    channel_init(&scout->channel);
    scout->is_running = parallel_width() > 1 && thread_start(&scout->thread, run_ahead, scout) == 0;
    if (scout->is_running)
        *order = (struct order){0};
    return scout->is_running;
}

static void finish(struct scout *scout)
{
    pthread_join(scout->thread, NULL);
    channel_deinit(&scout->channel);
    scout->is_running = false;
}

bool scout_refill(struct scout *scout, struct order *order, struct reader *reader,
                  size_t time_offset)
{
    if (!scout->is_running && !start(scout, order, reader, time_offset))
        return false;
    struct bytes batch = channel_receive(&scout->channel);
    if (batch.left) {
        const struct timed_record *items = (const struct timed_record *)batch.at;
        reader_pass_samples(reader, items->time - scout->passed, 0);
        scout->passed = items->time;
        order_adopt(order, items + 1, batch.left / sizeof *items - 1);
        return true;
    }
    finish(scout);
    reader_pass_samples(reader, scout->records.left - scout->passed, 0);
    for (size_t type = 0; type < RECORD_TYPE_COUNT; type++)
        reader->type_counts[type] += scout->type_counts[type];
    order_deinit(order);
    *order = scout->order;
    scout->next_try = reader->position + RETRY_AFTER;
    return false;
}

void scout_stop(struct scout *scout)
{
    if (!scout->is_running)
        return;
    scout->unwanted = true;
    while (channel_receive(&scout->channel).left)
        continue;
    finish(scout);
    order_deinit(&scout->order);
}

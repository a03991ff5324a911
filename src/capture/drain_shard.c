#include "capture/drain_shard.h"

#include "base/clock.h"
#include "capture/copier.h"
#include "capture/sampler/tickers.h"
#include "symbols/files/pin.h"

#include <sys/mman.h>

enum {
    ASSEMBLED_MAX = 48 * MIB, // by all shards together
    READ_AHEAD = 3 * KIB,
};

// ---- Stacks

// Puts a copy at `place`, with all that it points to behind it.
static void put_copy(u8 *place, struct stack_copy copy)
{
    u8 *words = place + sizeof copy, *bytes = words + copy.word_count * sizeof *copy.words;
    if (copy.word_count)
        memcpy(words, copy.words, bytes - words);
    if (copy.size)
        memcpy(bytes, copy.bytes, copy.size);
    copy.header.type = RECORD_STACK_COPY;
    copy.words = (const struct stack_word *)words;
    copy.bytes = bytes;
    memcpy(place, &copy, sizeof copy);
}

// If the stack can be walked here and now, `result` gets what was found in place of its bytes.
// `copy` is NULL if the kernel made it.
static bool walk_early(const struct drain_shard *shard, const struct sample *sample,
                       const struct stack_copy *copy, struct stack_copy *result)
{
    struct early_walker *walker = shard->drain->options.walker;
    struct bytes found =
        walker ? walker->walk(walker, shard->index, sample, copy) : bytes_of(NULL, 0);
    if (!found.left)
        return false;
    result->is_walked = true;
    result->bytes = found.at;
    result->size = found.left;
    result->word_count = 0;
    return true;
}

// The kernel reserves the whole size for a stack, however little it copies. The rest is left out.
static bool take_shrunk(struct drain_shard *shard, const struct record *record)
{
    const struct header *header = shard->drain->header;
    const struct recorded_event *event = record_event(header, record);
    struct sample sample;
    if (!event || !(event->attr.sample_type & PERF_SAMPLE_STACK_USER) ||
        !decode_sample(header, record, &sample) ||
        record->data + sample.user_end == sample.stack.at)
        return false;
    struct stack_copy walked = {.stands_for = 1, .tid = sample.tid};
    u64 copied = walk_early(shard, &sample, NULL, &walked) ? 0 : sample.stack.left;
    u64 kept = ALIGN_UP(MAX(copied, 1), sizeof(u64));
    size_t before = sample.stack.at - record->data;
    size_t after = record->size - sample.user_end + sizeof copied;
    u16 size = before + kept + after;
    u8 *place =
        drain_shard_reserve(shard, size + (walked.is_walked ? stack_copy_length(&walked) : 0));
    memcpy(mempcpy(place, record->data, before + kept), record->data + record->size - after, after);
    memcpy(place + before - sizeof kept, &kept, sizeof kept);
    memcpy(place + before + kept, &copied, sizeof copied);
    memcpy(place + offsetof(struct perf_event_header, size), &size, sizeof size);
    if (walked.is_walked)
        put_copy(place + size, walked);
    return true;
}

// A timer runs on while its interrupt copies a stack, so code that has a large stack would get more
// than its share of the ticks. Whenever the copying adds up to a period, that sample gives one
// back.
static void repay_copying(struct drain_shard *shard, const struct sample *sample,
                          struct stack_copy *copy)
{
    struct ring_reader *reader = shard->reader;
    if (!attr_is_clock(&sample->event->attr) || shard->drain->options.keeps_copy_time)
        return;
    reader->debt += MIN(copy_excess_cost(copy, sample->period), copy->stands_for * sample->period);
    for (; reader->debt >= sample->period && copy->stands_for; copy->stands_for--) {
        reader->debt -= sample->period;
        shard->repaid_time += sample->period;
    }
}

// Every ring keeps its last two copies, for BPF to build on. Where that takes too much memory, BPF
// is told to send whole copies from now on. Those that are in the ring already still need theirs.
static void limit_assemblies(struct drain_shard *shard, const struct sample *latest)
{
    struct assembly *assembly = &shard->reader->assembly;
    if (shard->assembled * shard->drain->shard_count <= ASSEMBLED_MAX)
        return;
    __atomic_store_n(&shard->drain->options.sampler->state->may_recall, false, __ATOMIC_SEQ_CST);
    shard->recall_ended_at = shard->recall_ended_at ?: clock_read(latest->event->attr.clockid);
    if (latest->time <= shard->recall_ended_at)
        return;
    shard->assembled -= assembly_footprint(assembly);
    assembly_deinit(assembly);
    assembly->copy.stands_for = 0;
}

// The copy goes right after its sample, whose period grows by the samples that were skipped for it.
static bool take_with_copy(struct drain_shard *shard, const struct record *record)
{
    struct drain *drain = shard->drain;
    struct assembly *assembly = &shard->reader->assembly;
    struct stack_copy copy = assembly_copy(assembly);
    struct sample sample;
    if (!copy.stands_for || !decode_sample(drain->header, record, &sample) ||
        !attr_needs_copier(&sample.event->attr) || !sample.user.abi || sample.tid != copy.tid)
        return false;
    // A thread that moves between the two programs of a call's exit has no copy, nor have most
    // wakers in a flood. They must not get an earlier one.
    const struct sampler *sampler = drain->options.sampler;
    if (sample.event->index == sampler->call_exits ||
        (sampler->wakeups != NO_ID && sample.event->attr.type == PERF_TYPE_SOFTWARE))
        assembly->copy.stands_for = 0;
    shard->copy_time += copy.cost;
    shard->large_copy_time += stack_copy_is_large(&copy) ? copy.cost : 0;
    repay_copying(shard, &sample, &copy);
    if (copy.stands_for) {
        // The next copy follows in the ring, and can come from memory during this walk.
        for (size_t at = 0; at < READ_AHEAD; at += CACHE_LINE)
            __builtin_prefetch(record->data + record->size + at, 0, 2);
        walk_early(shard, &sample, &copy, &copy);
        u8 *place = drain_shard_reserve(shard, record->size + stack_copy_length(&copy));
        put_copy(mempcpy(place, record->data, record->size), copy);
        sample.period *= copy.stands_for;
        sample_store_period(&sample, place);
    } else {
        drain->losses[sample.event->index].discarded++;
    }
    limit_assemblies(shard, &sample);
    return true;
}

static void take_piece(struct drain_shard *shard, const struct record *record)
{
    struct assembly *assembly = &shard->reader->assembly;
    shard->assembled -= assembly_footprint(assembly);
    assembly_add(assembly, record);
    shard->assembled += assembly_footprint(assembly);
}

// ---- Samples

// A ticker also catches a task in its last microseconds, when it has given up its ids.
static bool discard_if_nameless(struct drain *drain, const struct record *record)
{
    const size_t tid_at = sizeof(struct perf_event_header) + 2 * sizeof(u64) + sizeof(i32);
    if (likely(!drain->options.follows_tasks || record->size < tid_at + sizeof(i32) ||
               (i32)load_u32(record->data + tid_at) != -1))
        return false;
    const struct recorded_event *event = record_event(drain->header, record);
    if (!event || event->attr.config == PERF_COUNT_SW_BPF_OUTPUT)
        return false;
    drain->losses[event->index].discarded++;
    return true;
}

// A few bytes in a ring can stand for a large stack, so this is asked for each sample.
static bool lose_if_backed_up(struct drain_shard *shard, const struct record *record)
{
    struct drain *drain = shard->drain;
    struct sample sample;
    if (likely(drain->bytes_out <= drain->options.backlog) ||
        !decode_sample(drain->header, record, &sample))
        return false;
    shard->reader->lost++;
    shard->reader->lost_at = sample.time;
    drain->losses[sample.event->index].lost++;
    limit_assemblies(shard, &sample);
    return true;
}

static void take_sample(struct drain_shard *shard, struct record record)
{
    struct drain *drain = shard->drain;
    const struct ring *ring = shard->reader->ring;
    u64 id = load_u64(record_body(drain->header, &record).at);
    if (ring->piece_id && id == ring->piece_id) {
        take_piece(shard, &record);
        return;
    }
    struct sample sample;
    if (ring->rescue_id && id == ring->rescue_id &&
        decode_sample(drain->header, &record, &sample)) {
        ticker_mend_sample(drain->options.sampler, &record, &sample, shard->mended);
        record = record_at(shard->mended, NULL, false);
    }
    if (!discard_if_nameless(drain, &record) && !lose_if_backed_up(shard, &record) &&
        !take_with_copy(shard, &record) && (record.size < KIB || !take_shrunk(shard, &record)))
        memcpy(drain_shard_reserve(shard, record.size), record.data, record.size);
}

// ---- Other records

static void put_loss(struct drain_shard *shard, const struct sample *owner, u64 count)
{
    autobuffer struct buffer loss = {0};
    size_t start = record_begin(&loss, PERF_RECORD_LOST, 0);
    put_u64(&loss, owner->id);
    put_u64(&loss, count);
    encode_sample_id(&loss, owner);
    record_end(&loss, start);
    memcpy(drain_shard_reserve(shard, loss.size), loss.data, loss.size);
}

static void report_loss(struct drain_shard *shard, u64 time, u64 count)
{
    const struct recorded_event *event = header_tracking_event(shard->drain->header);
    u64 id = event->ids.count ? event->ids.items[0] : 0;
    struct sample owner = {.event = event, .id = id, .time = time, .cpu = shard->reader->ring->cpu};
    put_loss(shard, &owner, count);
}

// The kernel writes a loss together with the next record, but reads the clock for it afterwards. So
// a loss is held until that record, which it must not be ordered after.
static bool hold_loss(struct drain_shard *shard, const struct record *record)
{
    const struct header *header = shard->drain->header;
    if (!decode_sample(header, record, &shard->loss) || !shard->loss.time)
        return false;
    shard->loss.id = load_u64(record_body(header, record).at);
    return (shard->loss_count = decode_lost(header, record));
}

// `next` may be NULL.
static void release_loss(struct drain_shard *shard, const struct record *next)
{
    u64 time;
    if (next && record_time(shard->drain->header, next, &time) && time)
        shard->loss.time = MIN(shard->loss.time, time);
    put_loss(shard, &shard->loss, shard->loss_count);
    shard->loss_count = 0;
}

// A loss is reported by whichever event next writes to the ring, and nobody knows that of pieces.
static bool take_loss_among_pieces(struct drain_shard *shard, const struct record *record)
{
    const struct header *header = shard->drain->header;
    u64 id = load_u64(record_body(header, record).at), piece_id = shard->reader->ring->piece_id;
    if (!piece_id || id != piece_id)
        return false;
    report_loss(shard, piece_record_time(record), decode_lost(header, record));
    return true;
}

static void take_mapping(struct drain_shard *shard, const struct record *record)
{
    u8 *copy = memcpy(drain_shard_reserve(shard, record->size), record->data, record->size);
    if (shard->drain->options.pinning && !shard->drain->options.has_strangers)
        drain_pin_mapping(shard->drain->options.pinning, shard->drain->header, copy);
}

void drain_pin_mapping(struct images *images, const struct header *header, u8 *data)
{
    struct record record = record_at(data, NULL, false);
    struct mapping_record mapping;
    if (!decode_mapping(header, &record, &mapping) || !(mapping.protection & PROT_EXEC))
        return;
    u32 edition = images_pin_mapping(
        images, &(struct mapped_file){mapping.pid, mapping.start, mapping.size, mapping.path,
                                      mapping.build_id, mapping.inode});
    if (edition)
        mapping_store_edition(data, edition);
}

static void take_record(void *context, const u8 *data, size_t size)
{
    struct drain_shard *shard = context;
    struct record record = record_at(data, NULL, false);
    if (unlikely(shard->loss_count))
        release_loss(shard, &record);
    if (record.type == PERF_RECORD_LOST) // the copy in hand may not be that of the next sample
        shard->reader->assembly.copy.stands_for = 0;
    if (record.type == PERF_RECORD_SAMPLE)
        take_sample(shard, record);
    else if (record.type == PERF_RECORD_MMAP2)
        take_mapping(shard, &record);
    else if (record.type != PERF_RECORD_LOST ||
             !(take_loss_among_pieces(shard, &record) || hold_loss(shard, &record)))
        memcpy(drain_shard_reserve(shard, size), data, size);
}

// ---- Rings

void drain_shard_read_rings(struct drain_shard *shard, bool only_tracking)
{
    struct drain *drain = shard->drain;
    if (drain->options.walker)
        drain->options.walker->begin_pass(drain->options.walker, shard->index);
    vec_each (reader, &shard->readers) {
        if (only_tracking && !reader->only_tracks)
            continue;
        shard->reader = reader;
        ring_consume(reader->ring, shard->spare, take_record, shard);
        if (shard->loss_count)
            release_loss(shard, NULL);
        if (reader->lost)
            report_loss(shard, reader->lost_at, reader->lost);
        reader->lost = 0;
    }
    drain->copy_time += shard->copy_time;
    drain->repaid_time += shard->repaid_time;
    shard->copy_time = shard->repaid_time = 0;
}

// Neighbouring CPUs share a shard, since they tend to share a cache too.
static void add_readers(struct drain_shard *shard, const ring_vec *rings, bool only_tracks)
{
    for (size_t i = 0; i < rings->count; i++)
        if (i * shard->drain->shard_count / rings->count == shard->index)
            vec_push(&shard->readers, (struct ring_reader){&rings->items[i], only_tracks});
}

void drain_shard_init(struct drain_shard *shard, struct drain *drain, size_t index)
{
    *shard = (struct drain_shard){.drain = drain,
                                  .index = index,
                                  .spare = xmalloc(RECORD_MAX),
                                  .mended = xmalloc(RECORD_MAX),
                                  .wake_fd = -1,
                                  .epoll_fd = -1};
    add_readers(shard, &drain->rings->tracking, true);
    add_readers(shard, &drain->rings->list, false);
}

void drain_shard_deinit(struct drain_shard *shard)
{
    vec_each (reader, &shard->readers)
        assembly_deinit(&reader->assembly);
    vec_free(&shard->readers);
    free(shard->mended);
    free(shard->spare);
}

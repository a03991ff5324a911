#include "capture/drain.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parallel.h"
#include "capture/copier.h"
#include "capture/sampler/tickers.h"
#include "symbols/files/pin.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    BLOCK_SIZE = 256 * KIB,
    ROUND_BYTES = MIB,
    ROUND_LONGEST = 100 * MILLISECOND,
    // Nothing but a filling ring wakes us, and a mapped file has to be held while its process
    // lives.
    PINNING_MILLISECONDS = 4,
    RECORD_STACK_COPY = 1 << 16, // in no file, and never handed out as a record
    USUAL_BACKLOG = 144 * MIB,
    ASSEMBLED_MAX = 48 * MIB,
};

static size_t copy_length(const struct stack_copy *copy)
{
    return sizeof *copy + ALIGN_UP(copy->size, sizeof(u64));
}

// ---- On the draining thread

// `last_pass` is when that began, if the block ends a round; else 0.
static void hand_over(struct drain *drain, u64 last_pass)
{
    drain->bytes_out += drain->filling->capacity;
    pthread_mutex_lock(&drain->lock);
    if (last_pass) {
        drain->rounds_handed_over++;
        drain->passes_began[1] = drain->passes_began[0];
        drain->passes_began[0] = last_pass;
    }
    vec_push(&drain->handed_over, take(drain->filling));
    pthread_mutex_unlock(&drain->lock);
}

static u8 *reserve(struct drain *drain, size_t size)
{
    if (drain->filling && drain->filling->capacity - drain->filling->size < size)
        hand_over(drain, 0);
    drain->filling = drain->filling ?: block_create(size < BLOCK_SIZE ? BLOCK_SIZE : size + KIB);
    drain->gathered += size;
    drain->filling->size += size;
    return drain->filling->data + drain->filling->size - size;
}

// The kernel reserves the whole size for a stack, however little it copies. The rest is left out.
static bool take_shrunk(struct drain *drain, const struct record *record)
{
    const struct recorded_event *event = record_event(drain->header, record);
    struct sample sample;
    if (!event || !(event->attr.sample_type & PERF_SAMPLE_STACK_USER) ||
        !decode_sample(drain->header, record, &sample) ||
        record->data + sample.user_end == sample.stack.at)
        return false;
    u64 kept = ALIGN_UP(MAX(sample.stack.left, 1), sizeof(u64));
    size_t before = sample.stack.at - record->data;
    size_t after = record->size - sample.user_end + sizeof(u64); // from the count of bytes copied
    u16 size = before + kept + after;
    u8 *copy = reserve(drain, size);
    memcpy(mempcpy(copy, record->data, before + kept), record->data + record->size - after, after);
    memcpy(copy + before - sizeof kept, &kept, sizeof kept);
    memcpy(copy + offsetof(struct perf_event_header, size), &size, sizeof size);
    return true;
}

static struct ring_reader *current_reader(const struct drain *drain)
{
    return &drain->readers[drain->ring - drain->rings->list.items];
}

// A timer runs on while its interrupt copies a stack, so code that has a large stack would get more
// than its share of the ticks. Whenever the copying adds up to a period, that sample gives one
// back.
static void repay_copying(struct drain *drain, const struct sample *sample, struct stack_copy *copy)
{
    struct ring_reader *reader = current_reader(drain);
    if (!attr_is_clock(&sample->event->attr) || drain->options.keeps_copy_time)
        return;
    reader->debt += MIN(copy_excess_cost(copy, sample->period), copy->stands_for * sample->period);
    for (; reader->debt >= sample->period && copy->stands_for; copy->stands_for--) {
        reader->debt -= sample->period;
        drain->repaid_time += sample->period;
    }
}

// Every ring keeps its last two copies, for BPF to build on. Where that takes too much memory, BPF
// is told to send whole copies from now on.
static void limit_assemblies(struct drain *drain, struct assembly *assembly)
{
    if (drain->assembled <= ASSEMBLED_MAX)
        return;
    drain->options.sampler->state->may_recall = false;
    drain->assembled -= assembly_footprint(assembly);
    assembly_deinit(assembly);
    assembly->copy.stands_for = 0;
}

// The copy goes right after its sample, whose period grows by the samples that were skipped for it.
static bool take_with_copy(struct drain *drain, const struct record *record)
{
    struct assembly *assembly = &current_reader(drain)->assembly;
    struct stack_copy copy = assembly->copy;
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
    drain->copy_time += copy.cost;
    repay_copying(drain, &sample, &copy);
    if (copy.stands_for) {
        copy.header.type = RECORD_STACK_COPY;
        u8 *place = reserve(drain, record->size + copy_length(&copy));
        u8 *bytes = mempcpy(mempcpy(place, record->data, record->size), &copy, sizeof copy);
        if (copy.size)
            memcpy(bytes, assembly->bytes.data, copy.size);
        sample.period *= copy.stands_for;
        sample_store_period(&sample, place);
    } else {
        drain->losses[sample.event->index].discarded++;
    }
    limit_assemblies(drain, assembly);
    return true;
}

static void take_piece(struct drain *drain, const struct record *record)
{
    struct assembly *assembly = &current_reader(drain)->assembly;
    drain->assembled -= assembly_footprint(assembly);
    assembly_add(assembly, record);
    drain->assembled += assembly_footprint(assembly);
}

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
static bool lose_if_backed_up(struct drain *drain, const struct record *record)
{
    struct sample sample;
    if (likely(drain->bytes_out <= drain->options.backlog) ||
        !decode_sample(drain->header, record, &sample))
        return false;
    struct ring_reader *reader = current_reader(drain);
    reader->lost++;
    reader->lost_at = sample.time;
    drain->losses[sample.event->index].lost++;
    limit_assemblies(drain, &reader->assembly);
    return true;
}

static void take_sample(struct drain *drain, struct record record)
{
    const struct ring *ring = drain->ring;
    u64 id = load_u64(record_body(drain->header, &record).at);
    if (ring->piece_id && id == ring->piece_id) {
        take_piece(drain, &record);
        return;
    }
    struct sample sample;
    if (ring->rescue_id && id == ring->rescue_id &&
        decode_sample(drain->header, &record, &sample)) {
        ticker_mend_sample(drain->options.sampler, &record, &sample, drain->mended);
        record = record_at(drain->mended, NULL, false);
    }
    if (!discard_if_nameless(drain, &record) && !lose_if_backed_up(drain, &record) &&
        !take_with_copy(drain, &record) && (record.size < KIB || !take_shrunk(drain, &record)))
        memcpy(reserve(drain, record.size), record.data, record.size);
}

static void report_loss(struct drain *drain, u64 time, u64 count)
{
    const struct recorded_event *event = header_tracking_event(drain->header);
    u64 id = event->ids.count ? event->ids.items[0] : 0;
    autobuffer struct buffer loss = {0};
    size_t start = record_begin(&loss, PERF_RECORD_LOST, 0);
    put_u64(&loss, id);
    put_u64(&loss, count);
    encode_sample_id(&loss, &(struct sample){.event = event, .id = id, .time = time});
    record_end(&loss, start);
    memcpy(reserve(drain, loss.size), loss.data, loss.size);
}

// A loss is reported by whichever event next writes to the ring, and nobody knows that of pieces.
static bool take_loss_among_pieces(struct drain *drain, const struct record *record)
{
    u64 id = load_u64(record_body(drain->header, record).at);
    if (!drain->ring->piece_id || id != drain->ring->piece_id)
        return false;
    report_loss(drain, piece_record_time(record), decode_lost(drain->header, record));
    return true;
}

static void take_mapping(struct drain *drain, const struct record *record)
{
    struct mapping_record mapping;
    u32 edition = 0;
    if (drain->options.pinning && decode_mapping(drain->header, record, &mapping) &&
        mapping.protection & PROT_EXEC)
        edition = images_pin_mapping(drain->options.pinning,
                                     &(struct mapped_file){mapping.pid, mapping.start, mapping.size,
                                                           mapping.path, mapping.build_id,
                                                           mapping.inode});
    u8 *copy = memcpy(reserve(drain, record->size), record->data, record->size);
    if (edition)
        mapping_store_edition(copy, edition);
}

static void take_record(void *context, const u8 *data, size_t size)
{
    struct drain *drain = context;
    struct record record = record_at(data, NULL, false);
    if (record.type == PERF_RECORD_LOST) // the copy in hand may not be that of the next sample
        current_reader(drain)->assembly.copy.stands_for = 0;
    if (record.type == PERF_RECORD_SAMPLE)
        take_sample(drain, record);
    else if (record.type == PERF_RECORD_MMAP2)
        take_mapping(drain, &record);
    else if (record.type != PERF_RECORD_LOST || !take_loss_among_pieces(drain, &record))
        memcpy(reserve(drain, size), data, size);
}

// The first rounds are short, so that what walks find out about stacks soon serves later copies.
static u64 round_length(const struct drain *drain, u64 now)
{
    u64 longest = drain->round_max ?: UINT64_MAX;
    return MIN((now - drain->began) / 8, MIN(longest, drain->options.round_longest));
}

// Empties every ring once. A round is one or more such passes.
static void run_pass(struct drain *drain, bool hurried)
{
    static const struct perf_event_header end = {RECORD_FINISHED_ROUND, 0, sizeof end};
    u64 began = clock_read(drain->header->events.items[0]->attr.clockid), now = clock_now();
    if (drain->options.pinning)
        images_watch(drain->options.pinning);
    vec_each (ring, &drain->rings->list) {
        ring_consume(drain->rings, drain->ring = ring, drain->spare, take_record, drain);
        struct ring_reader *reader = current_reader(drain);
        if (reader->lost)
            report_loss(drain, reader->lost_at, reader->lost);
        reader->lost = 0;
    }
    if (!hurried && drain->gathered < ROUND_BYTES &&
        now - drain->round_ended < round_length(drain, now))
        return;
    memcpy(reserve(drain, sizeof end), &end, sizeof end);
    hand_over(drain, began);
    drain->gathered = 0;
    drain->round_ended = now;
    eventfd_write(drain->fd, 1);
}

// The rings are then left to fill, and the kernel counts what is lost. But a reader that has taken
// every round needs more of them, to put in order what it holds.
static bool is_backed_up(struct drain *drain)
{
    pthread_mutex_lock(&drain->lock);
    bool backed_up = drain->bytes_out > drain->options.backlog / 4 * 3 && drain->rounds_handed_over;
    pthread_mutex_unlock(&drain->lock);
    return backed_up;
}

static void *run(void *context)
{
    struct drain *drain = context;
    setpriority(PRIO_PROCESS, gettid(), -15); // where that is allowed
    autovec VEC(struct pollfd) waits = {0};
    vec_push(&waits, (struct pollfd){drain->wake_fd, POLLIN});
    vec_each (ring, &drain->rings->list)
        vec_push(&waits, (struct pollfd){ring->fd, POLLIN});
    int patience = drain->options.pinning ? PINNING_MILLISECONDS
                                          : (int)(drain->options.round_longest / MILLISECOND);
    for (eventfd_t unused; drain->running;) {
        bool hurried = poll(waits.items, waits.count, patience) > 0 && waits.items[0].revents;
        if (hurried)
            eventfd_read(drain->wake_fd, &unused);
        if (!is_backed_up(drain))
            run_pass(drain, hurried);
    }
    return NULL;
}

// ---- On the reading thread

static void take_back_blocks(struct drain *drain)
{
    size_t kept = 0;
    vec_each (each, &drain->lent) {
        struct block *block = *each;
        if (block->holders > 1) {
            drain->lent.items[kept++] = block;
        } else {
            assert(drain->bytes_out >= block->capacity);
            drain->bytes_out -= block->capacity;
            block_release(block);
        }
    }
    drain->lent.count = kept;
}

size_t drain_rounds(struct drain *drain)
{
    assert(drain->rings);
    take_back_blocks(drain);
    eventfd_t unused;
    eventfd_read(drain->fd, &unused);
    if (drain->read_blocks) {
        drain->reading.count -= drain->read_blocks;
        memmove(drain->reading.items, drain->reading.items + drain->read_blocks,
                drain->reading.count * sizeof(struct block *));
        drain->read_blocks = 0;
    }
    pthread_mutex_lock(&drain->lock);
    vec_each (block, &drain->handed_over)
        vec_push(&drain->reading, *block);
    size_t rounds = drain->rounds_handed_over;
    drain->settled = drain->passes_began[1];
    drain->handed_over.count = drain->rounds_handed_over = 0;
    pthread_mutex_unlock(&drain->lock);
    return rounds;
}

const struct stack_copy *drain_stack_copy(const struct record *record)
{
    const u8 *after = record->data + record->size;
    const struct block *block = record->block;
    return block && after < block->data + block->size && load_u32(after) == RECORD_STACK_COPY
               ? (const struct stack_copy *)after
               : NULL;
}

static struct error *next_record(struct record_source *source, struct record *record)
{
    struct drain *drain = (struct drain *)source;
    for (; drain->read_blocks < drain->reading.count; drain->read_blocks++, drain->read_bytes = 0) {
        struct block *block = drain->reading.items[drain->read_blocks];
        if (drain->read_bytes < block->size) {
            *record = record_at(block->data + drain->read_bytes, block, false);
            const struct stack_copy *copy = drain_stack_copy(record);
            drain->read_bytes += record->size + (copy ? copy_length(copy) : 0);
            return NULL;
        }
        vec_push(&drain->lent, block);
        take_back_blocks(drain);
    }
    *record = (struct record){0};
    return NULL;
}

void drain_prepend(struct drain *drain, const void *records, size_t size)
{
    assert(drain->rings);
    struct block *block = block_create(size);
    if ((block->size = size))
        memcpy(block->data, records, size);
    drain->bytes_out += block->capacity;
    vec_push(&drain->reading, block);
}

struct error *drain_start(struct drain *drain, const struct rings *rings,
                          const struct header *header, struct drain_options options)
{
    options.round_longest = options.round_longest ?: ROUND_LONGEST;
    options.backlog = options.backlog ?: USUAL_BACKLOG;
    *drain = (struct drain){
        .source.next = next_record,
        .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .losses = xcalloc(header->events.count, sizeof *drain->losses),
        .options = options,
        .readers = xcalloc(rings->list.count, sizeof *drain->readers),
        .began = clock_now(),
        .round_ended = clock_now(),
        .wake_fd = eventfd(0, EFD_CLOEXEC),
        .running = true,
        .rings = rings,
        .header = header,
        .spare = xmalloc(RECORD_MAX),
        .mended = xmalloc(RECORD_MAX),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    int failure =
        drain->fd < 0 || drain->wake_fd < 0 ? errno : thread_start(&drain->thread, run, drain);
    if (failure)
        drain->running = false;
    return failure ? error_errno(failure, "cannot start the thread that reads samples") : NULL;
}

void drain_hurry(struct drain *drain)
{
    eventfd_write(drain->wake_fd, 1);
}

void drain_stop(struct drain *drain)
{
    if (!drain->running)
        return;
    drain->running = false;
    drain_hurry(drain);
    pthread_join(drain->thread, NULL);
    run_pass(drain, true);
    drain_rounds(drain);
}

void drain_deinit(struct drain *drain)
{
    if (!drain->rings)
        return;
    drain_stop(drain);
    for (size_t i = drain->read_blocks; i < drain->reading.count; i++)
        block_release(drain->reading.items[i]);
    vec_each (block, &drain->lent)
        block_release(*block);
    vec_free(&drain->lent);
    vec_free(&drain->reading);
    vec_free(&drain->handed_over);
    for (size_t i = 0; i < drain->rings->list.count; i++)
        assembly_deinit(&drain->readers[i].assembly);
    free(drain->readers);
    free(drain->losses);
    free(drain->mended);
    free(drain->spare);
    close_fd(&drain->fd);
    close_fd(&drain->wake_fd);
    drain->rings = NULL;
}

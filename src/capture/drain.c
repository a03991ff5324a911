#include "capture/drain.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parallel.h"
#include "capture/copier.h"
#include "symbols/pin.h"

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
    // With this much unread the rings are left to fill, and the kernel counts what is lost.
    WAITING_MOST = 512 * MIB,
};

static size_t copy_length(const struct stack_copy *copy)
{
    return sizeof *copy + ALIGN_UP(copy->size, sizeof(u64));
}

// ---- On the draining thread

// `last_pass` is when that began, if the block ends a round; else 0.
static void hand_over(struct drain *drain, u64 last_pass)
{
    pthread_mutex_lock(&drain->lock);
    drain->bytes_waiting += drain->filling->size;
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

// The copy goes right after its sample, whose period grows by the samples that were skipped for it.
static bool take_with_copy(struct drain *drain, const struct record *record,
                           const struct assembly *assembly)
{
    struct stack_copy copy = assembly->copy;
    struct sample sample;
    if (!copy.stands_for || !decode_sample(drain->header, record, &sample) ||
        !attr_needs_copier(&sample.event->attr) || !sample.user.abi || sample.tid != copy.tid)
        return false;
    copy.header.type = RECORD_STACK_COPY;
    u8 *place = reserve(drain, record->size + copy_length(&copy));
    u8 *bytes = mempcpy(mempcpy(place, record->data, record->size), &copy, sizeof copy);
    if (copy.size)
        memcpy(bytes, assembly->bytes.data, copy.size);
    sample.period *= copy.stands_for;
    sample_store_period(&sample, place);
    return true;
}

static struct assembly *current_assembly(const struct drain *drain)
{
    return &drain->assemblies[drain->ring - drain->rings->list.items];
}

static void take_sample(struct drain *drain, const struct record *record)
{
    const struct ring *ring = drain->ring;
    struct assembly *assembly = current_assembly(drain);
    if (ring->piece_id && load_u64(record_body(drain->header, record).at) == ring->piece_id)
        assembly_add(assembly, record);
    else if (!take_with_copy(drain, record, assembly) &&
             (record->size < KIB || !take_shrunk(drain, record)))
        memcpy(reserve(drain, record->size), record->data, record->size);
}

static void put_lost_record(struct buffer *out, const struct recorded_event *event, u64 time,
                            u64 count)
{
    u64 id = event->ids.count ? event->ids.items[0] : 0;
    size_t start = record_begin(out, PERF_RECORD_LOST, 0);
    put_u64(out, id);
    put_u64(out, count);
    encode_sample_id(out, &(struct sample){.event = event, .id = id, .time = time});
    record_end(out, start);
}

// A loss is reported by whichever event next writes to the ring, and nobody knows that of pieces.
static bool take_loss_among_pieces(struct drain *drain, const struct record *record)
{
    u64 id = load_u64(record_body(drain->header, record).at);
    if (!drain->ring->piece_id || id != drain->ring->piece_id)
        return false;
    autobuffer struct buffer loss = {0};
    put_lost_record(&loss, header_tracking_event(drain->header), piece_record_time(record),
                    decode_lost(drain->header, record));
    memcpy(reserve(drain, loss.size), loss.data, loss.size);
    return true;
}

static void pin(struct drain *drain, const struct record *record)
{
    struct mapping_record mapping;
    if (drain->pinning && decode_mapping(drain->header, record, &mapping) &&
        mapping.protection & PROT_EXEC)
        images_pin_mapping(drain->pinning,
                           &(struct mapped_file){mapping.pid, mapping.start, mapping.size,
                                                 mapping.path, mapping.build_id, mapping.inode});
}

static void take_record(void *context, const u8 *data, size_t size)
{
    struct drain *drain = context;
    struct record record = record_at(data, NULL, false);
    if (record.type == PERF_RECORD_MMAP2)
        pin(drain, &record);
    if (record.type == PERF_RECORD_LOST) // the copy in hand may not be that of the next sample
        current_assembly(drain)->copy.stands_for = 0;
    if (record.type == PERF_RECORD_SAMPLE)
        take_sample(drain, &record);
    else if (record.type != PERF_RECORD_LOST || !take_loss_among_pieces(drain, &record))
        memcpy(reserve(drain, size), data, size);
}

// Empties every ring once. A round is one or more such passes.
static void run_pass(struct drain *drain, bool hurried)
{
    static const struct perf_event_header end = {RECORD_FINISHED_ROUND, 0, sizeof end};
    u64 began = clock_read(drain->header->events.items[0]->attr.clockid), now = clock_now();
    vec_each (ring, &drain->rings->list)
        ring_consume(drain->rings, drain->ring = ring, drain->spare, take_record, drain);
    if (!hurried && drain->gathered < ROUND_BYTES &&
        now - drain->round_ended < drain->round_longest)
        return;
    memcpy(reserve(drain, sizeof end), &end, sizeof end);
    hand_over(drain, began);
    drain->gathered = 0;
    drain->round_ended = now;
    eventfd_write(drain->fd, 1);
}

static bool is_backed_up(struct drain *drain)
{
    pthread_mutex_lock(&drain->lock);
    bool backed_up = drain->bytes_waiting > drain->waiting_most;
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
    int patience =
        drain->pinning ? PINNING_MILLISECONDS : (int)(drain->round_longest / MILLISECOND);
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

size_t drain_rounds(struct drain *drain)
{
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
    drain->handed_over.count = drain->rounds_handed_over = drain->bytes_waiting = 0;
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
        block_release(block);
    }
    *record = (struct record){0};
    return NULL;
}

void drain_prepend(struct drain *drain, const void *records, size_t size)
{
    struct block *block = block_create(size);
    if ((block->size = size))
        memcpy(block->data, records, size);
    vec_push(&drain->reading, block);
}

struct error *drain_start(struct drain *drain, const struct rings *rings,
                          const struct header *header)
{
    *drain = (struct drain){
        .source.next = next_record,
        .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .pinning = drain->pinning,
        .round_longest = drain->round_longest ?: ROUND_LONGEST,
        .waiting_most = drain->waiting_most ?: WAITING_MOST,
        .assemblies = xcalloc(rings->list.count, sizeof *drain->assemblies),
        .round_ended = clock_now(),
        .wake_fd = eventfd(0, EFD_CLOEXEC),
        .running = true,
        .rings = rings,
        .header = header,
        .spare = xmalloc(RECORD_MOST),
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
    vec_free(&drain->reading);
    vec_free(&drain->handed_over);
    for (size_t i = 0; i < drain->rings->list.count; i++)
        assembly_deinit(&drain->assemblies[i]);
    free(drain->assemblies);
    free(drain->spare);
    close_fd(&drain->fd);
    close_fd(&drain->wake_fd);
    drain->rings = NULL;
}

#include "capture/drain.h"

#include "base/file.h"
#include "base/parallel.h"
#include "perfdata/sample.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    BLOCK_SIZE = 256 * KIB,
    ROUND_MILLISECONDS = 100, // at the longest
    // With this much unread the rings are left to fill, and the kernel counts what is lost.
    WAITING_MOST = 512 * MIB,
};

// ---- On the draining thread

static void hand_over(struct drain *drain, bool ends_round)
{
    pthread_mutex_lock(&drain->lock);
    drain->bytes_waiting += drain->filling->size;
    drain->rounds_handed_over += ends_round;
    vec_push(&drain->handed_over, take(drain->filling));
    pthread_mutex_unlock(&drain->lock);
}

static u8 *reserve(struct drain *drain, size_t size)
{
    if (drain->filling && drain->filling->capacity - drain->filling->size < size)
        hand_over(drain, false);
    drain->filling = drain->filling ?: block_create(BLOCK_SIZE);
    drain->filling->size += size;
    return drain->filling->data + drain->filling->size - size;
}

// The kernel reserves the whole size for a stack, however little it copies. The rest is left out.
static bool take_shrunk(struct drain *drain, const struct record *record)
{
    const struct recorded_event *event = record_event(drain->header, record);
    struct sample sample;
    if (record->type != PERF_RECORD_SAMPLE || !event ||
        !(event->attr.sample_type & PERF_SAMPLE_STACK_USER) ||
        !decode_sample(drain->header, record, &sample) ||
        record->data + sample.user_end == sample.stack.at)
        return false;
    u64 kept = ALIGN_UP(sample.stack.left, sizeof(u64)) ?: sizeof(u64);
    size_t before = sample.stack.at - record->data;
    size_t after = record->size - sample.user_end + sizeof(u64); // from the count of bytes copied
    u16 size = before + kept + after;
    u8 *copy = reserve(drain, size);
    memcpy(mempcpy(copy, record->data, before + kept), record->data + record->size - after, after);
    memcpy(copy + before - sizeof kept, &kept, sizeof kept);
    memcpy(copy + offsetof(struct perf_event_header, size), &size, sizeof size);
    return true;
}

static void take_record(void *context, const u8 *data, size_t size)
{
    struct record record = record_at(data, NULL, false);
    if (size < KIB || !take_shrunk(context, &record))
        memcpy(reserve(context, size), data, size);
}

static void run_round(struct drain *drain)
{
    static const struct perf_event_header end = {RECORD_FINISHED_ROUND, 0, sizeof end};
    vec_each (ring, &drain->rings->list)
        ring_consume(drain->rings, ring, drain->spare, take_record, drain);
    memcpy(reserve(drain, sizeof end), &end, sizeof end);
    hand_over(drain, true);
    eventfd_write(drain->fd, 1);
}

static bool is_backed_up(struct drain *drain)
{
    pthread_mutex_lock(&drain->lock);
    bool backed_up = drain->bytes_waiting > WAITING_MOST;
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
    for (eventfd_t unused; drain->running;) {
        if (poll(waits.items, waits.count, ROUND_MILLISECONDS) > 0 && waits.items[0].revents)
            eventfd_read(drain->wake_fd, &unused);
        if (!is_backed_up(drain))
            run_round(drain);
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
    drain->handed_over.count = drain->rounds_handed_over = drain->bytes_waiting = 0;
    pthread_mutex_unlock(&drain->lock);
    return rounds;
}

static struct error *next_record(struct record_source *source, struct record *record)
{
    struct drain *drain = (struct drain *)source;
    for (; drain->read_blocks < drain->reading.count; drain->read_blocks++, drain->read_bytes = 0) {
        struct block *block = drain->reading.items[drain->read_blocks];
        if (drain->read_bytes < block->size) {
            *record = record_at(block->data + drain->read_bytes, block, false);
            drain->read_bytes += record->size;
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
    run_round(drain);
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
    free(drain->spare);
    close_fd(&drain->fd);
    close_fd(&drain->wake_fd);
    drain->rings = NULL;
}

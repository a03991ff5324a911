#include "capture/heap/lanes.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "host/cpus.h"
#include "host/tasks.h"
#include "perfdata/sample.h"

#include <errno.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <unistd.h>

enum {
    LANES_MIN = 8,
    LANES_MAX = 32,
    COLLECT_MILLISECONDS = 3,
    // Beyond these, the lanes are left to fill. That only slows a program that reports every call.
    BACKLOG_MAX = 64 * MIB,
    EXACT_BACKLOG_MAX = 16 * MIB,
    BATCH_SIZE = 256 * KIB,
    SPARE_BLOCKS_MAX = 128,
    CACHE_LINE = 64,
    PREFETCH_DISTANCE = 2 * KIB,
};

// A sample of the fields that lanes_start() names. The message is the rest of its raw data.
struct lane_wrapper {
    struct perf_event_header header;
    u64 id, ip;
    i32 pid, tid;
    u64 time;
    u32 raw_size, padding;
};

// ---- Emptying the lanes, under the lock

// Whatever was in the lane is lost, and may have been a free of any process.
static void abandon(struct lanes *lanes, struct lane *lane, u64 now)
{
    struct heap_losses *losses = &lanes->segment->losses;
    __atomic_store_n(&lane->known, 0, __ATOMIC_RELAXED);
    __atomic_fetch_add(&losses->lost, 1, __ATOMIC_RELAXED);
    for (size_t slot = 0; slot < HEAP_LOSS_SLOTS; slot++)
        __atomic_store_n(&losses->release_lost_at[slot], now, __ATOMIC_RELAXED);
}

// `block` is the lane's latest in this pass, or NULL. Returns the one that has the message.
static struct block *wrap(struct lanes *lanes, struct block *block,
                          const struct lane_message *message, const u8 *parts)
{
    if (!block || block->size + sizeof(struct lane_wrapper) + message->size > BATCH_SIZE) {
        block = lanes->spare.count ? vec_pop(&lanes->spare).block : block_create(BATCH_SIZE);
        block->size = 0;
        vec_push(&lanes->collected, (struct lane_batch){block});
    }
    struct lane_wrapper wrapper = {
        {PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, sizeof wrapper + message->size},
        lanes->event_id,
        .pid = message->pid,
        .tid = message->tid,
        .time = message->time,
        .raw_size = sizeof wrapper.padding + message->size,
    };
    u8 *place = mempcpy(block->data + block->size, &wrapper, sizeof wrapper);
    block->size += wrapper.header.size;
    memcpy(mempcpy(place, message, sizeof *message), parts, message->size - sizeof *message);
    return block;
}

static void empty_lane(struct lanes *lanes, u32 index)
{
    struct lane *lane = &lanes->segment->lanes[index];
    struct lane_reader *reader = &lanes->readers[index];
    u64 head = __atomic_load_n(&lane->head, __ATOMIC_ACQUIRE), at = reader->tail;
    if (head == at && __atomic_load_n(&lane->tail, __ATOMIC_RELAXED) == at)
        return;
    u64 now = clock_now();
    u64 base = __atomic_load_n(&lane->base, __ATOMIC_ACQUIRE);
    size_t first_batch = lanes->collected.count;
    struct block *block = NULL;
    for (struct lane_message message; at != head; at += message.size) {
        const u8 *start = lane->ring + (at - base) % LANE_RING;
        memcpy(&message, start, sizeof message);
        if (message.size < sizeof message || message.size % sizeof(u64) ||
            message.size > MIN(head - at, LANE_MESSAGE_MAX) || head - at > LANE_RING) {
            abandon(lanes, lane, now);
            break;
        }
        message.lane = index;
        message.time = MIN(MAX(message.time, 1), now);
        block = wrap(lanes, block, &message, start + sizeof message);
        if (message.call.interval)
            pacer_count(&lanes->pacer, &message.call, message.cost, now);
    }
    __atomic_store_n(&lane->tail, reader->tail = head, __ATOMIC_RELEASE);
    for (size_t i = first_batch; i < lanes->collected.count; i++)
        lanes->backlog += lanes->collected.items[i].block->size;
}

// Frees the lanes of threads that were killed while they had one.
static void evict_the_dead(struct lanes *lanes)
{
    for (u32 index = 0; index < lanes->count; index++) {
        struct lane *lane = &lanes->segment->lanes[index];
        struct lane_reader *reader = &lanes->readers[index];
        i32 owner = __atomic_load_n(&lane->owner, __ATOMIC_ACQUIRE);
        u64 suspect = owner && !thread_is_alive(owner) ? pair_key(owner, reader->tail) : 0;
        if (suspect && suspect == reader->suspect)
            __sync_bool_compare_and_swap(&lane->owner, owner, 0);
        reader->suspect = suspect;
    }
}

static void collect(struct lanes *lanes)
{
    u64 now = lanes->collected_at = clock_now();
    for (u32 index = 0; index < lanes->count; index++)
        empty_lane(lanes, index);
    __atomic_fetch_add(&lanes->bulletin->pulse, 1, __ATOMIC_RELEASE);
    pacer_attend(&lanes->pacer, now);
    if (now - lanes->searched_at >= SECOND / 4) {
        evict_the_dead(lanes);
        lanes->searched_at = now;
    }
}

static void *keep_collecting(void *context)
{
    struct lanes *lanes = context;
    setpriority(PRIO_PROCESS, gettid(), -15); // where that is allowed
    while (lanes->is_running) {
        poll(NULL, 0, COLLECT_MILLISECONDS);
        pthread_mutex_lock(&lanes->lock);
        if (lanes->backlog < (lanes->bulletin->pace.interval ? BACKLOG_MAX : EXACT_BACKLOG_MAX))
            collect(lanes);
        pthread_mutex_unlock(&lanes->lock);
    }
    return NULL;
}

// ---- The source
//
// The stream passes a record on one round after it came. So each round of the kernel's gets the
// messages that are as old as its newest record, and none that a later round's could come before.

// Fresh memory would cost a page fault for every few messages.
static void take_back_blocks(struct lanes *lanes)
{
    size_t kept = 0;
    vec_each (batch, &lanes->lent) {
        if (batch->block->holders > 1)
            lanes->lent.items[kept++] = *batch;
        else if (lanes->spare.count < SPARE_BLOCKS_MAX)
            vec_push(&lanes->spare, *batch);
        else
            block_release(batch->block);
    }
    lanes->lent.count = kept;
}

static void begin_giving(struct lanes *lanes, const struct record *round_end)
{
    u64 needed = lanes->newest;
    lanes->delivered = lanes->bound;
    lanes->bound = MAX(lanes->newest, lanes->settled);
    if (!round_end->type) {
        lanes_stop(lanes);
        lanes->bound = needed = UINT64_MAX;
    }
    pthread_mutex_lock(&lanes->lock);
    take_back_blocks(lanes);
    if (lanes->collected_at <= needed)
        collect(lanes);
    lanes->bound = round_end->type ? MIN(lanes->bound, lanes->collected_at) : UINT64_MAX;
    vec_each (batch, &lanes->collected)
        vec_push(&lanes->waiting, *batch);
    lanes->collected.count = 0;
    pthread_mutex_unlock(&lanes->lock);
    lanes->round_end = *round_end;
    lanes->is_giving = true;
    lanes->next_batch = 0;
}

static void end_giving(struct lanes *lanes)
{
    size_t kept = 0;
    vec_each (batch, &lanes->waiting) {
        if (batch->given < batch->block->size) {
            lanes->waiting.items[kept++] = *batch;
        } else {
            lanes->backlog -= batch->block->size;
            vec_push(&lanes->lent, *batch);
        }
    }
    lanes->waiting.count = kept;
    lanes->is_giving = false;
}

static struct error *next_record(struct record_source *source, struct record *record)
{
    struct lanes *lanes = container_of(source, struct lanes, source);
    if (!lanes->is_giving) {
        u64 time;
        TRY(lanes->kernel->next(lanes->kernel, record));
        if (record->type && record->type != RECORD_FINISHED_ROUND) {
            if (record_time(lanes->header, record, &time))
                lanes->newest = MAX(lanes->newest, time);
            return NULL;
        }
        begin_giving(lanes, record);
    }
    for (; lanes->next_batch < lanes->waiting.count; lanes->next_batch++) {
        struct lane_batch *batch = &lanes->waiting.items[lanes->next_batch];
        const u8 *at = batch->block->data + batch->given;
        if (batch->given < batch->block->size &&
            load_u64(at + offsetof(struct lane_wrapper, time)) <= lanes->bound) {
            *record = record_at(at, batch->block, false);
            batch->given += record->size;
            for (size_t ahead = 0; ahead < record->size; ahead += CACHE_LINE)
                __builtin_prefetch(at + PREFETCH_DISTANCE + ahead); // another CPU wrote them
            return NULL;
        }
    }
    end_giving(lanes);
    *record = lanes->round_end;
    return NULL;
}

// ---- Unwrapping

static bool read_part(struct lane_reader *reader, struct bytes *parts)
{
    u32 place = get_u32(parts), size = get_u32(parts);
    const void *bytes = get_bytes(parts, size);
    if (!bytes)
        return false;
    if (place == PART_PYTHON_NOTES && reader->notes.size < LANE_RING)
        put_bytes(&reader->notes, bytes, size);
    else if (place == PART_REGISTERS && size == sizeof reader->registers)
        memcpy(&reader->registers, bytes, size);
    else if (place < LANE_STACK_MAX && size <= LANE_STACK_MAX - place)
        memcpy(reader->stack + place, bytes, size);
    else
        return false;
    return true;
}

bool lanes_read(struct lanes *lanes, struct bytes raw, struct lane_call *read)
{
    struct lane_message message;
    get_u32(&raw);
    const void *head = get_bytes(&raw, sizeof message);
    if (!head)
        return false;
    memcpy(&message, head, sizeof message);
    if (message.lane >= lanes->count || message.stack_size > LANE_STACK_MAX)
        return false;
    struct lane_reader *reader = &lanes->readers[message.lane];
    read->call = message.call;
    while (raw.left)
        if (!read_part(reader, &raw)) {
            reader->notes.size = 0;
            return false;
        }
    if (message.call.kind == HEAP_MORE)
        return true;
    read->registers = &reader->registers;
    read->stack = bytes_of(reader->stack + LANE_STACK_MAX - message.stack_size, message.stack_size);
    read->python_notes = bytes_of(reader->notes.data, reader->notes.size);
    reader->notes.size = 0;
    return true;
}

void lanes_describe_python(struct lanes *lanes, u64 key, const struct python_target *target)
{
    for (size_t i = 0; i < HEAP_PYTHONS; i++)
        if (lanes->bulletin->pythons[i].key == key)
            return;
    __auto_type entry = &lanes->bulletin->pythons[lanes->pythons++ % HEAP_PYTHONS];
    __atomic_store_n(&entry->key, 0, __ATOMIC_SEQ_CST);
    entry->target = target ? *target : (struct python_target){0};
    __atomic_store_n(&entry->key, key, __ATOMIC_RELEASE);
}

// ---- Opening

// It is removed at once, so it goes with its last user. Linux lets others attach it until then.
// Returns NULL and sets errno on failure.
static void *make_segment(size_t size, int *id)
{
    if ((*id = shmget(IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | 0600)) < 0)
        return NULL;
    void *address = shmat(*id, NULL, 0);
    shmctl(*id, IPC_RMID, NULL);
    return address == (void *)-1 ? NULL : address;
}

struct error *lanes_open(struct lanes *lanes, u64 interval)
{
    int id;
    pthread_mutex_init(&lanes->lock, NULL);
    lanes->count = MIN(MAX(2 * (u32)cpus_present(), LANES_MIN), LANES_MAX);
    size_t size = sizeof *lanes->segment + lanes->count * sizeof(struct lane);
    struct lanes_bulletin *bulletin = lanes->bulletin = make_segment(sizeof *bulletin, &id);
    if (!bulletin || !(lanes->segment = make_segment(size, &bulletin->segment_id)))
        return error_remedy(
            error_errno(errno, "cannot share %zu MB of memory with the program", size / MIB),
            "'ipcs -lm' shows the limits on System V memory. As root, --probes does without it.");
    if (getrandom(&bulletin->nonce, sizeof bulletin->nonce, 0) < 0)
        return error_errno(errno, "cannot get a random number");
    bulletin->lane_count = lanes->count;
    bulletin->recorder = getpid();
    bulletin->pulse = 1;
    pacer_init(&lanes->pacer, &bulletin->pace, interval);
    lanes->address = xasprintf("%d:%" PRIu64, id, bulletin->nonce);
    lanes->readers = xcalloc(lanes->count, sizeof *lanes->readers);
    for (u32 index = 0; index < lanes->count; index++)
        lanes->readers[index].stack = xcalloc(LANE_STACK_MAX, 1);
    return NULL;
}

struct error *lanes_start(struct lanes *lanes, struct header *header, struct record_source *kernel)
{
    struct recorded_event *event = header->events.items[0];
    event->attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                              PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;
    lanes->event_id = event->ids.items[0];
    lanes->source.next = next_record;
    lanes->kernel = kernel;
    lanes->header = header;
    lanes->is_running = true;
    int failure = thread_start(&lanes->thread, keep_collecting, lanes);
    if (failure)
        lanes->is_running = false;
    return failure ? error_errno(failure, "cannot start the thread that reads samples") : NULL;
}

void lanes_stop(struct lanes *lanes)
{
    if (lanes->bulletin)
        __atomic_store_n(&lanes->bulletin->is_closed, true, __ATOMIC_RELEASE);
}

static void release_batches(lane_batch_vec *batches)
{
    vec_each (batch, batches)
        block_release(batch->block);
    vec_free(batches);
}

void lanes_close(struct lanes *lanes)
{
    lanes_stop(lanes);
    if (lanes->is_running) {
        lanes->is_running = false;
        pthread_join(lanes->thread, NULL);
    }
    release_batches(&lanes->collected);
    release_batches(&lanes->waiting);
    release_batches(&lanes->lent);
    release_batches(&lanes->spare);
    for (u32 index = 0; lanes->readers && index < lanes->count; index++) {
        free(lanes->readers[index].stack);
        buffer_free(&lanes->readers[index].notes);
    }
    free(take(lanes->readers));
    free(take(lanes->address));
    if (lanes->segment)
        shmdt(take(lanes->segment));
    if (lanes->bulletin)
        shmdt(take(lanes->bulletin));
}

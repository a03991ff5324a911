// The threads, the rounds and the reader's side. What is done with each record is in drain_shard.c.
#include "capture/drain.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parallel.h"
#include "capture/drain_shard.h"
#include "symbols/files/pin.h"

#include <assert.h>
#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    BLOCK_SIZE = 256 * KIB,
    SPARE_BLOCKS = 12, // for each shard, since new memory costs a fault for each page
    ROUND_BYTES = MIB, // from one shard
    ROUND_LONGEST = 100 * MILLISECOND,
    // Nothing but a filling ring wakes us, and a mapped file has to be held while its process
    // lives.
    LOOK_EVERY = 4 * MILLISECOND,
    USUAL_BACKLOG = 144 * MIB,
    READ_AHEAD = 4 * KIB,

    // See wants_short_round().
    LARGE_COPY_TIME = 200 * MICROSECOND,
    PRESS_EVERY = 30 * MILLISECOND,
    ROUNDS_TO_DELIVER = 2,
};

// ---- Blocks

// Call it under the lock.
static void hand_over(struct drain_shard *shard)
{
    shard->drain->bytes_out += shard->filling->capacity;
    vec_push(&shard->drain->handed_over, take(shard->filling));
}

static void change_block(struct drain_shard *shard, size_t size)
{
    struct drain *drain = shard->drain;
    pthread_mutex_lock(&drain->lock);
    if (shard->filling)
        hand_over(shard);
    if (size < BLOCK_SIZE && drain->spare_blocks.count)
        shard->filling = vec_pop(&drain->spare_blocks);
    pthread_mutex_unlock(&drain->lock);
    shard->filling = shard->filling ?: block_create(size < BLOCK_SIZE ? BLOCK_SIZE : size + KIB);
}

u8 *drain_shard_reserve(struct drain_shard *shard, size_t size)
{
    if (unlikely(!shard->filling || shard->filling->capacity - shard->filling->size < size))
        change_block(shard, size);
    shard->gathered += size;
    shard->filling->size += size;
    return shard->filling->data + shard->filling->size - size;
}

// ---- Rounds
//
// Any shard may call for the end of a round, once the one before has ended. It ends when each shard
// has then made a whole pass over its rings. So it has all the records that are as old as any in
// the round before, which is what putting them in order relies on.

static void close_round(struct drain_shard *caller)
{
    struct drain *drain = caller->drain;
    pthread_mutex_lock(&drain->lock);
    bool is_first = !drain->awaited;
    if (is_first) {
        drain->is_hurried = false;
        drain->awaited = drain->shard_count;
        drain->closed_at[0] = clock_read(drain->header->events.items[0]->attr.clockid);
        drain->rounds_closing++;
    }
    pthread_mutex_unlock(&drain->lock);
    for (size_t i = 0; is_first && i < drain->shard_count; i++)
        if (i != caller->index)
            eventfd_write(drain->shards[i].wake_fd, 1);
}

static void end_share_of_round(struct drain_shard *shard)
{
    struct drain *drain = shard->drain;
    shard->was_idle = !shard->gathered;
    memcpy(drain_shard_reserve(shard, sizeof end_of_round), &end_of_round, sizeof end_of_round);
    pthread_mutex_lock(&drain->lock);
    bool is_last = --drain->awaited == 0;
    if (is_last) {
        drain->rounds_handed_over++;
        drain->closed_at[2] = drain->closed_at[1];
        drain->closed_at[1] = drain->closed_at[0];
        drain->round_ended = clock_now();
    } else {
        shard->filling->size -= sizeof end_of_round;
    }
    if (shard->filling->size)
        hand_over(shard);
    pthread_mutex_unlock(&drain->lock);
    shard->gathered = shard->large_copy_time = 0;
    shard->short_rounds -= shard->short_rounds > 0;
    if (is_last)
        eventfd_write(drain->fd, 1);
}

static void run_pass(struct drain_shard *shard)
{
    u64 closing = shard->drain->rounds_closing;
    drain_shard_read_rings(shard, false);
    if (shard->rounds != closing)
        end_share_of_round(shard);
    shard->rounds = closing;
}

// Large copies cost the target time until one has been walked: see capture/copier.h.
static bool wants_short_round(struct drain_shard *shard, u64 now)
{
    if (shard->large_copy_time >= LARGE_COPY_TIME && now - shard->pressed_at >= PRESS_EVERY) {
        shard->pressed_at = now;
        shard->short_rounds = ROUNDS_TO_DELIVER;
    }
    return shard->short_rounds;
}

// For the same reason, the first rounds are short.
static bool round_is_due(struct drain_shard *shard)
{
    const struct drain *drain = shard->drain;
    u64 ended = drain->round_ended, now = clock_now(), longest = drain->options.round_longest;
    u64 wished = shard->was_idle && !shard->gathered ? longest : drain->round_max ?: longest;
    return drain->is_hurried || wants_short_round(shard, now) ||
           now - ended >= MIN((now - drain->began) / 8, MIN(wished, longest));
}

// But a reader that has taken every round needs more of them, to put in order what it holds.
static bool is_backed_up(struct drain *drain)
{
    if (drain->bytes_out <= drain->options.backlog / 4 * 3)
        return false;
    pthread_mutex_lock(&drain->lock);
    bool has_rounds = drain->rounds_handed_over;
    pthread_mutex_unlock(&drain->lock);
    return has_rounds;
}

static void attend_for_all(const struct drain *drain)
{
    if (drain->options.pinning)
        images_watch(drain->options.pinning);
    struct sampler_state *state = drain->options.sampler->state;
    bool is_pressed = drain->bytes_out > drain->options.backlog / 2;
    if (state && state->is_pressed != is_pressed) // since every CPU reads that cache line
        state->is_pressed = is_pressed;
}

static void attend(struct drain_shard *shard)
{
    struct drain *drain = shard->drain;
    if (shard->index == 0)
        attend_for_all(drain);
    if (is_backed_up(drain)) {
        // Rings that have only samples are left to fill, and the kernel counts what is lost.
        if (drain->bytes_out <= 2 * drain->options.backlog)
            drain_shard_read_rings(shard, drain->rings->tracking.count);
        return;
    }
    if (round_is_due(shard))
        close_round(shard);
    run_pass(shard);
    if (shard->gathered >= ROUND_BYTES ||
        (!shard->short_rounds && wants_short_round(shard, clock_now()))) {
        close_round(shard);
        run_pass(shard);
    }
}

// ---- Threads

static void *run(void *context)
{
    struct drain_shard *shard = context;
    const struct drain *drain = shard->drain;
    setpriority(PRIO_PROCESS, gettid(), -15); // where that is allowed
    const struct drain_options *options = &drain->options;
    int patience =
        (int)((options->pinning ? options->look_every : options->round_longest) / MILLISECOND);
    for (struct epoll_event ready[64]; drain->running;) {
        epoll_wait(shard->epoll_fd, ready, ARRAY_SIZE(ready), patience);
        attend(shard);
    }
    return NULL;
}

// Each wake-up counts once, so none has to be read.
static bool listen_to(const struct drain_shard *shard, int fd)
{
    return epoll_ctl(shard->epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0;
}

// Returns 0 or an errno.
static int prepare_waiting(struct drain_shard *shard)
{
    if ((shard->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (shard->wake_fd = eventfd(0, EFD_CLOEXEC)) < 0 || !listen_to(shard, shard->wake_fd))
        return errno;
    vec_each (reader, &shard->readers)
        if (!listen_to(shard, reader->ring->fd))
            return errno;
    return 0;
}

// The reader stays an ordinary thread: at the same priority, its slow work would hold them up.
static struct error *make_realtime(const struct drain *drain)
{
    struct sched_param wish = {.sched_priority = drain->options.realtime};
    for (size_t i = 0; i < drain->shard_count; i++) {
        int failure = pthread_setschedparam(drain->shards[i].thread, SCHED_FIFO, &wish);
        if (failure)
            return error_remedy(
                error_errno(failure, "cannot have real-time priority %d", wish.sched_priority),
                "That takes root or a higher 'ulimit -r', in a cgroup that allows it.");
    }
    return NULL;
}

static void join_shards(struct drain *drain)
{
    drain->running = false;
    for (struct drain_shard *shard = drain->shards; shard < drain->shards + drain->shard_count;
         shard++) {
        if (shard->has_thread) {
            eventfd_write(shard->wake_fd, 1);
            pthread_join(shard->thread, NULL);
        }
    }
}

// ---- On the reading thread

static void take_back(struct drain *drain, struct block *block)
{
    assert(drain->bytes_out >= block->capacity);
    drain->bytes_out -= block->capacity;
    block->size = 0;
    pthread_mutex_lock(&drain->lock);
    if (block->capacity == BLOCK_SIZE &&
        drain->spare_blocks.count < SPARE_BLOCKS * drain->shard_count)
        vec_push(&drain->spare_blocks, take(block));
    pthread_mutex_unlock(&drain->lock);
    block_release(block);
}

static void take_back_blocks(struct drain *drain)
{
    size_t kept = 0;
    vec_each (block, &drain->lent) {
        if ((*block)->holders > 1)
            drain->lent.items[kept++] = *block;
        else
            take_back(drain, *block);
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
    drain->settled = drain->closed_at[2];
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
            size_t size = record->size + (copy ? stack_copy_length(copy) : 0);
            // Each record's place depends on the one before, so each would wait for memory.
            for (size_t at = 0; at < MIN(size, KIB); at += CACHE_LINE)
                __builtin_prefetch(record->data + READ_AHEAD + at);
            drain->read_bytes += size;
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
    options.look_every = options.look_every ?: LOOK_EVERY;
    options.backlog = options.backlog ?: USUAL_BACKLOG;
    size_t count = capacity_shards(rings->list.count, parallel_width());
    u64 now = clock_now();
    *drain = (struct drain){
        .source.next = next_record,
        .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .losses = xcalloc(header->events.count, sizeof *drain->losses),
        .shard_count = count,
        .options = options,
        .rings = rings,
        .header = header,
        .shards = xcalloc(count, sizeof *drain->shards),
        .began = now,
        .running = true,
        .round_ended = now,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    int failure = drain->fd < 0 ? errno : 0;
    for (size_t i = 0; i < count; i++) {
        drain_shard_init(&drain->shards[i], drain, i);
        failure = failure ?: prepare_waiting(&drain->shards[i]);
    }
    for (struct drain_shard *shard = drain->shards; !failure && shard < drain->shards + count;
         shard++)
        shard->has_thread = (failure = thread_start(&shard->thread, run, shard)) == 0;
    struct error *error = failure
                              ? error_errno(failure, "cannot start the threads that read samples")
                          : options.realtime ? make_realtime(drain)
                                             : NULL;
    if (error)
        join_shards(drain);
    return error;
}

void drain_hurry(struct drain *drain)
{
    drain->is_hurried = true;
    eventfd_write(drain->shards->wake_fd, 1);
}

void drain_stop(struct drain *drain)
{
    if (!drain->running)
        return;
    join_shards(drain);
    if (drain->options.pinning)
        images_watch(drain->options.pinning);
    drain->awaited = 0; // a round that was closing becomes part of the last
    close_round(drain->shards);
    for (size_t i = 0; i < drain->shard_count; i++)
        run_pass(&drain->shards[i]);
    drain_rounds(drain);
}

static void release_blocks(block_vec *blocks, size_t first)
{
    for (size_t i = first; i < blocks->count; i++)
        block_release(blocks->items[i]);
    vec_free(blocks);
}

void drain_deinit(struct drain *drain)
{
    if (!drain->rings)
        return;
    drain_stop(drain);
    release_blocks(&drain->reading, drain->read_blocks);
    release_blocks(&drain->lent, 0);
    release_blocks(&drain->handed_over, 0);
    release_blocks(&drain->spare_blocks, 0);
    for (struct drain_shard *shard = drain->shards; shard < drain->shards + drain->shard_count;
         shard++) {
        block_release(shard->filling);
        close_fd(&shard->wake_fd);
        close_fd(&shard->epoll_fd);
        drain_shard_deinit(shard);
    }
    free(drain->shards);
    free(drain->losses);
    close_fd(&drain->fd);
    drain->rings = NULL;
}

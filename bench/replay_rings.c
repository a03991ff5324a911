// Shows how many samples a second the recorder takes in from a large machine.
//
//     replay-rings RINGS SAMPLES OUTPUT COMMAND...
//
// It runs the command as `record -g` would, but keeps what the kernel writes for its busiest
// process. That process is then stopped, and its samples are played to the recorder over and over,
// through so many rings and as if each came from a child of its own. The rings are kept as full as
// they would be if the recorder read them every few milliseconds.
#include "base/clock.h"
#include "base/parallel.h"
#include "record/recorder.h"
#include "stream/early_walks.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    CAPTURED = 2000, // samples
    RING_SIZE = 2 * MIB,
    PERIOD = 250 * MICROSECOND,
    STEP = 16,       // samples for each ring
    STEPS_AHEAD = 3, // of the drain
    BACKLOG = 32 * MIB,
    WARM_UP = 200000,      // samples
    FIRST_CHILD = 1 << 23, // beyond any real id
    FILLER_MAX = 32 * KIB,

    // Offsets in records.
    ID_AT = 8,
    PIECE_IDS_AT = 16,
    PIECE_HEAD_AT = 36,
    SAMPLE_IDS_AT = 24,
    SAMPLE_TIME_AT = 32,
};

struct played_sample {
    u32 at, end; // in the ring; it ends where the next one's pieces begin
};

struct player {
    VEC(struct played_sample) samples;
    u64 played;
};

static struct {
    struct record_request request;
    struct recorder recorder;
    ring_vec real;
    struct player *players;

    const struct ring *capturing;
    struct buffer pieces;        // that wait for their sample
    VEC(struct buffer) captured; // each a sample after its pieces
    i32 pid;                     // of those

    struct sink counter;
    u64 wanted, seen, warm_at, warm_count, done_at, done_count;
    _Atomic u64 began;
    _Atomic bool is_done;
} replay;

// ---- Capturing

static void drop_captured(void)
{
    while (replay.captured.count)
        free(vec_pop(&replay.captured).data);
}

static void capture_record(void *context, const u8 *data, size_t size)
{
    u64 id = load_u64(data + ID_AT);
    bool is_sample = load_u32(data) == PERF_RECORD_SAMPLE;
    if (is_sample && id == replay.capturing->piece_id) {
        put_bytes(&replay.pieces, data, size);
        return;
    }
    if (!is_sample || id == replay.capturing->rescue_id || !replay.pieces.size)
        return;
    i32 pid = (i32)load_u32(data + SAMPLE_IDS_AT);
    if (pid > replay.pid) // the youngest does the work
        drop_captured();
    if ((replay.pid = MAX(replay.pid, pid)) == pid) {
        put_bytes(&replay.pieces, data, size);
        vec_push(&replay.captured, replay.pieces);
        replay.pieces = (struct buffer){0};
    }
    replay.pieces.size = 0;
}

// Most copies build on the one before. Some are made not to, so that a ring can start with them.
static void capture(void)
{
    autofree u8 *spare = xmalloc(RECORD_MAX);
    struct sampler_state *state = replay.recorder.session.copier.state;
    while (replay.captured.count < CAPTURED) {
        state->may_recall = false;
        usleep(PERIOD / MICROSECOND);
        state->may_recall = true;
        usleep(20000);
        vec_each (ring, &replay.real)
            ring_consume(replay.capturing = ring, spare, capture_record, NULL);
    }
    kill(replay.pid, SIGSTOP);
}

static bool stands_alone(const struct buffer *records)
{
    const u8 *piece = (const u8 *)records->data, *end = piece + records->size;
    for (size_t size; piece + (size = record_at(piece, NULL, false).size) < end; piece += size)
        if (load_u32(piece + PIECE_HEAD_AT + offsetof(struct piece_head, unchanged)))
            return false;
    return true;
}

// ---- Filling the rings

static struct ring made_up_ring(int cpu)
{
    return (struct ring){
        eventfd(0, EFD_CLOEXEC), cpu,       xcalloc(1, sizeof(struct perf_event_mmap_page)),
        xcalloc(1, RING_SIZE),   RING_SIZE, replay.real.items->piece_id};
}

// Returns where the sample is.
static size_t put_as_child(const struct ring *ring, size_t at, const struct buffer *records)
{
    i32 ids[] = {FIRST_CHILD + ring->cpu, FIRST_CHILD + ring->cpu};
    u8 *record = memcpy((u8 *)ring->data + at, records->data, records->size);
    const u8 *end = record + records->size;
    for (size_t size; record + (size = record_at(record, NULL, false).size) < end; record += size) {
        memcpy(record + ID_AT, &ring->piece_id, sizeof ring->piece_id);
        memcpy(record + PIECE_IDS_AT, ids, sizeof ids);
    }
    memcpy(record + SAMPLE_IDS_AT, ids, sizeof ids);
    return record - ring->data;
}

// What is left at the end is filled with pieces of no thread's.
static void fill_ring(const struct ring *ring, struct player *player, size_t *next)
{
    size_t at = 0;
    for (bool follows = false;; ++*next) {
        const struct buffer *records = &replay.captured.items[*next % replay.captured.count];
        follows = (follows && records != replay.captured.items) || stands_alone(records);
        if (!follows)
            continue;
        if (at + records->size + PIECE_IDS_AT > RING_SIZE)
            break;
        vec_push(&player->samples,
                 (struct played_sample){put_as_child(ring, at, records), at + records->size});
        at += records->size;
    }
    vec_last(&player->samples)->end = RING_SIZE;
    for (u16 size; at < RING_SIZE; at += size) {
        size = RING_SIZE - at > FILLER_MAX + PIECE_IDS_AT ? FILLER_MAX : RING_SIZE - at;
        *(struct perf_event_header *)(ring->data + at) =
            (struct perf_event_header){PERF_RECORD_SAMPLE, 0, size};
        *(u64 *)(ring->data + at + ID_AT) = ring->piece_id;
    }
}

static void announce_children(const struct rings *rings, u64 time)
{
    const struct recorded_event *event = header_tracking_event(&replay.recorder.session.header);
    autobuffer struct buffer forks = {0};
    vec_each (ring, &rings->list) {
        i32 child = FIRST_CHILD + ring->cpu;
        size_t start = record_begin(&forks, PERF_RECORD_FORK, 0);
        put_bytes(&forks, (i32[]){child, replay.pid, child, replay.pid}, 4 * sizeof(i32));
        put_u64(&forks, time);
        encode_sample_id(&forks, &(struct sample){.event = event,
                                                  .id = event->ids.items[0],
                                                  .time = time,
                                                  .pid = replay.pid,
                                                  .tid = replay.pid});
        record_end(&forks, start);
    }
    const struct ring *ring = vec_last(&rings->tracking);
    memcpy((u8 *)ring->data, forks.data, forks.size);
    __atomic_store_n(&ring->control->data_head, forks.size, __ATOMIC_RELEASE);
}

// ---- Playing

// The position in the ring after so many samples.
static u64 position_after(const struct player *player, u64 count)
{
    size_t lap = player->samples.count;
    return count ? (count - 1) / lap * RING_SIZE + player->samples.items[(count - 1) % lap].end : 0;
}

static bool has_room(const struct rings *rings)
{
    vec_each (ring, &rings->list) {
        const struct player *player = &replay.players[ring->cpu];
        u64 due = player->played - MIN(player->played, (u64)(STEPS_AHEAD - 1) * STEP);
        if (__atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE) <
            position_after(player, due))
            return false;
    }
    return replay.recorder.session.drain.bytes_out < BACKLOG;
}

static void play_step(const struct rings *rings, u64 start)
{
    vec_each (ring, &rings->list) {
        struct player *player = &replay.players[ring->cpu];
        for (int i = 0; i < STEP; i++, player->played++) {
            size_t at = player->samples.items[player->played % player->samples.count].at;
            *(u64 *)(ring->data + at + SAMPLE_TIME_AT) =
                start + player->played * PERIOD + hash_u64(ring->cpu + player->played) % PERIOD;
        }
        __atomic_store_n(&ring->control->data_head, position_after(player, player->played),
                         __ATOMIC_RELEASE);
    }
    for (size_t i = 0, shards = replay.recorder.session.drain.shard_count; i < shards; i++)
        eventfd_write(rings->list.items[(i * rings->list.count + shards - 1) / shards].fd, 1);
}

static void *play(void *argument)
{
    const struct rings *rings = &replay.recorder.session.rings;
    setpriority(PRIO_PROCESS, gettid(), -20);
    capture();
    size_t next = 0;
    vec_each (ring, &rings->list)
        fill_ring(ring, &replay.players[ring->cpu], &next);
    announce_children(rings, clock_now());
    replay.began = clock_now();
    while (!replay.is_done) {
        if (has_room(rings))
            play_step(rings, replay.began);
        else
            usleep(1000);
    }
    kill(replay.pid, SIGKILL);
    return NULL;
}

static struct error *count_samples(struct sink *sink, const struct moment *moments, size_t count)
{
    replay.seen += count;
    if (!replay.warm_at && replay.seen >= WARM_UP) {
        replay.warm_at = clock_now();
        replay.warm_count = replay.seen;
    } else if (!replay.is_done && replay.seen >= WARM_UP + replay.wanted) {
        replay.done_at = clock_now();
        replay.done_count = replay.seen;
        replay.is_done = true;
    }
    return NULL;
}

static void print_results(void)
{
    struct live_session *session = &replay.recorder.session;
    const struct quality *quality = &session->stream.quality;
    u64 bytes = 0;
    vec_each (records, &replay.captured)
        bytes += records->size;
    printf("rate %" PRIu64 "\n",
           (replay.done_count - replay.warm_count) * SECOND / (replay.done_at - replay.warm_at));
    printf("cold_rate %" PRIu64 "\n", replay.warm_count * SECOND / (replay.warm_at - replay.began));
    printf("played %" PRIu64 "\n", replay.players->played * session->rings.list.count);
    printf("written %" PRIu64 "\n", replay.seen);
    printf("whole %" PRIu64 "\n", quality->walk_ends[WALK_WHOLE]);
    printf("walked_early %" PRIu64 "\n", session->stream.early_walks->taken);
    printf("shards %zu\n", session->drain.shard_count);
    printf("sample_bytes %" PRIu64 "\n", bytes / replay.captured.count);
}

static struct error *run(size_t ring_count, const char *output, char **command)
{
    replay.request = (struct record_request){.sampling.call_graph = CALL_GRAPH_DWARF,
                                             .output = {output, .compression = 3, .no_cache = true},
                                             .dry_run = true};
    struct live_session *session = &replay.recorder.session;
    TRY(recorder_run(&replay.recorder, &replay.request, command, command, NULL));
    if (!session->copier.state || !session->rings.tracking.count)
        return error_new("this needs root");
    cpu_set_t one; // so that its samples are in order in one ring
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(session->workload.pid, sizeof one, &one);

    replay.real = session->rings.list;
    session->rings.list = (ring_vec){0};
    for (size_t cpu = 0; cpu < ring_count; cpu++)
        vec_push(&session->rings.list, made_up_ring((int)cpu));
    vec_push(&session->rings.tracking, made_up_ring(0));
    replay.players = xcalloc(ring_count, sizeof *replay.players);
    replay.counter = (struct sink){.records = count_samples, .next = &replay.recorder.sink};

    pthread_t thread;
    int failure = thread_start(&thread, play, NULL);
    TRY(failure ? error_errno(failure, "cannot start a thread") : NULL);
    TRY(stream_run(&session->stream, NULL, &replay.counter));
    if (!replay.is_done)
        return error_new("the command ended before it had given %d samples", CAPTURED);
    pthread_join(thread, NULL);
    print_results();
    return NULL;
}

int main(int argc, char **argv)
{
    replay.wanted = argc > 4 ? strtoull(argv[2], NULL, 10) : 0;
    struct error *error = replay.wanted
                              ? run(MAX(strtoul(argv[1], NULL, 10), 1), argv[3], argv + 4)
                              : error_new("usage: replay-rings RINGS SAMPLES OUTPUT COMMAND...");
    if (error)
        fprintf(stderr, "replay-rings: %s\n", error->cause);
    return error != NULL;
}

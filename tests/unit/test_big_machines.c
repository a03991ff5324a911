// A recorder's defaults on made-up machines, and its drain on made-up rings.
#include "base/clock.h"
#include "capture/drain.h"
#include "stream/order.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cmocka.h>

// ---- Defaults

static struct capacity as_root(size_t cpus, size_t target_cpus, size_t page)
{
    return (struct capacity){cpus, target_cpus, MIN(cpus, 16), page, UINT64_MAX};
}

static void no_machine_locks_more_than_256_mb(void **state)
{
    for (size_t page = 4 * KIB; page <= 64 * KIB; page *= 4) {
        for (size_t cpus = 2; cpus <= 512; cpus++) {
            for (size_t target = cpus; target; target /= 3) {
                struct capacity machine = as_root(cpus, target, page);
                struct ring_sizes sizes = capacity_rings(&machine, 16 * MIB);
                assert_true(capacity_locked(&machine, sizes) <= 256 * MIB);
                assert_true(sizes.usual >= 256 * KIB && sizes.spare <= sizes.usual);
                assert_true(sizes.tracking >= 64 * KIB);
                // Larger rings would not have fitted.
                struct ring_sizes larger = {2 * sizes.usual, 2 * sizes.spare, sizes.tracking};
                assert_true(sizes.usual == 16 * MIB ||
                            capacity_locked(&machine, larger) > 256 * MIB);
            }
        }
    }
}

static void rings_follow_the_target(void **state)
{
    struct capacity small = as_root(2, 1, 4 * KIB), busy = as_root(192, 192, 4 * KIB);
    struct capacity pinned = as_root(192, 1, 4 * KIB);
    assert_int_equal(capacity_rings(&small, 16 * MIB).spare, 16 * MIB);
    assert_int_equal(capacity_rings(&busy, 16 * MIB).usual, MIB);
    struct ring_sizes sizes = capacity_rings(&pinned, 16 * MIB);
    assert_int_equal(sizes.usual, 16 * MIB);
    assert_true(capacity_locked(&pinned, sizes) < 64 * MIB);
}

static void a_user_gets_what_may_be_locked(void **state)
{
    for (size_t cpus = 2; cpus <= 512; cpus *= 2) {
        struct capacity machine = as_root(cpus, cpus, 4 * KIB);
        machine.lockable = cpus * 516 * KIB + 8 * MIB;
        struct ring_sizes sizes = capacity_rings(&machine, 8 * MIB);
        assert_true(capacity_locked(&machine, sizes) <= machine.lockable);
        assert_true(sizes.usual >= 256 * KIB && sizes.tracking);
    }
}

static void the_rate_is_one_that_can_be_sustained(void **state)
{
    for (size_t cpus = 2; cpus <= 512; cpus++) {
        struct capacity machine = as_root(cpus, cpus, 4 * KIB), pinned = as_root(cpus, 1, 4 * KIB);
        u64 rate = capacity_rate(&machine, 4000, true);
        assert_true(cpus <= 100 ? rate == 4000 : rate * cpus <= 400000 && rate * cpus > 340000);
        assert_int_equal(capacity_rate(&pinned, 4000, true), 4000);
        assert_int_equal(capacity_rate(&machine, 19, true), 19);
        machine.recorder_cpus = 1;
        assert_true(capacity_rate(&machine, 4000, true) * cpus <= 100000);
    }
}

static void threads_and_tables_grow_with_the_machine(void **state)
{
    assert_int_equal(capacity_shards(2, 2), 1);
    assert_int_equal(capacity_shards(192, 2), 2);
    assert_int_equal(capacity_shards(512, 512), SHARDS_MAX);
    for (size_t cpus = 2; cpus <= 512; cpus++) {
        struct map_sizes sizes = capacity_maps(cpus, 5000);
        assert_true(sizes.followed >= 5000 + 256 * cpus && sizes.plans >= 2 * cpus);
        assert_true(sizes.stack_slots >= MAX(64 * cpus, 10000) && sizes.stack_slots <= 65536);
    }
}

// ---- The drain

enum {
    RINGS = 192,
    RING_SIZE = 64 * KIB,
};

// Any record but a sample ends with the time, and one of these is as long as a sample.
struct made_up_record {
    struct perf_event_header header;
    u64 words[7];
};

struct rig {
    struct header header;
    struct rings rings;
    struct sampler sampler;
    struct drain drain;
    struct order order;
    u64 latest, samples, forks;
};

static int start_rig(void **state)
{
    struct rig *rig = *state = xcalloc(1, sizeof *rig);
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .sample_type = PERF_SAMPLE_TIME,
                                   .sample_id_all = 1,
                                   .task = 1,
                                   .clockid = CLOCK_MONOTONIC};
    header_add_id(&rig->header, header_add_event(&rig->header, &attr, "cpu-clock"), 1);
    for (int cpu = 0; cpu < RINGS; cpu++)
        vec_push(&rig->rings.list,
                 (struct ring){eventfd(0, 0), cpu, xcalloc(1, sizeof(struct perf_event_mmap_page)),
                               xmalloc(RING_SIZE), RING_SIZE});
    return 0;
}

static int end_rig(void **state)
{
    struct rig *rig = *state;
    order_deinit(&rig->order);
    drain_deinit(&rig->drain);
    vec_each (ring, &rig->rings.list) {
        close(ring->fd);
        free(ring->control);
        free((void *)ring->data);
    }
    vec_free(&rig->rings.list);
    header_deinit(&rig->header);
    free(rig);
    return 0;
}

static void start_drain(struct rig *rig, size_t backlog)
{
    assert_null(drain_start(&rig->drain, &rig->rings, &rig->header,
                            (struct drain_options){.sampler = &rig->sampler,
                                                   .round_longest = 2 * MILLISECOND,
                                                   .backlog = backlog}));
}

// It waits for room, so the drain has to keep reading.
static void put_record(const struct ring *ring, u32 type, u64 time)
{
    u64 head = ring->control->data_head, deadline = clock_now() + 60 * SECOND;
    while (head - __atomic_load_n(&ring->control->data_tail, __ATOMIC_ACQUIRE) == RING_SIZE) {
        assert_true(clock_now() < deadline);
        usleep(100);
    }
    struct made_up_record record = {{type, 0, sizeof record}, {[0] = time, [6] = time}};
    memcpy((u8 *)ring->data + head % RING_SIZE, &record, sizeof record);
    __atomic_store_n(&ring->control->data_head, head + sizeof record, __ATOMIC_RELEASE);
}

static void take_ready(struct rig *rig)
{
    for (const struct timed_record *record; (record = order_take(&rig->order));) {
        assert_true(record->time > rig->latest);
        rig->latest = record->time;
        rig->samples += load_u32(record->data) == PERF_RECORD_SAMPLE;
        rig->forks += load_u32(record->data) == PERF_RECORD_FORK;
        block_release(record->block);
    }
}

static void read_rounds(struct rig *rig, size_t rounds)
{
    for (struct record record; rounds; take_ready(rig)) {
        assert_null(rig->drain.source.next(&rig->drain.source, &record));
        if (record.type == 0) {
            order_end(&rig->order);
            rounds = 0;
        } else if (record.type == RECORD_FINISHED_ROUND) {
            order_end_round(&rig->order);
            rounds--;
        } else if (record.type != PERF_RECORD_LOST) {
            u64 time = load_u64(record.data + sizeof(struct perf_event_header));
            order_add(&rig->order, (struct timed_record){time, record.data, record.block}, 0);
        }
    }
}

static void the_rounds_of_all_shards_can_be_put_in_order(void **state)
{
    enum {
        COUNT = 400000
    };
    struct rig *rig = *state;
    start_drain(rig, 0);
    for (u64 time = 1; time <= COUNT; time++) {
        put_record(&rig->rings.list.items[hash_u64(time) % RINGS], PERF_RECORD_SAMPLE, time);
        if (time % 1000 == 0)
            read_rounds(rig, drain_rounds(&rig->drain));
    }
    drain_stop(&rig->drain);
    read_rounds(rig, SIZE_MAX);
    assert_int_equal(rig->samples, COUNT);
}

static void a_reader_that_is_behind_loses_only_samples(void **state)
{
    enum {
        COUNT = 400000,
        FORK_EVERY = 100,
    };
    struct rig *rig = *state;
    start_drain(rig, 12 * MIB);
    for (u64 time = 1; time <= COUNT; time++)
        put_record(&rig->rings.list.items[hash_u64(time) % 8 * (RINGS / 8)],
                   time % FORK_EVERY ? PERF_RECORD_SAMPLE : PERF_RECORD_FORK, time);
    drain_stop(&rig->drain);
    read_rounds(rig, SIZE_MAX);
    assert_int_equal(rig->forks, COUNT / FORK_EVERY);
    assert_true(rig->drain.losses->lost > 0);
    assert_int_equal(rig->samples + rig->drain.losses->lost, COUNT - COUNT / FORK_EVERY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_machine_locks_more_than_256_mb),
        cmocka_unit_test(rings_follow_the_target),
        cmocka_unit_test(a_user_gets_what_may_be_locked),
        cmocka_unit_test(the_rate_is_one_that_can_be_sustained),
        cmocka_unit_test(threads_and_tables_grow_with_the_machine),
        cmocka_unit_test_setup_teardown(the_rounds_of_all_shards_can_be_put_in_order, start_rig,
                                        end_rig),
        cmocka_unit_test_setup_teardown(a_reader_that_is_behind_loses_only_samples, start_rig,
                                        end_rig),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

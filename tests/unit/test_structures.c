// The structures under every command, each against a slow and obvious model, on seeded input.
#include "base/buffer.h"
#include "base/bytes.h"
#include "base/pairs.h"
#include "stream/order.h"
#include "symbols/space.h"

#include <setjmp.h>

#include <cmocka.h>

static u32 below(u64 *seed, u32 limit)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (u32)(*seed >> 33) % limit;
}

static void test_a_map_survives_removals(void **state)
{
    enum {
        KEYS = 500
    };
    u32 model[KEYS];
    memset(model, 0xff, sizeof model);
    scoped(map_deinit) struct map map = {0};
    u64 seed = 1;
    for (u32 turn = 0; turn < 100000; turn++) {
        u32 key = below(&seed, KEYS);
        assert_int_equal(map_get(&map, pair_key(key, 7)), model[key]);
        model[key] = below(&seed, 2) ? turn : NO_ID;
        if (model[key] == NO_ID)
            map_remove(&map, pair_key(key, 7));
        else
            map_set(&map, pair_key(key, 7), turn);
    }
}

static void test_a_pair_keeps_its_first_id(void **state)
{
    u32 model[300][5], count = 0;
    memset(model, 0xff, sizeof model);
    scoped(pairs_deinit) struct pairs pairs = {0};
    u64 seed = 2;
    for (int turn = 0; turn < 10000; turn++) {
        u32 first = below(&seed, 300), second = below(&seed, 5);
        u32 id = pairs_intern(&pairs, first, second, count);
        if (model[first][second] == NO_ID)
            model[first][second] = count++;
        assert_int_equal(id, model[first][second]);
    }
}

static void test_varints_come_back_whole_or_not_at_all(void **state)
{
    for (unsigned bits = 0; bits < 64; bits++) {
        autobuffer struct buffer out = {0};
        put_varint(&out, UINT64_MAX >> bits);
        struct bytes whole = bytes_of(out.data, out.size), cut = bytes_of(out.data, out.size - 1);
        assert_true(get_varint(&whole) == UINT64_MAX >> bits && !whole.left && !whole.overrun);
        get_varint(&cut);
        assert_true(cut.overrun);
    }
}

static void test_later_mappings_cover_earlier_ones(void **state)
{
    enum {
        SIZE = 200
    };
    u64 model[SIZE] = {0}, seed = 3; // each address's bias, or 0
    scoped(space_deinit) struct space space = {0};
    for (u64 turn = 1; turn < 3000; turn++) {
        u64 start = below(&seed, SIZE - 40), end = start + 1 + below(&seed, 40);
        u64 bias = below(&seed, 4) ? turn : 0;
        if (bias)
            space_map(&space, &(struct mapping){start, end, bias});
        else
            space_unmap(&space, start, end);
        for (u64 address = 0; address < SIZE; address++) {
            model[address] = address >= start && address < end ? bias : model[address];
            const struct mapping *found = space_find(&space, address);
            assert_int_equal(found ? found->bias : 0, model[address]);
        }
    }
}

// Each CPU is read a little later than the one before, as a recorder reads them.
static void test_records_come_out_in_time_order(void **state)
{
    enum {
        CPUS = 5,
        ROUNDS = 300
    };
    scoped(order_deinit) struct order order = {0};
    u64 next[CPUS] = {1, 1, 1, 1, 1}, now = 0, added = 0, taken = 0, seed = 4;
    static const u8 serials[1 << 16]; // records of one time stay in the order they came
    struct timed_record last = {0};
    for (int round = 0; round <= ROUNDS; round++) {
        for (int cpu = 0; cpu < CPUS && round < ROUNDS; cpu++)
            for (now += below(&seed, 50); next[cpu] <= now; next[cpu] += below(&seed, 30), added++)
                order_add(&order, (struct timed_record){next[cpu], &serials[added]}, 8);
        (round < ROUNDS ? order_end_round : order_end)(&order);
        for (const struct timed_record *record; (record = order_take(&order)); taken++) {
            assert_true(record->time > last.time ||
                        (record->time == last.time && record->data > last.data));
            last = *record;
        }
        assert_true(added - taken < 300); // only the last rounds are held back
    }
    assert_int_equal(taken, added);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_map_survives_removals),
        cmocka_unit_test(test_a_pair_keeps_its_first_id),
        cmocka_unit_test(test_varints_come_back_whole_or_not_at_all),
        cmocka_unit_test(test_later_mappings_cover_earlier_ones),
        cmocka_unit_test(test_records_come_out_in_time_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

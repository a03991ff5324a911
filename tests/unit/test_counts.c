// The arithmetic of stat, on readings from hardware that is not here.
#include "analysis/counts/table.h"

#include <math.h>
#include <setjmp.h>

#include <cmocka.h>

#define assert_near(value, expected) assert_true(fabs((value) - (expected)) < 1e-3)

struct bench {
    struct event_list events;
    struct count_round round;
    struct count_table table;
};

static void bench_deinit(struct bench *bench)
{
    count_table_clear(&bench->table);
    count_round_free(&bench->round);
    event_list_free(&bench->events);
}

static struct event *add(struct bench *bench, u64 config, int cpu, struct reading reading)
{
    vec_push(&bench->round.tallies,
             (struct count_tally){.event = bench->events.count, .cpu = cpu, .reading = reading});
    struct event *event = event_list_add(&bench->events, "event");
    event->attr.config = config;
    return event;
}

static const struct count_row *rows_of(struct bench *bench)
{
    bench->table.events = &bench->events;
    count_table_clear(&bench->table);
    count_table_add(&bench->table, &bench->round, NULL);
    count_table_finish(&bench->table);
    return bench->table.rows.items;
}

static void add_core_types(struct bench *bench, struct reading big, struct reading little)
{
    add(bench, UINT64_C(4) << 32, -1, big);
    add(bench, UINT64_C(8) << 32, -1, little)->family = 0;
    vec_each (event, &bench->events) {
        event->hybrid = true;
        event->family_name = xstrdup("cycles");
    }
}

static void time_on_the_other_core_type_is_not_made_up_for(void **state)
{
    scoped(bench_deinit) struct bench bench = {0};
    add_core_types(&bench, (struct reading){3000, 100, 75, 0}, (struct reading){500, 100, 25, 0});
    const struct count_row *rows = rows_of(&bench);
    assert_int_equal(bench.table.rows.count, 1);
    assert_near(rows[0].value.mean, 3500);
    assert_near(count_coverage(rows), 100);

    bench.table.layout.split_pmus = true;
    rows = rows_of(&bench);
    assert_near(rows[0].value.mean, 3000);
    assert_near(rows[1].value.mean, 500);
}

static void time_on_neither_core_types_counter_is(void **state)
{
    scoped(bench_deinit) struct bench bench = {0};
    add_core_types(&bench, (struct reading){3000, 100, 40, 0}, (struct reading){500, 100, 10, 0});
    const struct count_row *rows = rows_of(&bench);
    assert_near(rows[0].value.mean, 7000);
    assert_near(count_coverage(rows), 50);
}

static void one_core_type_is_scaled_only_if_its_time_is_known(void **state)
{
    scoped(bench_deinit) struct bench bench = {0};
    add(&bench, UINT64_C(4) << 32, -1, (struct reading){3000, 100, 40, 0})->hybrid = true;
    assert_near(rows_of(&bench)->value.mean, 3000);
    assert_near(count_coverage(rows_of(&bench)), 40);
    bench.round.knows_residence = true;
    assert_near(rows_of(&bench)->value.mean, 7500);
    assert_near(count_coverage(rows_of(&bench)), 40);
}

static void each_cpu_is_scaled_by_its_own_time(void **state)
{
    scoped(bench_deinit) struct bench bench = {0};
    add(&bench, 0, 0, (struct reading){1000, 100, 25, 0});
    vec_push(&bench.round.tallies, (struct count_tally){.cpu = 1, .reading = {10, 100, 100, 0}});
    assert_near(rows_of(&bench)->value.mean, 4010);
    assert_near(count_coverage(rows_of(&bench)), 62.5);
}

static void threads_of_a_core_add_up_and_sockets_do_not(void **state)
{
    scoped(bench_deinit) struct bench bench = {.table.layout.place = PLACE_CORE};
    event_list_add(&bench.events, "event");
    for (int cpu = 0; cpu < 4; cpu++) {
        vec_push(&bench.round.topology, (struct cpu_place){.socket = cpu % 2, .core = 7});
        vec_push(&bench.round.tallies,
                 (struct count_tally){.cpu = cpu, .reading = {1 << cpu, 1, 1, 0}});
    }
    const struct count_row *rows = rows_of(&bench);
    assert_string_equal(rows[1].place, "S1-D0-C7");
    assert_near(rows[0].value.mean, 1 + 4);
    assert_near(rows[1].value.mean, 2 + 8);
    assert_int_equal(rows[1].cpus, 2);
}

static void ratios_are_taken_between_like_events(void **state)
{
    scoped(bench_deinit) struct bench bench = {0};
    add(&bench, PERF_COUNT_HW_CPU_CYCLES, -1, (struct reading){10, 1, 1, 0})->attr.exclude_user = 1;
    add(&bench, PERF_COUNT_HW_CPU_CYCLES, -1, (struct reading){1000, 1, 1, 0});
    add(&bench, PERF_COUNT_HW_INSTRUCTIONS, -1, (struct reading){2500, 1, 1, 0});
    add(&bench, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, -1, (struct reading){400, 1, 1, 0});
    add(&bench, PERF_COUNT_HW_BRANCH_MISSES, -1, (struct reading){3, 2, 1, 0});
    const struct count_row *rows = rows_of(&bench);
    assert_near(rows[2].figures.items->value, 2.5);
    assert_near(rows[4].figures.items->value, 1.5);
    assert_string_equal(rows[4].figures.items->label, "of all branches");
}

// In each of its forms, these counts mean 40% retiring, 10% bad speculation, 20% front end and 30%
// back end.
static void topdown_comes_out_the_same_in_every_form(void **state)
{
    static const struct {
        const char *first_event;
        u64 counts[5];
    } forms[] = {{"slots", {1000, 400, 100, 200, 300}},
                 {"topdown-retiring", {400, 100, 200, 300}},
                 {"topdown-total-slots", {1000, 470, 400, 200, 30}}};
    static const double shares[] = {40, 10, 20, 30};
    for (size_t form = 0; form < ARRAY_SIZE(forms); form++) {
        size_t seen = 0;
        for (const struct metric *metric = metrics; metric->name; metric++) {
            if (!starts_with(metric->events, forms[form].first_event))
                continue;
            scoped(arena_deinit) struct arena arena = {0};
            struct metric_use use = metric_use_of(metric, &arena);
            metric_uses uses = {&use, 1, 1};
            scoped(bench_deinit) struct bench bench = {.table.metrics = &uses};
            for (size_t i = 0; i < ARRAY_SIZE(forms[form].counts); i++)
                add(&bench, 0x100, -1, (struct reading){forms[form].counts[i], 1, 1, 0});
            assert_near(rows_of(&bench)[*metric->above - 'a'].figures.items->value, shares[seen]);
            seen++;
        }
        assert_int_equal(seen, 4);
    }
}

static double normal(unsigned short seed[3])
{
    return sqrt(-2 * log(1 - erand48(seed))) * cos(2 * M_PI * erand48(seed));
}

static void the_interval_holds_the_true_ratio_95_times_in_100(void **state)
{
    unsigned short seed[3] = {1, 2, 3};
    for (int runs = 5; runs <= 40; runs *= 2) {
        int held = 0;
        for (int trial = 0; trial < 4000; trial++) {
            struct series before = {0}, after = {0};
            for (int run = 0; run < runs; run++) {
                series_add(&before, 100 + 5 * normal(seed));
                series_add(&after, 150 + 20 * normal(seed));
            }
            struct ratio ratio = series_ratio(&after, &before);
            held += ratio.low <= 1.5 && 1.5 <= ratio.high;
        }
        assert_in_range(held, 3740, 3880);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_on_the_other_core_type_is_not_made_up_for),
        cmocka_unit_test(time_on_neither_core_types_counter_is),
        cmocka_unit_test(one_core_type_is_scaled_only_if_its_time_is_known),
        cmocka_unit_test(each_cpu_is_scaled_by_its_own_time),
        cmocka_unit_test(threads_of_a_core_add_up_and_sockets_do_not),
        cmocka_unit_test(ratios_are_taken_between_like_events),
        cmocka_unit_test(topdown_comes_out_the_same_in_every_form),
        cmocka_unit_test(the_interval_holds_the_true_ratio_95_times_in_100),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

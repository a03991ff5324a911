// Means, errors and percentiles, against values that can be worked out on paper.
#include "base/statistics.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define assert_near(value, expected) assert_true(fabs((value) - (expected)) < 1e-4)

#define SERIES(...) \
    series_of((const double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double))

static struct series series_of(const double *values, size_t count)
{
    struct series series = {0};
    for (size_t i = 0; i < count; i++)
        series_add(&series, values[i]);
    return series;
}

static void the_error_is_of_the_mean_of_a_sample(void **state)
{
    struct series series = SERIES(2, 4, 4, 4, 5, 5, 7, 9); // squares: 32; sqrt(32 / 7 / 8)
    assert_near(series.mean, 5);
    assert_near(series_error(&series), 0.755929);
    assert_near(series_noise(&series), 15.118579);
}

static void large_values_keep_their_small_differences(void **state)
{
    struct series series = SERIES(1e12 + 4, 1e12 + 7, 1e12 + 13, 1e12 + 16); // sqrt(30 / 4)
    assert_near(series_error(&series), 2.738613);
}

static void too_few_values_have_no_error(void **state)
{
    struct series none = {0}, one = SERIES(7), zeros = SERIES(0, 0);
    assert_near(series_noise(&none), 0);
    assert_near(series_noise(&one), 0);
    assert_near(series_noise(&zeros), 0);
    assert_true(isnan(series_ratio(&one, &none).value) && isnan(series_ratio(&one, &zeros).value));
    assert_near(series_ratio(&one, &one).value, 1);
    assert_true(isnan(series_ratio(&one, &one).low));
}

// Over an exact divisor it is Student's interval: 30 +- 2.776 * sqrt(2.5 / 5).
static void a_ratio_has_students_interval(void **state)
{
    struct series above = SERIES(28, 29, 30, 31, 32), below = SERIES(10, 10, 10);
    struct ratio ratio = series_ratio(&above, &below);
    assert_near(ratio.value, 3);
    assert_near(ratio.low, 2.80371);
    assert_near(ratio.high, 3.19629);
}

static void both_percentiles_take_the_nearest_rank(void **state)
{
    double values[] = {40, 15, 50, 35, 20};
    const double expected[][2] = {{0, 15}, {0.05, 15}, {0.3, 20}, {0.4, 20}, {0.5, 35}, {1, 50}};
    scoped(distribution_deinit) struct distribution distribution = {0};
    assert_int_equal(distribution_percentile(&distribution, 0.5), 0);
    assert_near(sorted_percentile(NULL, 0, 0.5), 0);
    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        distribution_add(&distribution, (u64)values[i]);
    sort_doubles(values, ARRAY_SIZE(values));
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        assert_near(sorted_percentile(values, ARRAY_SIZE(values), expected[i][0]), expected[i][1]);
        assert_int_equal(distribution_percentile(&distribution, expected[i][0]), expected[i][1]);
    }
}

static void rounding_does_not_move_a_rank(void **state)
{
    double values[100];
    for (int i = 0; i < 100; i++)
        values[i] = i + 1;
    for (int i = 1; i <= 100; i++)
        assert_near(sorted_percentile(values, 100, i / 100.0), i);
}

static void a_median_lies_between_the_middle_two(void **state)
{
    const double values[] = {1, 2, 4, 100};
    assert_near(sorted_median(values, 4), 3);
    assert_near(sorted_median(values, 3), 2);
    assert_near(sorted_median(values, 0), 0);
}

static void many_values_stay_within_the_stated_error(void **state)
{
    scoped(distribution_deinit) struct distribution distribution = {0};
    while (distribution.count < EXACT_MAX)
        distribution_add(&distribution, (distribution.count + 1) * 1001);
    assert_int_equal(distribution_percentile(&distribution, 0.99), 9900 * 1001);
    while (distribution.count < 100000)
        distribution_add(&distribution, (distribution.count + 1) * 1001);
    for (int i = 1; i <= 1000; i++) {
        double found = (double)distribution_percentile(&distribution, i / 1000.0);
        assert_true(fabs(found / (i * 100100.0) - 1) <= 0.004);
    }
    assert_int_equal(distribution.total, UINT64_C(5000050000) * 1001);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_error_is_of_the_mean_of_a_sample),
        cmocka_unit_test(large_values_keep_their_small_differences),
        cmocka_unit_test(too_few_values_have_no_error),
        cmocka_unit_test(a_ratio_has_students_interval),
        cmocka_unit_test(both_percentiles_take_the_nearest_rank),
        cmocka_unit_test(rounding_does_not_move_a_rank),
        cmocka_unit_test(a_median_lies_between_the_middle_two),
        cmocka_unit_test(many_values_stay_within_the_stated_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/statistics.h"

#include <assert.h>
#include <math.h>

// ---- Means

static double variance_of_mean(const struct series *series)
{
    double count = (double)series->count;
    return count > 1 ? series->squares / (count - 1) / count : 0;
}

double series_error(const struct series *series)
{
    return sqrt(variance_of_mean(series));
}

double series_noise(const struct series *series)
{
    return series->mean != 0 ? 100 * series_error(series) / series->mean : 0;
}

// The 97.5th percentile of Student's t: a table, then the Cornish-Fisher expansion about the
// normal.
static double student(double freedom)
{
    static const double few[] = {12.706, 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365};
    size_t whole = (size_t)(freedom + 1e-9);
    if (whole < ARRAY_SIZE(few))
        return few[whole];
    return 1.959964 + (2.372272 + (2.822499 + 2.555850 / freedom) / freedom) / freedom;
}

// Fieller's interval, with Welch's degrees of freedom, as the two need not be equally noisy.
struct ratio series_ratio(const struct series *above, const struct series *below)
{
    struct ratio ratio = {NAN, NAN, NAN};
    if (!above->count || !below->count || below->mean == 0)
        return ratio;
    ratio.value = above->mean / below->mean;
    if (above->count < 2 || below->count < 2)
        return ratio;
    double top = variance_of_mean(above),
           bottom = ratio.value * ratio.value * variance_of_mean(below);
    double freedom = top + bottom == 0 ? (double)(below->count - 1)
                                       : (top + bottom) * (top + bottom) /
                                             (top * top / (double)(above->count - 1) +
                                              bottom * bottom / (double)(below->count - 1));
    double t = student(freedom);
    double certainty = 1 - t * t * variance_of_mean(below) / (below->mean * below->mean);
    if (certainty <= 0) // the divisor might be zero
        return ratio;
    double reach = t / below->mean * sqrt(top * certainty + bottom);
    ratio.low = (ratio.value - reach) / certainty;
    ratio.high = (ratio.value + reach) / certainty;
    return ratio;
}

// ---- Percentiles

// Counted from 1. The allowance is for products such as 0.07 * 100, which come out just too high.
static u64 rank_of(double share, u64 count)
{
    assert(share >= 0 && share <= 1);
    return (u64)MAX(ceil(share * (double)count - 1e-9), 1);
}

static int compare_doubles(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

void sort_doubles(double *values, size_t count)
{
    if (count)
        qsort(values, count, sizeof *values, compare_doubles);
}

double sorted_percentile(const double *values, size_t count, double share)
{
    return count ? values[rank_of(share, count) - 1] : 0;
}

double sorted_median(const double *values, size_t count)
{
    return count ? (values[(count - 1) / 2] + values[count / 2]) / 2 : 0;
}

// ---- Distributions

enum {
    STEP_BITS = 7 // each doubling has 128 buckets
};

static size_t bucket_of(u64 value)
{
    int dropped = MAX(63 - __builtin_clzll(value | 1) - STEP_BITS, 0);
    return ((size_t)dropped << STEP_BITS) + (value >> dropped);
}

static u64 bucket_middle(size_t bucket)
{
    size_t dropped = MAX(bucket >> STEP_BITS, 1) - 1;
    return ((bucket - (dropped << STEP_BITS)) << dropped) + (UINT64_C(1) << dropped) / 2;
}

static void count_in_bucket(struct distribution *distribution, u64 value)
{
    size_t bucket = bucket_of(value);
    vec_extend(&distribution->buckets, bucket + 1, 0);
    distribution->buckets.items[bucket]++;
}

void distribution_add(struct distribution *distribution, u64 value)
{
    distribution->least = distribution->count ? MIN(distribution->least, value) : value;
    distribution->most = MAX(distribution->most, value);
    distribution->total += value;
    if (++distribution->count <= EXACT_MAX) {
        vec_push(&distribution->values, value);
        return;
    }
    vec_each (earlier, &distribution->values)
        count_in_bucket(distribution, *earlier);
    vec_free(&distribution->values);
    count_in_bucket(distribution, value);
}

static int compare_values(const void *left, const void *right)
{
    return COMPARE(*(const u64 *)left, *(const u64 *)right);
}

void sort_u64s(u64_vec *values)
{
    vec_sort(values, compare_values);
}

u64 distribution_percentile(struct distribution *distribution, double share)
{
    u64 rank = rank_of(share, distribution->count);
    if (distribution->values.count) {
        sort_u64s(&distribution->values);
        return distribution->values.items[rank - 1];
    }
    u64 passed = 0;
    vec_each (count, &distribution->buckets) {
        if ((passed += *count) < rank)
            continue;
        u64 middle = bucket_middle(count - distribution->buckets.items);
        return MIN(MAX(middle, distribution->least), distribution->most);
    }
    return 0;
}

void distribution_deinit(struct distribution *distribution)
{
    vec_free(&distribution->values);
    vec_free(&distribution->buckets);
}

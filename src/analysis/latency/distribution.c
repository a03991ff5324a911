#include "analysis/latency/distribution.h"

#include <math.h>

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
    if (++distribution->count <= EXACT_MOST) {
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

u64 distribution_percentile(struct distribution *distribution, double share)
{
    u64 rank = (u64)MAX(ceil(share * (double)distribution->count - 1e-9), 1);
    if (distribution->values.count) {
        vec_sort(&distribution->values, compare_values);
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

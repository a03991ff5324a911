#include "capture/capacity.h"

enum {
    TRACKING_MIN = 64 * KIB, // about the records of 60 new processes
    TRACKING_MAX = 512 * KIB,
    SPARE_MIN = 128 * KIB,
    ALL_SPARES = 32 * MIB,

    // Samples a second, with stacks to walk. Both leave room for samples that are several times as
    // costly as those of the benchmark.
    RATE_FOR_EACH_CPU = 100000, // of the recorder's
    RATE_MAX = 400000,          // through the one thread that puts them in order
    PLAIN_TIMES = 2,            // as many without stacks
    RATE_STEP = 100,

    CPUS_FOR_EACH_SHARD = 12,

    FOLLOWED_SPARE = 32768,
    FOLLOWED_FOR_EACH_CPU = 256,
    SLOTS_MIN = 4096,
    SLOTS_MAX = 65536, // a piece names its slot in 16 bits
    SLOTS_FOR_EACH_CPU = 128,
    PLANS_SPARE = 16,
    PLANS_FOR_EACH_CPU = 2,
};

static size_t power_of_two_within(u64 limit, size_t least, size_t most)
{
    size_t size = most;
    while (size > least && size > limit)
        size /= 2;
    return size;
}

u64 capacity_locked(const struct capacity *capacity, struct ring_sizes sizes)
{
    u64 page = capacity->page; // each ring has one more, for its positions
    return (sizes.usual + page) * capacity->target_cpus +
           (sizes.spare + page) * (capacity->cpus - capacity->target_cpus) +
           (sizes.tracking ? sizes.tracking + page : 0) * capacity->cpus;
}

struct ring_sizes capacity_rings(const struct capacity *capacity, size_t wanted)
{
    u64 budget = MIN(capacity->lockable, LOCKED_MAX), for_each = budget / capacity->cpus;
    size_t tracking = power_of_two_within(for_each / 16, TRACKING_MIN, TRACKING_MAX);
    size_t others = MAX(capacity->cpus - capacity->target_cpus, 1);
    size_t spare = power_of_two_within(MIN(ALL_SPARES, budget / 2) / others, SPARE_MIN, wanted);
    struct ring_sizes sizes = {wanted, spare, tracking <= for_each / 5 ? tracking : 0};
    while (sizes.usual > capacity->page && capacity_locked(capacity, sizes) > budget) {
        sizes.usual /= 2;
        sizes.spare = MIN(sizes.spare, sizes.usual);
    }
    return sizes;
}

u64 capacity_rate(const struct capacity *capacity, u64 wanted, bool walks_stacks)
{
    u64 total = MIN(capacity->recorder_cpus * RATE_FOR_EACH_CPU, RATE_MAX);
    u64 rate = total * (walks_stacks ? 1 : PLAIN_TIMES) / capacity->target_cpus;
    return MIN(wanted, MAX(rate / RATE_STEP, 1) * RATE_STEP);
}

size_t capacity_shards(size_t cpus, size_t recorder_cpus)
{
    size_t wanted = (cpus + CPUS_FOR_EACH_SHARD - 1) / CPUS_FOR_EACH_SHARD;
    return MAX(MIN(wanted, MIN(recorder_cpus, SHARDS_MAX)), 1);
}

struct map_sizes capacity_maps(size_t cpus, size_t threads)
{
    return (struct map_sizes){
        threads + FOLLOWED_SPARE + cpus * FOLLOWED_FOR_EACH_CPU,
        power_of_two_within(MAX(cpus * SLOTS_FOR_EACH_CPU, threads * 4), SLOTS_MIN, SLOTS_MAX),
        PLANS_SPARE + cpus * PLANS_FOR_EACH_CPU,
    };
}

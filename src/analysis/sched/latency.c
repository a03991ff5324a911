#include "analysis/sched/latency.h"

#include "base/clock.h"

#define LINEAR_STEP (100 * MICROSECOND)

enum {
    KEPT_BITS = 8
};

u64 delay_range_start(const struct latencies *latencies, int range)
{
    return latencies->is_linear ? range * LINEAR_STEP : (UINT64_C(1) << range) / 2 * MICROSECOND;
}

static u64 range_of(const struct latencies *latencies, u64 delay)
{
    u64 range = latencies->is_linear  ? delay / LINEAR_STEP
                : delay < MICROSECOND ? 0
                                      : 64 - (u64)__builtin_clzll(delay / MICROSECOND);
    return MIN(range, DELAY_RANGES - 1);
}

// A delay's bucket is named by the longest delay in it.
static u64 bucket_of(u64 delay)
{
    int dropped = 64 - __builtin_clzll(delay | 1) - KEPT_BITS;
    return dropped > 0 ? delay | ((UINT64_C(1) << dropped) - 1) : delay;
}

static void add_to_bucket(struct map *spread, u64 bucket, u32 count)
{
    struct map_slot *slot = map_claim(spread, bucket);
    slot->id = (slot->id == NO_ID ? 0 : slot->id) + count;
}

static int compare_buckets(const void *a, const void *b)
{
    return COMPARE(((const struct map_slot *)a)->key, ((const struct map_slot *)b)->key);
}

static void summarise(struct latency_row *row)
{
    autovec VEC(struct map_slot) buckets = {0};
    for (size_t i = 0; row->spread.slots && i <= row->spread.mask; i++)
        if (row->spread.slots[i].id != NO_ID)
            vec_push(&buckets, row->spread.slots[i]);
    vec_sort(&buckets, compare_buckets);
    u64 passed = 0;
    for (size_t i = 0; i < buckets.count && passed * 100 < row->count * 99; i++) {
        passed += buckets.items[i].id;
        row->p99 = MIN(buckets.items[i].key, row->most);
    }
    row->average = row->count ? row->total / row->count : 0;
    map_deinit(&row->spread);
}

static void merge(struct latency_row *sum, const struct latency_row *row)
{
    sum->tid = sum->tasks++ ? -1 : row->tid;
    sum->runtime += row->runtime;
    sum->seen_running += row->seen_running;
    sum->count += row->count;
    sum->total += row->total;
    for (int range = 0; range < DELAY_RANGES; range++)
        sum->in_range[range] += row->in_range[range];
    if (row->most > sum->most) {
        sum->most = row->most;
        sum->most_start = row->most_start;
        sum->most_end = row->most_end;
    }
    for (size_t i = 0; row->spread.slots && i <= row->spread.mask; i++)
        if (row->spread.slots[i].id != NO_ID)
            add_to_bucket(&sum->spread, row->spread.slots[i].key, row->spread.slots[i].id);
}

static bool counts(const struct latencies *latencies, const struct sched_task *task)
{
    const int_vec *cpus = &latencies->filter->cpus;
    return task->tid && (!cpus->count || int_vec_has(cpus, latencies->scheduler.cpu));
}

static bool is_in_span(const struct latencies *latencies)
{
    const struct scheduler *scheduler = &latencies->scheduler;
    return !latencies->filter->spans.count ||
           filter_covers(latencies->filter,
                         &(struct sample){.time = scheduler->now, .cpu = scheduler->cpu});
}

// The part of a time that ends now which lies in the chosen spans.
static u64 part_in_span(const struct latencies *latencies, u64 length)
{
    u64 end = latencies->scheduler.now;
    return !latencies->filter->spans.count || filter_clip_wait(latencies->filter, &end, &length)
               ? length
               : 0;
}

static void on_arrival(void *context, struct sched_task *task)
{
    struct latencies *latencies = context;
    // As in perf, a task that is first heard of as it gets a CPU has had one turn with no delay.
    u64 delay = task->has_run || task->delay != UNKNOWN_TIME ? task->delay : 0;
    if (delay == UNKNOWN_TIME || !counts(latencies, task) || !is_in_span(latencies))
        return;
    struct latency_row *row = task_item(&latencies->live, task);
    row->count++;
    row->total += delay;
    row->in_range[range_of(latencies, delay)]++;
    add_to_bucket(&row->spread, bucket_of(delay), 1);
    if (delay > row->most) {
        row->most = delay;
        row->most_end = latencies->scheduler.now;
        row->most_start = row->most_end - delay;
    }
}

static void on_switch(void *context, const struct sched_switch *change)
{
    struct latencies *latencies = context;
    if (counts(latencies, change->out))
        task_item(&latencies->live, change->out)->seen_running +=
            part_in_span(latencies, known_or_zero(change->run));
}

static void on_charge(void *context, struct sched_task *task, u64 runtime)
{
    struct latencies *latencies = context;
    if (counts(latencies, task))
        task_item(&latencies->live, task)->runtime += part_in_span(latencies, runtime);
}

static void on_end(void *context, struct sched_task *task)
{
    struct latencies *latencies = context;
    struct latency_row *own = task_item(&latencies->live, task);
    if (task->tid && task->is_recorded) {
        u32 fresh = latencies->rows.count;
        u32 index = latencies->by_task
                        ? fresh
                        : map_intern(&latencies->row_by_comm, (uintptr_t)task->comm, fresh);
        if (index == fresh)
            vec_push(&latencies->rows, (struct latency_row){task->comm});
        own->tid = task->tid;
        merge(&latencies->rows.items[index], own);
    }
    map_deinit(&own->spread);
    *own = (struct latency_row){0};
}

struct error *latencies_read(struct latencies *latencies, struct stream *stream)
{
    static const struct sched_observer observer = {
        .switched = on_switch, .arrived = on_arrival, .charged = on_charge, .ended = on_end};
    latencies->scheduler = (struct scheduler){&observer, latencies};
    TRY(scheduler_read(&latencies->scheduler, stream, NULL));
    bool is_charged = stream_find_tracepoint(stream, "sched:sched_stat_runtime");
    size_t kept = 0;
    vec_each (row, &latencies->rows) {
        if (!row->count)
            continue;
        row->runtime = is_charged ? row->runtime : row->seen_running;
        merge(&latencies->total, row);
        summarise(row);
        latencies->rows.items[kept++] = *row;
    }
    latencies->rows.count = kept;
    summarise(&latencies->total);
    return NULL;
}

void latencies_deinit(struct latencies *latencies)
{
    vec_each (row, &latencies->live)
        map_deinit(&row->spread);
    vec_each (row, &latencies->rows)
        map_deinit(&row->spread);
    vec_free(&latencies->live);
    vec_free(&latencies->rows);
    map_deinit(&latencies->row_by_comm);
    scheduler_deinit(&latencies->scheduler);
}

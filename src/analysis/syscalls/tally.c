#include "analysis/syscalls/tally.h"

#include <math.h>

// A duration's key is like a floating-point number that keeps so many bits after its first.
enum {
    KEPT_BITS = 6
};

void tally_deinit(struct tally *tally)
{
    vec_each (thread, &tally->threads) {
        vec_each (call, &thread->calls) {
            vec_free(&call->by_errno);
            vec_free(&call->by_duration);
        }
        vec_free(&thread->calls);
        map_deinit(&thread->by_call);
    }
    vec_free(&tally->threads);
    map_deinit(&tally->by_tid);
}

struct thread_tally *tally_thread(struct tally *tally, i32 pid, i32 tid, const char *comm)
{
    u32 id = map_intern(&tally->by_tid, (u32)tid, tally->threads.count);
    if (id == tally->threads.count)
        vec_push(&tally->threads, (struct thread_tally){pid, tid});
    tally->threads.items[id].comm = comm;
    return &tally->threads.items[id];
}

void tally_retire(struct tally *tally, i32 tid)
{
    map_remove(&tally->by_tid, (u32)tid);
}

static void count_key(keyed_counts *counts, u32 key)
{
    size_t after = vec_upper_bound(counts, key, key);
    if (after && counts->items[after - 1].key == key) {
        counts->items[after - 1].count++;
        return;
    }
    vec_push(counts, (struct keyed_count){0});
    struct keyed_count *place = &counts->items[after];
    memmove(place + 1, place, (counts->count - 1 - after) * sizeof *place);
    *place = (struct keyed_count){key, 1};
}

static u32 duration_key(u64 duration)
{
    unsigned dropped = 63 - KEPT_BITS - __builtin_clzll(duration | 1 << KEPT_BITS);
    return (dropped << KEPT_BITS) + (duration >> dropped);
}

// The middle of those that have this key.
static u64 key_duration(u32 key)
{
    unsigned dropped = MAX(key >> KEPT_BITS, 1) - 1;
    return ((u64)(key - (dropped << KEPT_BITS)) << dropped) + (UINT64_C(1) << dropped) / 2;
}

void tally_call(struct tally *tally, const struct call *call)
{
    struct thread_tally *thread = tally_thread(tally, call->pid, call->tid, call->comm);
    thread->events += call->has_entered + 1;
    u32 id =
        map_intern(&thread->by_call, pair_key(call->narrow, call->number), thread->calls.count);
    if (id == thread->calls.count)
        vec_push(&thread->calls, (struct call_tally){call->signature, call->number});
    struct call_tally *sum = &thread->calls.items[id];
    sum->calls++;
    if (call_failed(call)) {
        sum->failures++;
        count_key(&sum->by_errno, -call_result(call));
    }
    if (!call_is_timed(call))
        return;
    u64 duration = call->returned - call->entered;
    sum->least = sum->timed++ ? MIN(sum->least, duration) : duration;
    sum->most = MAX(sum->most, duration);
    sum->total += duration;
    sum->squares += (double)duration * (double)duration;
    count_key(&sum->by_duration, duration_key(duration));
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread_tally *a = left, *b = right;
    return COMPARE(a->events, b->events) ?: COMPARE(a->tid, b->tid);
}

static int compare_calls(const void *left, const void *right)
{
    const struct call_tally *a = left, *b = right;
    return COMPARE(b->total, a->total) ?: COMPARE(a->number, b->number);
}

void tally_sort(struct tally *tally)
{
    vec_sort(&tally->threads, compare_threads);
    vec_each (thread, &tally->threads)
        vec_sort(&thread->calls, compare_calls);
}

u64 tally_percentile(const struct call_tally *call, unsigned percentage)
{
    u64 seen = 0;
    vec_each (bucket, &call->by_duration) {
        u64 duration = key_duration(bucket->key);
        if ((seen += bucket->count) * 100 >= call->timed * percentage)
            return duration < call->least ? call->least : MIN(duration, call->most);
    }
    return 0;
}

double tally_deviation(const struct call_tally *call)
{
    if (call->timed < 2 || !call->total)
        return 0;
    double count = (double)call->timed, mean = (double)call->total / count;
    double variance = (call->squares - count * mean * mean) / (count - 1);
    return 100 * sqrt(MAX(variance, 0) / count) / mean;
}

#include "stream/order.h"

// A source that never ends a round has one ended for it at this size.
#define HELD_MOST (96 * MIB)

void order_add(struct order *order, struct timed_record record, size_t size)
{
    block_hold(record.block);
    vec_push(&order->queue, record);
    order->newest = MAX(order->newest, record.time);
    if (record.block && (order->held += size + sizeof record) > HELD_MOST)
        order_end_round(order);
}

static size_t end_of_run(const struct timed_record *records, size_t at, size_t count)
{
    while (at + 1 < count && records[at].time <= records[at + 1].time)
        at++;
    return MIN(at + 1, count);
}

// One pass of a stable merge sort over the runs that are already there.
static void merge_runs(const struct timed_record *from, struct timed_record *to, size_t count)
{
    for (size_t start = 0, end; start < count; start = end) {
        size_t middle = end_of_run(from, start, count), left = start, right = middle;
        end = end_of_run(from, middle, count);
        while (left < middle || right < end) {
            bool from_left = right == end || (left < middle && from[left].time <= from[right].time);
            *to++ = from[from_left ? left++ : right++];
        }
    }
}

static void make_ready(struct order *order, u64 up_to)
{
    size_t count = order->queue.count -= order->taken;
    if (order->taken)
        memmove(order->queue.items, order->queue.items + order->taken,
                count * sizeof *order->queue.items);
    while (end_of_run(order->queue.items, 0, count) < count) {
        vec_reserve(&order->spare, count);
        merge_runs(order->queue.items, order->spare.items, count);
        __auto_type merged = order->spare;
        order->spare = order->queue;
        order->queue = merged;
        order->queue.count = count;
    }
    order->taken = order->held = 0;
    order->ready = vec_upper_bound(&order->queue, time, up_to);
}

void order_end_round(struct order *order)
{
    make_ready(order, order->safe);
    order->safe = order->newest;
}

void order_end(struct order *order)
{
    make_ready(order, UINT64_MAX);
}

void order_deinit(struct order *order)
{
    for (size_t i = order->taken; i < order->queue.count; i++)
        block_release(order->queue.items[i].block);
    vec_free(&order->queue);
    vec_free(&order->spare);
}

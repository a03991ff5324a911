#include "stream/order.h"

#include <assert.h>

static bool goes_first(const struct order_run *a, const struct order_run *b)
{
    return a->time != b->time ? a->time < b->time : a->serial < b->serial;
}

static void note_rival(struct order *order)
{
    order->rival = UINT64_MAX;
    for (size_t child = 1; child <= 2 && child < order->runs.count; child++)
        order->rival = MIN(order->rival, order->runs.items[child].time);
}

void order_settle(struct order *order)
{
    assert(order->runs.count);
    struct order_run *runs = order->runs.items;
    struct order_run run = runs->next < runs->end ? *runs : vec_pop(&order->runs);
    size_t at = 0, count = order->runs.count;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && goes_first(&runs[child + 1], &runs[child]);
        if (goes_first(&run, &runs[child]))
            break;
        runs[at] = runs[child];
    }
    runs[at] = run;
    note_rival(order);
}

static void add_run(struct order *order, size_t start, size_t end)
{
    if (start == end)
        return;
    const struct timed_record *records = order->round.items;
    struct order_run run = {records[start].time, order->serial++, records + start, records + end};
    size_t at = order->runs.count;
    vec_push(&order->runs, run);
    struct order_run *runs = order->runs.items;
    for (; at && goes_first(&run, &runs[(at - 1) / 2]); at = (at - 1) / 2)
        runs[at] = runs[(at - 1) / 2];
    runs[at] = run;
}

// All of the round before becomes ready, so its room serves the round after.
void order_end_round(struct order *order)
{
    size_t start = 0;
    vec_each (end, &order->breaks) {
        add_run(order, start, *end);
        start = *end;
    }
    add_run(order, start, order->round.count);
    note_rival(order);
    __auto_type ended = order->round;
    order->round = order->round_before;
    order->round_before = ended;
    order->round.count = order->breaks.count = order->held_bytes = 0;
    order->ready = order->safe;
    order->safe = MAX(order->newest, order->latest);
}

void order_adopt(struct order *order, const struct timed_record *records, size_t count)
{
    assert(!order->runs.count && !order->round.count && count);
    vec_push(&order->runs, (struct order_run){records->time, 0, records, records + count});
    order->ready = order->rival = UINT64_MAX;
}

void order_end(struct order *order)
{
    order_end_round(order);
    order->ready = UINT64_MAX;
}

void order_deinit(struct order *order)
{
    order_end(order);
    vec_each (run, &order->runs)
        for (; run->next < run->end; run->next++)
            block_release(run->next->block);
    vec_free(&order->round);
    vec_free(&order->round_before);
    vec_free(&order->breaks);
    vec_free(&order->runs);
}

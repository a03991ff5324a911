// Puts records in time order.
//
// Each CPU's records are in order, and a recorder reads the CPUs in rounds. So once a round has
// ended, nothing can still come that is older than the newest record of the round before. Records
// stay where they were added: what is sorted is a heap of the runs that they came in.
#pragma once

#include "base/block.h"
#include "base/vec.h"

struct timed_record {
    u64 time;
    const u8 *data;
    struct block *block;
};

struct order_run {
    u64 time;   // of `next`
    u64 serial; // of two records with one time, the first to come is the first to go
    const struct timed_record *next, *end;
};

// Zero-initialise it.
struct order {
    VEC(struct timed_record) round, round_before;
    VEC(size_t) breaks;         // where in this round time went back
    VEC(struct order_run) runs; // a heap, oldest first
    u64 rival;                  // the oldest time in any run but the first
    u64 serial;
    u64 latest;        // the time of the record last added
    u64 newest, safe;  // the newest time before the last break, and as of the last round
    u64 ready;         // records up to this time may be taken
    size_t held_bytes; // of this round's records, those that are kept in memory
};

// Whether a record with this time can be ordered. One that describes the start has a time of 0, and
// one whose time is unknown has UINT64_MAX.
static inline bool order_accepts(u64 time)
{
    return time != 0 && time != UINT64_MAX;
}

// Holds the record's block until it is taken. Take all that is ready before adding more.
static inline void order_add(struct order *order, struct timed_record record, size_t size)
{
    if (unlikely(record.time < order->latest)) {
        vec_push(&order->breaks, order->round.count);
        order->newest = MAX(order->newest, order->latest);
    }
    order->latest = record.time;
    if (block_hold(record.block))
        order->held_bytes += size + sizeof record;
    vec_push(&order->round, record);
}

// Whether the round holds so much memory that the caller should end it, even though the source has
// not.
static inline bool order_is_full(const struct order *order)
{
    return order->held_bytes > 96 * MIB;
}

void order_end_round(struct order *order);
// For an order that has nothing else: these records, which hold no blocks, come next, as they are.
// They must stay where they are until they have been taken.
void order_adopt(struct order *order, const struct timed_record *records, size_t count);
// Makes every record ready.
void order_end(struct order *order);
void order_deinit(struct order *order);

// For order_take(): moves the first run to its place, or removes it if it is spent.
void order_settle(struct order *order);

// The oldest ready record, or NULL.
static inline const struct timed_record *order_peek(const struct order *order)
{
    const struct order_run *run = order->runs.items;
    return order->runs.count && run->time <= order->ready ? run->next : NULL;
}

// The same, for a caller that then owns its block but will not look at its bytes.
static inline const struct timed_record *order_take_unread(struct order *order)
{
    if (!order_peek(order))
        return NULL;
    struct order_run *run = order->runs.items;
    const struct timed_record *record = run->next++;
    if (run->next < run->end)
        run->time = run->next->time;
    if (run->next == run->end || run->time >= order->rival)
        order_settle(order);
    return record;
}

// For one that will. Records are taken a round after they were read, by when they have left the
// cache.
static inline const struct timed_record *order_take(struct order *order)
{
    enum {
        AHEAD = 16,
        LINE = 64
    };
    const struct order_run *run = order->runs.items;
    if (order->runs.count && run->end - run->next > AHEAD) {
        __builtin_prefetch(run->next[AHEAD].data);
        __builtin_prefetch(run->next[AHEAD].data + LINE);
    }
    return order_take_unread(order);
}

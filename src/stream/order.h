// Puts records in time order.
//
// Each CPU's records are in order, and a recorder reads the CPUs in rounds. So once a round has
// ended, nothing can still come that is older than the newest record of the round before.
#pragma once

#include "base/block.h"
#include "base/vec.h"

struct timed_record {
    u64 time;
    const u8 *data;
    struct block *block;
};

// Zero-initialise it.
struct order {
    VEC(struct timed_record) queue, spare;
    size_t taken, ready; // queue[taken..ready) may be handed out
    u64 newest, safe;    // the newest time of all, and as of the last round
    size_t held;         // bytes queued since then that are kept in memory
};

// Holds the record's block until it is taken. Take all that is ready before adding more.
void order_add(struct order *order, struct timed_record record, size_t size);
void order_end_round(struct order *order);
// Makes every record ready.
void order_end(struct order *order);
void order_deinit(struct order *order);

// Records are taken a round after they were read, by when they have left the cache.
static inline void order_prefetch(const struct order *order)
{
    enum {
        AHEAD = 12,
        LINE = 64
    };
    if (order->taken + AHEAD < order->ready) {
        const u8 *data = order->queue.items[order->taken + AHEAD].data;
        __builtin_prefetch(data);
        __builtin_prefetch(data + LINE);
    }
}

// The oldest ready record, whose block the caller must release; or NULL.
static inline const struct timed_record *order_take(struct order *order)
{
    return order->taken < order->ready ? &order->queue.items[order->taken++] : NULL;
}

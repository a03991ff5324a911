#include "base/ledger.h"

#include <assert.h>

static void strike(struct ledger *ledger, const struct held_block *block)
{
    ledger->held.count--;
    ledger->held.bytes -= block->bytes;
}

bool ledger_enter(struct ledger *ledger, const struct held_block *block,
                  struct held_block *replaced)
{
    assert(block->owner != NO_ID);
    struct map_slot *slot = map_claim(&ledger->by_address, block->address);
    bool replaces = slot->id != NO_ID;
    if (replaces) {
        *replaced = ledger->pool.items[slot->id];
        strike(ledger, replaced);
        amount_add(&ledger->replaced, replaced->bytes);
    } else {
        slot->id = ledger->spare.count ? vec_pop(&ledger->spare) : ledger->pool.count;
        vec_extend(&ledger->pool, (size_t)slot->id + 1, 0);
    }
    ledger->pool.items[slot->id] = *block;
    amount_add(&ledger->held, block->bytes);
    return replaces;
}

struct held_block *ledger_find(const struct ledger *ledger, u64 address)
{
    u32 index = map_get(&ledger->by_address, address);
    return index == NO_ID ? NULL : &ledger->pool.items[index];
}

bool ledger_take(struct ledger *ledger, u64 address, struct held_block *block)
{
    struct held_block *entry = ledger_find(ledger, address);
    if (!entry)
        return false;
    *block = *entry;
    strike(ledger, entry);
    entry->owner = NO_ID;
    vec_push(&ledger->spare, entry - ledger->pool.items);
    map_remove(&ledger->by_address, address);
    return true;
}

void ledger_deinit(struct ledger *ledger)
{
    vec_free(&ledger->pool);
    vec_free(&ledger->spare);
    map_deinit(&ledger->by_address);
}

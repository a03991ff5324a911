// The blocks that an allocator has handed out and not got back, by their addresses. It serves the
// kernel's allocators and a program's alike. Its size follows the blocks that are held.
// Zero-initialise it.
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct amount {
    u64 count, bytes;
};

static inline void amount_add(struct amount *amount, u64 bytes)
{
    amount->count++;
    amount->bytes += bytes;
}

struct held_block {
    u64 address;
    u64 bytes;     // that it is charged: with the allocator's rounding, or all that it stands for
    u64 requested; // by its caller
    u32 owner;     // the user's number for that caller; never NO_ID
    u32 stack;     // likewise
    i32 cpu, tid;
    u64 time;

    // For a sample.
    float chance; // that it had of being taken
    u8 thinning;  // how many times that was halved
    bool is_mature;
};

struct ledger {
    struct amount held;
    struct amount replaced; // their addresses were handed out again, with no free between

    VEC(struct held_block) pool; // an `owner` of NO_ID marks a free entry
    u32_vec spare;
    struct map by_address;
};

// Adds a block. True if it takes the place of another, which is then in `replaced`.
bool ledger_enter(struct ledger *ledger, const struct held_block *block,
                  struct held_block *replaced);
// Removes one. False if nothing is held there.
bool ledger_take(struct ledger *ledger, u64 address, struct held_block *block);
// NULL if nothing is held there. Valid until a block is entered.
struct held_block *ledger_find(const struct ledger *ledger, u64 address);
void ledger_deinit(struct ledger *ledger);

// Blocks may be taken meanwhile, but not entered.
#define ledger_each(block, ledger)    \
    vec_each (block, &(ledger)->pool) \
        if (block->owner != NO_ID)

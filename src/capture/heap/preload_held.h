// The addresses of the blocks that were sampled and have not been freed.
//
// free() looks at one byte of a filter, which nearly always says no. Behind that is a set without
// locks, so neither a signal nor a fork can come at a bad time. It needs none because an address is
// only ever added, sought and removed by the thread that has the block in hand.
#pragma once

#include "capture/heap/preload_state.h"

enum {
    FILTER_BITS = 19,
    GRAIN_BITS = 8,
    BUCKET_SLOTS = 8, // a cache line
    FIRST_LEVEL_BITS = 10,
    LEVELS = 7, // each has four times the buckets of the one before, and takes what overflows it
};

static u8 held_filter[1 << FILTER_BITS]; // how many addresses have each hash, or 255 for ever
static size_t held_mask;                 // 0 gives every address the first byte
static const void **held_levels[LEVELS];

// Neighbouring blocks share a byte, so that the part in use is small enough to stay in the cache.
static inline u8 *filter_byte(const void *block)
{
    uintptr_t address = (uintptr_t)block;
    return &held_filter[(address >> GRAIN_BITS ^ address >> (GRAIN_BITS + FILTER_BITS)) &
                        held_mask];
}

static inline bool may_be_held(const void *block)
{
    return unlikely(__atomic_load_n(filter_byte(block), __ATOMIC_RELAXED));
}

static void count_in_filter(const void *block, int change)
{
    u8 *byte = filter_byte(block);
    for (u8 count; (count = LOAD(*byte)) != UINT8_MAX && !SWAP(*byte, count, count + change);)
        continue;
}

// Puts `to` in a slot of the block's bucket that has `from`.
static bool swap_slot(unsigned level, const void *block, const void *from, const void *to)
{
    unsigned bits = FIRST_LEVEL_BITS + 2 * level;
    const void **bucket =
        held_levels[level] + ((uintptr_t)block * 0x9e3779b97f4a7c15 >> (64 - bits)) * BUCKET_SLOTS;
    for (const void **slot = bucket; slot < bucket + BUCKET_SLOTS; slot++)
        if (LOAD(*slot) == from && SWAP(*slot, from, to))
            return true;
    return false;
}

static bool make_level(unsigned level)
{
    size_t size = sizeof(void *) * BUCKET_SLOTS << (FIRST_LEVEL_BITS + 2 * level);
    const void **slots = own_memory(size);
    if (slots && !SWAP(held_levels[level], NULL, slots))
        KERNEL(SYS_munmap, slots, size);
    return slots;
}

// False if there is no memory for it.
static bool held_add(const void *block)
{
    for (unsigned level = 0; level < LEVELS; level++) {
        if (!LOAD(held_levels[level]) && !make_level(level))
            break;
        if (swap_slot(level, block, NULL, block)) {
            count_in_filter(block, 1);
            return true;
        }
    }
    return false;
}

// False if it was not there.
static bool held_remove(const void *block)
{
    for (unsigned level = 0; level < LEVELS && LOAD(held_levels[level]); level++) {
        if (swap_slot(level, block, block, NULL)) {
            count_in_filter(block, -1);
            return true;
        }
    }
    return false;
}

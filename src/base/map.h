// A hash table from 64-bit keys to ids. Zero-initialise one.
//
// Things live in arrays and are named by their index; this finds the index. Pack a pair of ids
// into a key with pair_key(), and use an interner for anything longer.
#pragma once

#include "base/base.h"

struct map_slot {
    u64 key;
    u32 id; // NO_ID in a free slot
} __attribute__((packed, aligned(4)));

struct map {
    struct map_slot *slots;
    size_t count, mask;
};

void map_grow(struct map *map);
void map_remove(struct map *map, u64 key);
void map_clear(struct map *map);
void map_deinit(struct map *map);

static inline u64 pair_key(u32 high, u32 low)
{
    return (u64)high << 32 | low;
}

static inline u64 hash_u64(u64 key)
{
    unsigned __int128 product = (unsigned __int128)key * 0x9e3779b97f4a7c15;
    return (u64)(product >> 64) ^ (u64)product;
}

static inline struct map_slot *map_probe(const struct map *map, u64 key)
{
    size_t at = hash_u64(key) & map->mask;
    while (map->slots[at].id != NO_ID && map->slots[at].key != key)
        at = (at + 1) & map->mask;
    return &map->slots[at];
}

// The id stored under `key`, or NO_ID.
static inline u32 map_get(const struct map *map, u64 key)
{
    return map->slots ? map_probe(map, key)->id : NO_ID;
}

static inline struct map_slot *map_claim(struct map *map, u64 key)
{
    if (unlikely(map->count >= map->mask / 2))
        map_grow(map);
    struct map_slot *slot = map_probe(map, key);
    map->count += slot->id == NO_ID;
    slot->key = key;
    return slot;
}

static inline void map_set(struct map *map, u64 key, u32 id)
{
    map_claim(map, key)->id = id;
}

// The id stored under `key`, which becomes `fresh` if there was none.
static inline u32 map_intern(struct map *map, u64 key, u32 fresh)
{
    struct map_slot *slot = map_claim(map, key);
    if (slot->id == NO_ID)
        slot->id = fresh;
    return slot->id;
}

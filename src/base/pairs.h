// Gives each distinct pair of ids an id. It suits pairs in which most `first` values occur with
// only one `second`: that pair is found by indexing, which is far kinder to the cache than hashing.
// Zero-initialise it.
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct pair_slot {
    u32 second, id;
};

struct pairs {
    VEC(struct pair_slot) earliest; // by first
    struct map others;
};

// The id of the pair, which becomes `fresh` if it had none. `first` indexes an array, so it must be
// a densely numbered id and not NO_ID.
static inline u32 pairs_intern(struct pairs *pairs, u32 first, u32 second, u32 fresh)
{
    if (unlikely(first >= pairs->earliest.count))
        vec_extend(&pairs->earliest, (size_t)first + 256, 0xff);
    struct pair_slot *slot = &pairs->earliest.items[first];
    if (slot->id == NO_ID)
        *slot = (struct pair_slot){second, fresh};
    return slot->second == second ? slot->id
                                  : map_intern(&pairs->others, pair_key(first, second), fresh);
}

static inline void pairs_deinit(struct pairs *pairs)
{
    vec_free(&pairs->earliest);
    map_deinit(&pairs->others);
}

// Like an interner, but each entry has a reference count and is freed when that reaches zero. Its
// id is then given to a later entry. Zero-initialise a pool.
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct pool {
    VEC(struct pool_entry *) entries; // by id; NULL where that is free
    u32_vec free_ids;
    struct map by_hash;
};

// The one copy of the bytes, with a NUL after them, or NULL if there is none.
const char *pool_find(const struct pool *pool, const void *data, size_t size);
// The same, but makes the copy if there is none, and holds it. It stays valid until it has been
// released as often as it was held.
const char *pool_hold(struct pool *pool, const void *data, size_t size);
void pool_release(struct pool *pool, const char *copy);
u32 pool_id(const char *copy);
void pool_deinit(struct pool *pool);

static inline const char *pool_hold_text(struct pool *pool, const char *text)
{
    return pool_hold(pool, text, strlen(text));
}

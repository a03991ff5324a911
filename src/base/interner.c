#include "base/interner.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

u64 hash_bytes(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}

// Entries whose hashes collide take the following keys. Leaves `key` at the match or the free one.
static u32 find(const struct interner *interner, const void *data, size_t size, u64 *key)
{
    for (*key = hash_bytes(data, size);; ++*key) {
        u32 id = map_get(&interner->by_hash, *key);
        if (id == NO_ID)
            return NO_ID;
        const struct interned *entry = &interner->entries.items[id];
        if (entry->size == size && (size == 0 || memcmp(entry->data, data, size) == 0))
            return id;
    }
}

u32 interner_find(const struct interner *interner, const void *data, size_t size)
{
    u64 key;
    return find(interner, data, size, &key);
}

u32 intern_bytes(struct interner *interner, const void *data, size_t size)
{
    u64 key;
    u32 id = find(interner, data, size, &key);
    if (id == NO_ID) {
        id = interner->entries.count;
        map_set(&interner->by_hash, key, id);
        vec_push(&interner->entries,
                 (struct interned){arena_copy(&interner->arena, data, size), size});
    }
    return id;
}

void interner_deinit(struct interner *interner)
{
    vec_free(&interner->entries);
    map_deinit(&interner->by_hash);
    arena_deinit(&interner->arena);
}

#include "base/pool.h"

#include "base/interner.h"

#include <assert.h>

struct pool_entry {
    u32 id;
    u32 next; // with the same hash, or NO_ID
    size_t holders, size;
    char data[];
};

static struct pool_entry *entry_of(const char *copy)
{
    return (struct pool_entry *)(copy - offsetof(struct pool_entry, data));
}

u32 pool_id(const char *copy)
{
    return entry_of(copy)->id;
}

const char *pool_find(const struct pool *pool, const void *data, size_t size)
{
    for (u32 id = map_get(&pool->by_hash, hash_bytes(data, size)); id != NO_ID;) {
        const struct pool_entry *entry = pool->entries.items[id];
        if (entry->size == size && memcmp(entry->data, data, size) == 0)
            return entry->data;
        id = entry->next;
    }
    return NULL;
}

const char *pool_hold(struct pool *pool, const void *data, size_t size)
{
    const char *known = pool_find(pool, data, size);
    if (known) {
        entry_of(known)->holders++;
        return known;
    }
    u64 hash = hash_bytes(data, size);
    u32 id = pool->free_ids.count ? vec_pop(&pool->free_ids) : pool->entries.count;
    struct pool_entry *entry = xmalloc(sizeof *entry + size + 1);
    *entry = (struct pool_entry){id, map_get(&pool->by_hash, hash), .holders = 1, .size = size};
    memcpy(entry->data, data, size);
    entry->data[size] = '\0';
    map_set(&pool->by_hash, hash, id);
    vec_extend(&pool->entries, id + 1, 0);
    pool->entries.items[id] = entry;
    return entry->data;
}

void pool_release(struct pool *pool, const char *copy)
{
    struct pool_entry *entry = entry_of(copy);
    assert(pool->entries.items[entry->id] == entry);
    if (--entry->holders)
        return;
    u64 hash = hash_bytes(entry->data, entry->size);
    struct pool_entry *before = pool->entries.items[map_get(&pool->by_hash, hash)];
    if (before != entry) {
        while (before->next != entry->id)
            before = pool->entries.items[before->next];
        before->next = entry->next;
    } else if (entry->next != NO_ID) {
        map_set(&pool->by_hash, hash, entry->next);
    } else {
        map_remove(&pool->by_hash, hash);
    }
    pool->entries.items[entry->id] = NULL;
    vec_push(&pool->free_ids, entry->id);
    free(entry);
}

void pool_deinit(struct pool *pool)
{
    vec_each (entry, &pool->entries)
        free(*entry);
    vec_free(&pool->entries);
    vec_free(&pool->free_ids);
    map_deinit(&pool->by_hash);
}

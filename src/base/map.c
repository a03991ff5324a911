#include "base/map.h"

#include "base/memory.h"

void map_grow(struct map *map)
{
    size_t old_size = map->slots ? map->mask + 1 : 0, size = MAX(2 * old_size, 16);
    autofree struct map_slot *old = map->slots;
    map->slots = xreallocarray(NULL, size, sizeof *old);
    map->mask = size - 1;
    memset(map->slots, 0xff, size * sizeof *old);
    for (size_t i = 0; i < old_size; i++)
        if (old[i].id != NO_ID)
            *map_probe(map, old[i].key) = old[i];
}

void map_remove(struct map *map, u64 key)
{
    if (map_get(map, key) == NO_ID)
        return;
    // Later keys of the same run move back into the hole, unless that is before their home.
    size_t hole = map_probe(map, key) - map->slots;
    for (size_t at = hole; map->slots[at = (at + 1) & map->mask].id != NO_ID;) {
        size_t home = hash_u64(map->slots[at].key) & map->mask;
        if (((at - home) & map->mask) >= ((at - hole) & map->mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].id = NO_ID;
    map->count--;
}

void map_clear(struct map *map)
{
    if (map->count)
        memset(map->slots, 0xff, (map->mask + 1) * sizeof *map->slots);
    map->count = 0;
}

void map_deinit(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

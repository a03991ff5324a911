#include "symbols/space.h"

#include <assert.h>

// Puts `mapping`, if there is one, in place of the range, keeping what sticks out at either end.
static void replace(struct space *space, process_addr start, process_addr end,
                    const struct mapping *mapping)
{
    static _Atomic u64 changes;
    if (start >= end)
        return;
    space->stamp = ++changes;
    size_t first = vec_upper_bound(&space->mappings, end, start);
    size_t after = vec_upper_bound(&space->mappings, start, end - 1);
    vec_reserve(&space->mappings, space->mappings.count + 2);
    struct mapping *mappings = space->mappings.items, pieces[3];
    size_t count = 0;
    if (first < after && mappings[first].start < start) {
        pieces[count] = mappings[first];
        pieces[count++].end = start;
    }
    if (mapping)
        pieces[count++] = *mapping;
    if (first < after && mappings[after - 1].end > end) {
        pieces[count] = mappings[after - 1];
        pieces[count++].start = end;
    }
    memmove(mappings + first + count, mappings + after,
            (space->mappings.count - after) * sizeof *mappings);
    memcpy(mappings + first, pieces, count * sizeof *mappings);
    space->mappings.count += count - (after - first);
}

void space_map(struct space *space, const struct mapping *mapping)
{
    replace(space, mapping->start, mapping->end, mapping);
}

void space_unmap(struct space *space, process_addr start, process_addr end)
{
    replace(space, start, end, NULL);
}

void space_copy(struct space *to, const struct space *from)
{
    assert(to != from);
    to->mappings.count = 0;
    to->stamp = from->stamp;
    vec_reserve(&to->mappings, from->mappings.count);
    vec_each (mapping, &from->mappings)
        vec_push(&to->mappings, *mapping);
}

void space_deinit(struct space *space)
{
    vec_free(&space->mappings);
    space->stamp = 0;
}

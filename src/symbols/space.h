// An address space: which image is mapped where. Zero-initialise one.
#pragma once

#include "symbols/image.h"

struct mapping {
    process_addr start, end;
    u64 bias; // an address less this is the offset in the image
    struct image *image;
    bool executable;
};

struct space {
    VEC(struct mapping) mappings; // in order, and never overlapping
    size_t recent;                // the last one found
    u64 stamp; // new at each change, so spaces with the same stamp have the same files mapped
};

// Replaces whatever was in the range.
void space_map(struct space *space, const struct mapping *mapping);
void space_unmap(struct space *space, process_addr start, process_addr end);
void space_copy(struct space *to, const struct space *from);
void space_deinit(struct space *space);

// The mapping at an address, or NULL. Valid until the space changes.
static inline const struct mapping *space_find(struct space *space, process_addr address)
{
    const struct mapping *mappings = space->mappings.items;
    size_t at = space->recent;
    if (at >= space->mappings.count || address < mappings[at].start ||
        address >= mappings[at].end) {
        at = vec_upper_bound(&space->mappings, start, address);
        if (at == 0 || address >= mappings[--at].end)
            return NULL;
        space->recent = at;
    }
    return &mappings[at];
}

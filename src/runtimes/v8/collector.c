#include "runtimes/v8/collector.h"

#include "base/clock.h"

#include <errno.h>

enum {
    HEAP_PAGE = 256 * KIB,
    PAGE_IS_MARKING = 2, // among the flags, which are its first or its second word
    STAMP_MASK = 3,
    TRANSITIONS_MAX = 8,
};

// Collections that are closer than this make a collector busy, which it then stays for a while.
static const u64 CALM = 200 * MILLISECOND, BUSY_KEPT = 2 * SECOND;
// The time that four collections may take then, after which the stamp is as it was.
static const u64 FOUR_COLLECTIONS = 20 * MILLISECOND;

// Those of the map that functions start with, which lives as long as their global object.
static u64 find_descriptors(struct v8_heap *heap, u64 closure)
{
    if (!v8_closure_shared(heap, closure))
        return 0;
    heap->memory->failed = false;
    u64 map = v8_field(heap, closure, 0), meta_map = v8_field(heap, map, 0);
    for (int i = 0; i < TRANSITIONS_MAX && !heap->memory->failed; i++) {
        u64 earlier = v8_field(heap, map, MAP_BACK_POINTER);
        if (v8_field(heap, earlier, 0) != meta_map) {
            u64 descriptors = v8_field(heap, map, MAP_DESCRIPTORS);
            bool is_marked = v8_type(heap, descriptors) == heap->layout->descriptors_type &&
                             (u16)v8_field(heap, descriptors, DESCRIPTORS_COUNT);
            return is_marked ? descriptors : 0;
        }
        map = earlier;
    }
    return 0;
}

static struct v8_signs read_signs(struct v8_heap *heap, u64 descriptors)
{
    u64 header[2], page[2];
    remote_read(heap->memory, v8_field_address(descriptors, 0), header, sizeof header);
    remote_read(heap->memory, descriptors & -(u64)HEAP_PAGE, page, sizeof page);
    return (struct v8_signs){header[0], header[1] >> 32 & STAMP_MASK,
                             (page[0] | page[1]) & PAGE_IS_MARKING};
}

// How many may have ended since the last look: 0, 1, or more.
static u32 count_collections(const struct v8_collector *collector, struct v8_signs signs)
{
    struct v8_signs before = collector->signs;
    u32 stamps = (signs.stamp - before.stamp) & STAMP_MASK;
    if (signs.map != before.map)
        return 1;
    if (signs.is_marking) // so the latest stamp may be of one that has yet to end
        return collector->is_busy || stamps > 1 ? stamps : 0;
    return MAX(stamps, (u32)before.is_marking);
}

void v8_watch_collector(struct v8_collector *collector, struct v8_heap *heap, u64 closure, u64 now)
{
    if (collector->descriptors) {
        struct v8_signs signs = read_signs(heap, collector->descriptors);
        if (heap->memory->error == ESRCH)
            return;
        u32 count = count_collections(collector, signs);
        if (count) {
            if (count > 1 || (collector->collected_at && now - collector->collected_at < CALM))
                collector->busy_at = now;
            collector->collected_at = now;
        }
        if (count || (collector->is_busy && now - collector->seen_at > FOUR_COLLECTIONS))
            collector->descriptors = 0; // it may have moved
        collector->is_busy = collector->busy_at && now - collector->busy_at < BUSY_KEPT;
        collector->signs = signs;
    }
    if (!collector->descriptors) {
        if (collector->collected_at)
            collector->quiet_since = now;
        if ((collector->descriptors = find_descriptors(heap, closure)))
            collector->signs = read_signs(heap, collector->descriptors);
    }
    collector->seen_at = now;
}

#include "record/moved_text.h"

#include "symbols/elf/binary.h"
#include "symbols/jit/jit.h"

#include <sys/mman.h>
#include <unistd.h>

#define GAP_MAX (4 * MIB) // between a file's segments

static bool is_of_file(const struct mapping_record *mapping)
{
    return *mapping->path == '/' && !may_hold_moved_text(mapping->path);
}

static u64 page_of(u64 position)
{
    return position - position % getpagesize();
}

// How far the file is from its link addresses, if the mapping is of this segment.
static bool slide_by(const struct segment *segment, const struct mapping_record *mapping,
                     u64 *slide)
{
    *slide = mapping->start - (mapping->offset - segment->offset + segment->link_address);
    return mapping->offset >= page_of(segment->offset) &&
           mapping->offset < segment->offset + segment->size;
}

static bool fits(const struct binary *binary, const struct mapping_record *mapping, u64 slide)
{
    u64 its;
    vec_each (segment, &binary->segments)
        if (slide_by(segment, mapping, &its) && its == slide)
            return true;
    return false;
}

// Segments may share a page of the file, so one mapping alone does not settle it.
static bool find_slide(const struct binary *binary, const mapping_record_vec *all,
                       const struct mapping_record *known, u64 *slide)
{
    vec_each (segment, &binary->segments) {
        bool agreed = slide_by(segment, known, slide);
        vec_each (other, all)
            if (other->inode == known->inode && other->protection &&
                streq(other->path, known->path))
                agreed = agreed && fits(binary, other, *slide);
        if (agreed)
            return true;
    }
    return false;
}

static bool find_in_file(const mapping_record_vec *all, const struct mapping_record *copy,
                         const struct mapping_record *neighbour, struct mapping_record *text)
{
    autofree char *exact = xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, copy->pid,
                                     neighbour->start, neighbour->start + neighbour->size);
    autofree char *by_name = xasprintf("/proc/%d/root%s", copy->pid, neighbour->path);
    struct binary *binary = binary_open(exact) ?: binary_open(by_name);
    bool found = false;
    u64 slide;
    if (binary && find_slide(binary, all, neighbour, &slide)) {
        vec_each (segment, &binary->segments) {
            u64 loaded = segment->link_address + slide;
            u64 start = MAX(page_of(loaded), copy->start);
            u64 end = MIN(loaded + segment->size, copy->start + copy->size);
            if (!segment->executable || start >= end)
                continue;
            *text = *neighbour;
            text->start = start;
            text->size = end - start;
            text->offset = segment->offset + (start - loaded);
            text->protection = copy->protection;
            found = true;
        }
    }
    binary_destroy(binary);
    return found;
}

bool find_moved_text(const mapping_record_vec *all, size_t index, struct mapping_record *text)
{
    const struct mapping_record *copy = &all->items[index];
    if (!(copy->protection & PROT_EXEC) || !may_hold_moved_text(copy->path))
        return false;
    const struct mapping_record *before = index ? copy - 1 : NULL;
    const struct mapping_record *after = index + 1 < all->count ? copy + 1 : NULL;
    return (before && is_of_file(before) && copy->start - before->start - before->size <= GAP_MAX &&
            find_in_file(all, copy, before, text)) ||
           (after && is_of_file(after) && after->start - copy->start - copy->size <= GAP_MAX &&
            find_in_file(all, copy, after, text));
}

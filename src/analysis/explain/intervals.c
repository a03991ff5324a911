#include "analysis/explain/intervals.h"

void intervals_add(interval_set *set, u64 start, u64 end, u32 tag)
{
    if (start >= end)
        return;
    if (set->count && vec_last(set)->end == start && vec_last(set)->tag == tag)
        vec_last(set)->end = end;
    else
        vec_push(set, (struct tagged_interval){start, end, .tag = tag});
}

static int earliest_first(const void *left, const void *right)
{
    const struct tagged_interval *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->tag, b->tag);
}

void intervals_close(interval_set *set)
{
    vec_sort(set, earliest_first);
    size_t kept = 0;
    vec_each (next, set) {
        struct tagged_interval *last = kept ? &set->items[kept - 1] : NULL;
        if (last && next->start < last->end) {
            last->end = MAX(last->end, next->end);
        } else {
            next->before = last ? last->before + (last->end - last->start) : 0;
            set->items[kept++] = *next;
        }
    }
    set->count = kept;
}

const struct tagged_interval *intervals_before(const interval_set *set, u64 time)
{
    size_t count = time ? vec_upper_bound(set, start, time - 1) : 0;
    return count ? &set->items[count - 1] : NULL;
}

static u64 length_until(const interval_set *set, u64 time)
{
    const struct tagged_interval *last = intervals_before(set, time);
    return last ? last->before + (MIN(time, last->end) - last->start) : 0;
}

u64 intervals_within(const interval_set *set, u64 start, u64 end)
{
    return start < end ? length_until(set, end) - length_until(set, start) : 0;
}

void intervals_find_overlaps(interval_set *set, interval_set *overlaps)
{
    vec_sort(set, earliest_first);
    u64 reach = 0;
    vec_each (next, set) {
        intervals_add(overlaps, next->start, MIN(next->end, reach), 0);
        reach = MAX(reach, next->end);
    }
    intervals_close(overlaps);
}

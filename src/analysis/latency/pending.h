// Starts that wait for their ends. Under one key they form a stack, as recursive calls do.
// Zero-initialise it.
#pragma once

#include "base/map.h"
#include "base/vec.h"

// On which side of --above something took.
enum pace {
    PACE_FAST,
    PACE_SLOW,
    PACE_COUNT
};

struct start {
    u64 time;
    const char *comm;
    i32 pid, tid;
    u32 values; // what --by took from it
    stack_id stack;
    struct kept_fields *fields; // from malloc(), or NULL. It is the holder's to free
    u64 counted[PACE_COUNT];    // see insides.h
    u32 below;                  // private
};

struct pending {
    VEC(struct start) starts;
    u32_vec vacant;
    struct map top_by_key;
};

static inline size_t pending_count(const struct pending *pending)
{
    return pending->starts.count - pending->vacant.count;
}

static inline bool pending_has(const struct pending *pending, u64 key)
{
    return map_get(&pending->top_by_key, key) != NO_ID;
}

static inline void pending_push(struct pending *pending, u64 key, struct start start)
{
    u32 index = pending->vacant.count ? vec_pop(&pending->vacant) : pending->starts.count;
    vec_extend(&pending->starts, (size_t)index + 1, 0);
    start.below = map_get(&pending->top_by_key, key);
    pending->starts.items[index] = start;
    map_set(&pending->top_by_key, key, index);
}

static inline bool pending_pop(struct pending *pending, u64 key, struct start *start)
{
    u32 index = map_get(&pending->top_by_key, key);
    if (index == NO_ID)
        return false;
    *start = pending->starts.items[index];
    pending->starts.items[index].fields = NULL;
    vec_push(&pending->vacant, index);
    if (start->below == NO_ID)
        map_remove(&pending->top_by_key, key);
    else
        map_set(&pending->top_by_key, key, start->below);
    return true;
}

// Frees the starts. More may be added afterwards.
static inline void pending_deinit(struct pending *pending)
{
    vec_each (start, &pending->starts)
        free(start->fields);
    vec_free(&pending->starts);
    vec_free(&pending->vacant);
    map_deinit(&pending->top_by_key);
    *pending = (struct pending){0};
}

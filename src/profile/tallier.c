#include "profile/tallier.h"

#include "base/conveyor.h"

struct item {
    struct weight weight;
    u32 context, frame, depth;
    u32 stack[];
};

struct tallier {
    struct conveyor conveyor;
    bool at_once;

    // The rest belongs to the conveyor's thread.
    struct stacks stacks;
    tally_vec tallies;
    struct pairs places; // a sampled frame in a context
    u32 place_count;
    struct pairs by_stack, by_place;
};

static size_t item_size(size_t depth)
{
    return ALIGN_UP(offsetof(struct item, stack) + depth * sizeof(u32), _Alignof(struct item));
}

static u32 count_item(struct tallier *tallier, const struct item *item)
{
    u32 stack = stacks_intern(&tallier->stacks, item->stack, item->depth);
    u32 fresh = tallier->tallies.count;
    u32 place = pairs_intern(&tallier->places, item->frame, item->context, tallier->place_count);
    tallier->place_count += place == tallier->place_count;
    u32 id = stack == EMPTY_STACK ? pairs_intern(&tallier->by_place, place, 0, fresh)
                                  : pairs_intern(&tallier->by_stack, stack, place, fresh);
    if (id == fresh)
        vec_push(&tallier->tallies, (struct tally){item->context, item->frame, stack});
    weight_add(&tallier->tallies.items[id].weight, item->weight);
    return id;
}

static void count_batch(void *tallier, struct bytes batch)
{
    while (batch.left) {
        const struct item *item = (const struct item *)batch.at;
        count_item(tallier, item);
        get_bytes(&batch, item_size(item->depth));
    }
}

struct tallier *tallier_create(bool at_once)
{
    struct tallier *tallier = xmalloc(sizeof *tallier);
    *tallier = (struct tallier){{count_batch, tallier}, at_once};
    return tallier;
}

static struct item *next_item(struct tallier *tallier, size_t depth)
{
    return (struct item *)buffer_reserve(&tallier->conveyor.filling, item_size(depth));
}

u32 *tallier_stack(struct tallier *tallier, size_t depth)
{
    return next_item(tallier, depth)->stack;
}

u32 tallier_add(struct tallier *tallier, u32 context, u32 frame, size_t depth, struct weight weight)
{
    struct item *item = next_item(tallier, depth);
    item->weight = weight;
    item->context = context;
    item->frame = frame;
    item->depth = depth;
    if (tallier->at_once)
        return count_item(tallier, item);
    tallier->conveyor.filling.size += item_size(depth);
    conveyor_advance(&tallier->conveyor);
    return NO_ID;
}

void tallier_finish(struct tallier *tallier, struct profile *profile)
{
    conveyor_finish(&tallier->conveyor);
    stacks_close(&tallier->stacks);
    profile->stacks = tallier->stacks;
    profile->tallies = tallier->tallies;
    pairs_deinit(&tallier->places);
    pairs_deinit(&tallier->by_stack);
    pairs_deinit(&tallier->by_place);
    free(tallier);
}

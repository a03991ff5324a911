#include "profile/aggregator.h"

#include "base/work_queue.h"

struct queued_sample {
    struct weight weight;
    u32 context, frame, depth;
    u32 stack[];
};

struct aggregator {
    struct work_queue work_queue;
    bool at_once;

    // The rest belongs to the queue's thread.
    struct stacks stacks;
    tally_vec tallies;
    struct pairs places; // a sampled frame in a context
    u32 place_count;
    struct pairs by_stack, by_place;
};

static size_t item_size(size_t depth)
{
    return ALIGN_UP(offsetof(struct queued_sample, stack) + depth * sizeof(u32),
                    _Alignof(struct queued_sample));
}

static u32 count_item(struct aggregator *aggregator, const struct queued_sample *item)
{
    stack_id stack = stacks_intern(&aggregator->stacks, item->stack, item->depth);
    u32 fresh = aggregator->tallies.count;
    u32 place =
        pairs_intern(&aggregator->places, item->frame, item->context, aggregator->place_count);
    aggregator->place_count += place == aggregator->place_count;
    u32 id = stack == EMPTY_STACK ? pairs_intern(&aggregator->by_place, place, 0, fresh)
                                  : pairs_intern(&aggregator->by_stack, stack, place, fresh);
    if (id == fresh)
        vec_push(&aggregator->tallies, (struct tally){item->context, item->frame, stack});
    weight_add(&aggregator->tallies.items[id].weight, item->weight);
    return id;
}

static void count_batch(void *aggregator, struct bytes batch)
{
    while (batch.left) {
        const struct queued_sample *item = (const struct queued_sample *)batch.at;
        count_item(aggregator, item);
        get_bytes(&batch, item_size(item->depth));
    }
}

struct aggregator *aggregator_create(bool at_once)
{
    struct aggregator *aggregator = xmalloc(sizeof *aggregator);
    *aggregator = (struct aggregator){{count_batch, aggregator}, at_once};
    return aggregator;
}

static struct queued_sample *next_item(struct aggregator *aggregator, size_t depth)
{
    return (struct queued_sample *)buffer_reserve(&aggregator->work_queue.filling,
                                                  item_size(depth));
}

u32 *aggregator_stack(struct aggregator *aggregator, size_t depth)
{
    return next_item(aggregator, depth)->stack;
}

u32 aggregator_add(struct aggregator *aggregator, u32 context, frame_id frame, size_t depth,
                   struct weight weight)
{
    struct queued_sample *item = next_item(aggregator, depth);
    item->weight = weight;
    item->context = context;
    item->frame = frame;
    item->depth = depth;
    if (aggregator->at_once)
        return count_item(aggregator, item);
    aggregator->work_queue.filling.size += item_size(depth);
    work_queue_advance(&aggregator->work_queue);
    return NO_ID;
}

void aggregator_finish(struct aggregator *aggregator, struct profile *profile)
{
    work_queue_finish(&aggregator->work_queue);
    stacks_close(&aggregator->stacks);
    profile->stacks = aggregator->stacks;
    profile->tallies = aggregator->tallies;
    pairs_deinit(&aggregator->places);
    pairs_deinit(&aggregator->by_stack);
    pairs_deinit(&aggregator->by_place);
    free(aggregator);
}

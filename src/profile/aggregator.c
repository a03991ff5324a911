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
    u32_vec first_by_stack;
    struct pairs places; // a sampled frame in a context
    u32 place_count;
    struct pairs by_stack, by_place;
};

static size_t item_size(size_t depth)
{
    return ALIGN_UP(offsetof(struct queued_sample, stack) + depth * sizeof(u32),
                    _Alignof(struct queued_sample));
}

struct aggregator_size aggregator_size(const struct aggregator *aggregator)
{
    return (struct aggregator_size){aggregator->stacks.nodes.count, aggregator->tallies.count};
}

struct stacks *aggregator_stacks(struct aggregator *aggregator)
{
    return &aggregator->stacks;
}

// A stack nearly always has one tally, whose frame is its top.
u32 aggregator_add_tally(struct aggregator *aggregator, const struct tally *tally)
{
    u32 fresh = aggregator->tallies.count, id = NO_ID;
    if (tally->stack != EMPTY_STACK) {
        if (unlikely(tally->stack >= aggregator->first_by_stack.count))
            vec_extend(&aggregator->first_by_stack, (size_t)tally->stack + 256, 0xff);
        u32 *first = &aggregator->first_by_stack.items[tally->stack];
        id = *first = MIN(*first, fresh);
    }
    const struct tally *known = id < fresh ? &aggregator->tallies.items[id] : NULL;
    if (id == NO_ID ||
        (known && (known->frame != tally->frame || known->context != tally->context))) {
        u32 place = pairs_intern(&aggregator->places, tally->frame, tally->context,
                                 aggregator->place_count);
        aggregator->place_count += place == aggregator->place_count;
        id = known ? pairs_intern(&aggregator->by_stack, tally->stack, place, fresh)
                   : pairs_intern(&aggregator->by_place, place, 0, fresh);
    }
    if (id == fresh)
        vec_push(&aggregator->tallies, *tally);
    else
        weight_add(&aggregator->tallies.items[id].weight, tally->weight);
    return id;
}

static u32 count_item(struct aggregator *aggregator, const struct queued_sample *item)
{
    stack_id stack = stacks_intern(&aggregator->stacks, item->stack, item->depth);
    return aggregator_add_tally(aggregator,
                                &(struct tally){item->context, item->frame, stack, item->weight});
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
    vec_free(&aggregator->first_by_stack);
    pairs_deinit(&aggregator->places);
    pairs_deinit(&aggregator->by_stack);
    pairs_deinit(&aggregator->by_place);
    free(aggregator);
}

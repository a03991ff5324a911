#include "analysis/call_tree.h"

// The cursors that belong to a node that is still to be expanded.
struct range {
    u32 first, count;
};

struct candidate {
    struct range range;
    struct weight total;
    u32 label;
};

struct grower {
    struct call_tree *tree;
    const struct call_tree_options *options;
    VEC(struct range) ranges; // one for each node
    VEC(struct candidate) candidates;
    VEC(struct cursor) spare;
    struct map by_label;
};

// Moves all the cursors along for as long as they agree. One at a time, to stay in the cache.
static void take_run(struct grower *grower, struct branch_node *node, struct range range)
{
    struct cursor *cursors = grower->tree->cursors.items + range.first;
    ptrdiff_t stride = grower->options->callers_first ? 1 : -1;
    u32 length = cursors->left;
    for (const struct cursor *other = cursors + 1; length > 1 && other < cursors + range.count;
         other++) {
        u32 same = 1, most = MIN(length, other->left);
        while (same < most && other->label[stride * same] == cursors->label[stride * same])
            same++;
        length = same;
    }
    node->first_label = grower->tree->labels.count;
    node->label_count = length;
    for (u32 i = 0; i < length; i++)
        vec_push(&grower->tree->labels, cursors->label[stride * i]);
    for (struct cursor *cursor = cursors; cursor < cursors + range.count; cursor++)
        if (cursor->left -= length)
            cursor->label += stride * length;
}

// Groups the cursors that go on by their next label, and adds up those that end.
static void split(struct grower *grower, struct branch_node *node, struct range range)
{
    struct cursor *cursors = grower->tree->cursors.items;
    grower->candidates.count = grower->spare.count = 0;
    for (struct cursor *cursor = cursors + range.first;
         cursor < cursors + range.first + range.count; cursor++) {
        if (cursor->left == 0) {
            weight_add(&node->self, cursor->weight);
            continue;
        }
        cursor->next = map_intern(&grower->by_label, *cursor->label, grower->candidates.count);
        if (cursor->next == grower->candidates.count)
            vec_push(&grower->candidates, (struct candidate){.label = *cursor->label});
        grower->candidates.items[cursor->next].range.count++;
        weight_add(&grower->candidates.items[cursor->next].total, cursor->weight);
        vec_push(&grower->spare, *cursor);
    }
    vec_each (candidate, &grower->candidates) {
        map_remove(&grower->by_label, candidate->label);
        candidate->range.first = range.first;
        range.first += candidate->range.count;
        candidate->range.count = 0;
    }
    vec_each (cursor, &grower->spare) {
        struct range *place = &grower->candidates.items[cursor->next].range;
        cursors[place->first + place->count++] = *cursor;
    }
}

static int heaviest_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return COMPARE(b->total.period, a->total.period) ?: COMPARE(a->label, b->label);
}

static void expand(struct grower *grower, u32 id)
{
    struct call_tree *tree = grower->tree;
    struct branch_node node = tree->nodes.items[id];
    if (id)
        take_run(grower, &node, grower->ranges.items[id]);
    split(grower, &node, grower->ranges.items[id]);
    vec_sort(&grower->candidates, heaviest_first);
    u64 by_share =
        (u64)((double)(node.total.period - node.self.period) * grower->options->least_share / 100);
    node.first_child = tree->nodes.count;
    vec_each (candidate, &grower->candidates) {
        if (candidate->total.period < MAX(grower->options->least, by_share))
            break;
        vec_push(&tree->nodes, (struct branch_node){.parent = id, .total = candidate->total});
        vec_push(&grower->ranges, candidate->range);
        node.child_count++;
    }
    tree->nodes.items[id] = node;
}

void call_tree_build(struct call_tree *tree, const struct call_tree_options *options)
{
    struct grower grower = {tree, options};
    tree->nodes.count = tree->labels.count = 0;
    struct branch_node *root = vec_push(&tree->nodes, (struct branch_node){.parent = NO_ID});
    vec_each (cursor, &tree->cursors)
        weight_add(&root->total, cursor->weight);
    vec_push(&grower.ranges, (struct range){0, tree->cursors.count});
    for (u32 id = 0; id < tree->nodes.count; id++)
        expand(&grower, id);
    vec_free(&grower.ranges);
    vec_free(&grower.candidates);
    vec_free(&grower.spare);
    map_deinit(&grower.by_label);
}

void call_tree_deinit(struct call_tree *tree)
{
    vec_free(&tree->cursors);
    vec_free(&tree->nodes);
    vec_free(&tree->labels);
}

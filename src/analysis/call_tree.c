#include "analysis/call_tree.h"

// Consecutive visits that have come to the same node.
struct cursor {
    u32 node;
    u32 first, end;
    u32 label; // of its node; for a while in branch_out(), the number of its bundle
};

typedef VEC(struct cursor) cursor_vec;

// The cursors that have the same label next, and so may become a branch.
struct bundle {
    u32 label;
    u32 first, count; // in `waiting`
    u32 number;       // in the order that they were found
    struct weight total;
};

struct tree_builder {
    struct call_tree *tree;
    const struct call_tree_options *options;
    const struct forest_node *forest;
    const struct visit *visits;
    struct weight *before; // the sum of the visits before each
    cursor_vec here, next, waiting;
    u32_vec place_by_bundle;
    VEC(struct bundle) bundles, by_node;
    struct map bundle_by_label;
};

static inline struct weight weight_of(const struct tree_builder *tree_builder, u32 first, u32 end)
{
    return (struct weight){tree_builder->before[end].samples - tree_builder->before[first].samples,
                           tree_builder->before[end].period - tree_builder->before[first].period};
}

// The first of a cursor's visits that ends at `node` or after it.
static u32 first_from(const struct tree_builder *tree_builder, struct cursor cursor, u32 node)
{
    if (tree_builder->visits[cursor.end - 1].last < node)
        return cursor.end;
    while (cursor.first < cursor.end && tree_builder->visits[cursor.first].last < node) {
        u32 middle = cursor.first + (cursor.end - cursor.first) / 2;
        if (tree_builder->visits[middle].last < node)
            cursor.first = middle + 1;
        else
            cursor.end = middle;
    }
    return cursor.first;
}

// These two move cursors one call on, into `next`, and return the weight that goes no further.
static struct weight go_to_callers(struct tree_builder *tree_builder, const struct cursor *cursors,
                                   size_t count)
{
    const struct forest_node *forest = tree_builder->forest;
    struct weight ended = {0};
    vec_reserve(&tree_builder->next, count);
    struct cursor *next = tree_builder->next.items;
    for (const struct cursor *cursor = cursors; cursor < cursors + count; cursor++) {
        u32 parent = forest[cursor->node].parent;
        if (parent == NO_ID)
            weight_add(&ended, weight_of(tree_builder, cursor->first, cursor->end));
        else
            *next++ = (struct cursor){parent, cursor->first, cursor->end, forest[parent].label};
    }
    tree_builder->next.count = next - tree_builder->next.items;
    return ended;
}

static struct weight go_to_callees(struct tree_builder *tree_builder, const struct cursor *cursors,
                                   size_t count)
{
    const struct forest_node *forest = tree_builder->forest;
    struct weight ended = {0};
    tree_builder->next.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct cursor cursor = cursors[i];
        u32 child = cursor.node + 1, going_on = first_from(tree_builder, cursor, child);
        weight_add(&ended, weight_of(tree_builder, cursor.first, going_on));
        for (cursor.first = going_on; cursor.first < cursor.end;) {
            while (forest[child].end <= tree_builder->visits[cursor.first].last)
                child = forest[child].end;
            u32 end = first_from(tree_builder, cursor, forest[child].end);
            vec_push(&tree_builder->next,
                     (struct cursor){child, cursor.first, end, forest[child].label});
            cursor.first = end;
        }
    }
    return ended;
}

static bool all_agree(const struct tree_builder *tree_builder)
{
    vec_each (cursor, &tree_builder->next)
        if (cursor->label != tree_builder->next.items->label)
            return false;
    return tree_builder->next.count > 0;
}

// Takes labels for as long as the node's cursors keep together, and leaves them in `next`.
static void take_run(struct tree_builder *tree_builder, struct branch_node *node,
                     struct bundle bundle)
{
    node->first_label = tree_builder->tree->labels.count;
    const struct cursor *cursors = tree_builder->waiting.items + bundle.first;
    for (size_t count = bundle.count;;) {
        vec_push(&tree_builder->tree->labels, tree_builder->forest[cursors->node].label);
        node->label_count++;
        node->self = (tree_builder->options->callers_first ? go_to_callees : go_to_callers)(
            tree_builder, cursors, count);
        if (node->self.samples || !all_agree(tree_builder))
            return;
        cursor_vec spent = tree_builder->here;
        tree_builder->here = tree_builder->next;
        tree_builder->next = spent;
        cursors = tree_builder->here.items;
        count = tree_builder->here.count;
    }
}

static int heaviest_first(const void *left, const void *right)
{
    const struct bundle *a = left, *b = right;
    return COMPARE(b->total.period, a->total.period) ?: COMPARE(a->label, b->label);
}

static void weigh_bundles(struct tree_builder *tree_builder)
{
    struct map *by_label = &tree_builder->bundle_by_label;
    tree_builder->bundles.count = 0;
    struct cursor *cursor = tree_builder->next.items;
    for (size_t left = tree_builder->next.count; left; left--, cursor++) {
        u32 number = map_get(by_label, cursor->label);
        if (unlikely(number == NO_ID)) {
            map_set(by_label, cursor->label, number = tree_builder->bundles.count);
            vec_push(&tree_builder->bundles, (struct bundle){cursor->label, .number = number});
        }
        struct bundle *bundle = &tree_builder->bundles.items[cursor->label = number];
        bundle->count++;
        weight_add(&bundle->total, weight_of(tree_builder, cursor->first, cursor->end));
    }
    vec_each (bundle, &tree_builder->bundles)
        map_remove(by_label, bundle->label);
}

// Makes a child of each bundle in `next` that is heavy enough, and files its cursors away.
static void branch_out(struct tree_builder *tree_builder, struct branch_node *node, u32 id)
{
    weigh_bundles(tree_builder);
    u32_vec *places = &tree_builder->place_by_bundle;
    places->count = 0;
    vec_extend(places, tree_builder->bundles.count, 0xff);
    u64 by_share = (u64)((double)(node->total.period - node->self.period) *
                         tree_builder->options->least_share / 100);
    size_t heavy = 0;
    vec_each (bundle, &tree_builder->bundles)
        if (bundle->total.period >= MAX(tree_builder->options->least, by_share))
            tree_builder->bundles.items[heavy++] = *bundle;
    node->child_count = tree_builder->bundles.count = heavy;
    node->first_child = tree_builder->tree->nodes.count;
    vec_sort(&tree_builder->bundles, heaviest_first);
    cursor_vec *waiting = &tree_builder->waiting;
    vec_each (bundle, &tree_builder->bundles) {
        places->items[bundle->number] = bundle->first = waiting->count;
        waiting->count += bundle->count;
        vec_push(&tree_builder->by_node, *bundle);
        vec_push(&tree_builder->tree->nodes,
                 (struct branch_node){.parent = id, .total = bundle->total});
    }
    vec_reserve(waiting, waiting->count);
    const struct cursor *cursor = tree_builder->next.items;
    for (size_t left = heavy ? tree_builder->next.count : 0; left; left--, cursor++)
        if (places->items[cursor->label] != NO_ID)
            waiting->items[places->items[cursor->label]++] = *cursor;
}

// Nodes are taken in the order that their cursors were filed, so the room of those before is free.
static void reuse_room(struct tree_builder *tree_builder, u32 id)
{
    cursor_vec *waiting = &tree_builder->waiting;
    size_t spent = tree_builder->by_node.items[id].first;
    if (spent < MIB / sizeof *waiting->items || 2 * spent < waiting->count)
        return;
    memmove(waiting->items, waiting->items + spent,
            (waiting->count -= spent) * sizeof *waiting->items);
    for (; id < tree_builder->by_node.count; id++)
        tree_builder->by_node.items[id].first -= spent;
}

static void start(struct tree_builder *tree_builder, const struct forest_path *paths, u32 count)
{
    vec_reserve(&tree_builder->next, count);
    struct cursor *cursors = tree_builder->next.items;
    struct weight sum = tree_builder->before[0] = (struct weight){0};
    size_t found = 0;
    for (u32 i = 0; i < count; i++) {
        const struct visit *visit = &tree_builder->visits[i];
        u32 node = tree_builder->options->callers_first ? visit->outermost : visit->innermost;
        weight_add(&sum, paths[visit->path].weight);
        tree_builder->before[i + 1] = sum;
        if (i == 0 || cursors[found - 1].node != node)
            cursors[found++] = (struct cursor){node, i, .label = tree_builder->forest[node].label};
        cursors[found - 1].end = i + 1;
    }
    tree_builder->next.count = found;
    vec_push(&tree_builder->tree->nodes, (struct branch_node){.parent = NO_ID, .total = sum});
    vec_push(&tree_builder->by_node, (struct bundle){0});
}

void call_tree_build(struct call_tree *tree, const struct forest_node *forest,
                     const struct forest_path *paths, const struct visit *visits, u32 count,
                     const struct call_tree_options *options)
{
    struct tree_builder tree_builder = {
        tree, options, forest, visits, xreallocarray(NULL, count + 1, sizeof *tree_builder.before)};
    tree->nodes.count = tree->labels.count = 0;
    start(&tree_builder, paths, count);
    for (u32 id = 0; id < tree->nodes.count; id++) {
        struct branch_node node = tree->nodes.items[id];
        if (id) {
            reuse_room(&tree_builder, id);
            take_run(&tree_builder, &node, tree_builder.by_node.items[id]);
        }
        branch_out(&tree_builder, &node, id);
        tree->nodes.items[id] = node;
    }
    free(tree_builder.before);
    vec_free(&tree_builder.here);
    vec_free(&tree_builder.next);
    vec_free(&tree_builder.waiting);
    vec_free(&tree_builder.bundles);
    vec_free(&tree_builder.by_node);
    map_deinit(&tree_builder.bundle_by_label);
    vec_free(&tree_builder.place_by_bundle);
}

void call_tree_deinit(struct call_tree *tree)
{
    vec_free(&tree->nodes);
    vec_free(&tree->labels);
}

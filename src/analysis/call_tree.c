#include "analysis/call_tree.h"

// Consecutive visits that have come to the same node.
struct cursor {
    u32 node;
    u32 first, end;
};

typedef VEC(struct cursor) cursor_vec;

// The cursors that have the same label next, and so may become a branch.
struct bundle {
    u32 label;
    u32 first, count; // in `waiting`
    struct weight total;
};

struct grower {
    struct call_tree *tree;
    const struct call_tree_options *options;
    const struct forest_node *forest;
    const struct visit *visits;
    struct weight *before; // the sum of the visits before each
    cursor_vec here, next, waiting;
    VEC(struct bundle) bundles, by_node;
    struct map bundle_by_label;
};

static struct weight weight_of(const struct grower *grower, u32 first, u32 end)
{
    return (struct weight){grower->before[end].samples - grower->before[first].samples,
                           grower->before[end].period - grower->before[first].period};
}

// The first of a cursor's visits that ends at `node` or after it.
static u32 first_from(const struct grower *grower, struct cursor cursor, u32 node)
{
    if (grower->visits[cursor.end - 1].last < node)
        return cursor.end;
    while (cursor.first < cursor.end && grower->visits[cursor.first].last < node) {
        u32 middle = cursor.first + (cursor.end - cursor.first) / 2;
        if (grower->visits[middle].last < node)
            cursor.first = middle + 1;
        else
            cursor.end = middle;
    }
    return cursor.first;
}

// Moves a cursor one call on, into `next`. Returns the weight that goes no further.
static struct weight advance(struct grower *grower, struct cursor cursor)
{
    const struct forest_node *forest = grower->forest;
    if (!grower->options->callers_first) {
        if ((cursor.node = forest[cursor.node].parent) == NO_ID)
            return weight_of(grower, cursor.first, cursor.end);
        vec_push(&grower->next, cursor);
        return (struct weight){0};
    }
    u32 child = cursor.node + 1, going_on = first_from(grower, cursor, child);
    struct weight ended = weight_of(grower, cursor.first, going_on);
    for (cursor.first = going_on; cursor.first < cursor.end;) {
        while (forest[child].end <= grower->visits[cursor.first].last)
            child = forest[child].end;
        cursor.first =
            vec_push(&grower->next, (struct cursor){child, cursor.first,
                                                    first_from(grower, cursor, forest[child].end)})
                ->end;
    }
    return ended;
}

static bool all_agree(const struct grower *grower)
{
    vec_each (cursor, &grower->next)
        if (grower->forest[cursor->node].label != grower->forest[grower->next.items->node].label)
            return false;
    return grower->next.count > 0;
}

// Takes labels for as long as the node's cursors keep together, and leaves them in `next`.
static void take_run(struct grower *grower, struct branch_node *node, struct bundle bundle)
{
    node->first_label = grower->tree->labels.count;
    grower->next.count = 0;
    for (u32 i = 0; i < bundle.count; i++)
        vec_push(&grower->next, grower->waiting.items[bundle.first + i]);
    do {
        cursor_vec spent = grower->here;
        grower->here = grower->next;
        grower->next = spent;
        grower->next.count = 0;
        vec_push(&grower->tree->labels, grower->forest[grower->here.items->node].label);
        node->label_count++;
        vec_each (cursor, &grower->here)
            weight_add(&node->self, advance(grower, *cursor));
    } while (node->self.samples == 0 && all_agree(grower));
}

static int heaviest_first(const void *left, const void *right)
{
    const struct bundle *a = left, *b = right;
    return COMPARE(b->total.period, a->total.period) ?: COMPARE(a->label, b->label);
}

// Makes a child of each bundle in `next` that is heavy enough, and files its cursors away.
static void branch_out(struct grower *grower, struct branch_node *node, u32 id)
{
    struct map *by_label = &grower->bundle_by_label;
    grower->bundles.count = 0;
    vec_each (cursor, &grower->next) {
        u32 label = grower->forest[cursor->node].label;
        u32 index = map_intern(by_label, label, grower->bundles.count);
        if (index == grower->bundles.count)
            vec_push(&grower->bundles, (struct bundle){label});
        grower->bundles.items[index].count++;
        weight_add(&grower->bundles.items[index].total,
                   weight_of(grower, cursor->first, cursor->end));
    }
    u64 by_share = (u64)((double)(node->total.period - node->self.period) *
                         grower->options->least_share / 100);
    size_t heavy = 0;
    vec_each (bundle, &grower->bundles) {
        map_remove(by_label, bundle->label);
        if (bundle->total.period >= MAX(grower->options->least, by_share))
            grower->bundles.items[heavy++] = *bundle;
    }
    node->child_count = grower->bundles.count = heavy;
    node->first_child = grower->tree->nodes.count;
    vec_sort(&grower->bundles, heaviest_first);
    vec_each (bundle, &grower->bundles) {
        map_set(by_label, bundle->label, grower->by_node.count);
        vec_push(&grower->by_node, (struct bundle){.first = grower->waiting.count});
        vec_push(&grower->tree->nodes, (struct branch_node){.parent = id, .total = bundle->total});
        vec_extend(&grower->waiting, grower->waiting.count + bundle->count, 0);
    }
    for (size_t i = 0; heavy && i < grower->next.count; i++) {
        u32 child = map_get(by_label, grower->forest[grower->next.items[i].node].label);
        struct bundle *bundle = child == NO_ID ? NULL : &grower->by_node.items[child];
        if (bundle)
            grower->waiting.items[bundle->first + bundle->count++] = grower->next.items[i];
    }
    vec_each (bundle, &grower->bundles)
        map_remove(by_label, bundle->label);
}

static void start(struct grower *grower, const struct forest_path *paths, u32 count)
{
    for (u32 i = 0; i < count; i++) {
        const struct visit *visit = &grower->visits[i];
        u32 node = grower->options->callers_first ? visit->outermost : visit->innermost;
        grower->before[i + 1] = grower->before[i];
        weight_add(&grower->before[i + 1], paths[visit->path].weight);
        if (i == 0 || vec_last(&grower->next)->node != node)
            vec_push(&grower->next, (struct cursor){node, i});
        vec_last(&grower->next)->end = i + 1;
    }
    vec_push(&grower->tree->nodes,
             (struct branch_node){.parent = NO_ID, .total = grower->before[count]});
    vec_push(&grower->by_node, (struct bundle){0});
}

void call_tree_build(struct call_tree *tree, const struct forest_node *forest,
                     const struct forest_path *paths, const struct visit *visits, u32 count,
                     const struct call_tree_options *options)
{
    struct grower grower = {tree, options, forest, visits,
                            xcalloc(count + 1, sizeof *grower.before)};
    tree->nodes.count = tree->labels.count = 0;
    start(&grower, paths, count);
    for (u32 id = 0; id < tree->nodes.count; id++) {
        struct branch_node node = tree->nodes.items[id];
        if (id)
            take_run(&grower, &node, grower.by_node.items[id]);
        branch_out(&grower, &node, id);
        tree->nodes.items[id] = node;
    }
    free(grower.before);
    vec_free(&grower.here);
    vec_free(&grower.next);
    vec_free(&grower.waiting);
    vec_free(&grower.bundles);
    vec_free(&grower.by_node);
    map_deinit(&grower.bundle_by_label);
}

void call_tree_deinit(struct call_tree *tree)
{
    vec_free(&tree->nodes);
    vec_free(&tree->labels);
}

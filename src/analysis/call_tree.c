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

struct tree_builder {
    struct call_tree *tree;
    const struct call_tree_options *options;
    const struct forest_node *forest;
    const struct visit *visits;
    struct weight *before; // the sum of the visits before each
    cursor_vec here, next, waiting;
    VEC(struct bundle) bundles, by_node;
    struct map bundle_by_label;
};

static struct weight weight_of(const struct tree_builder *tree_builder, u32 first, u32 end)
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

// Moves a cursor one call on, into `next`. Returns the weight that goes no further.
static struct weight advance(struct tree_builder *tree_builder, struct cursor cursor)
{
    const struct forest_node *forest = tree_builder->forest;
    if (!tree_builder->options->callers_first) {
        if ((cursor.node = forest[cursor.node].parent) == NO_ID)
            return weight_of(tree_builder, cursor.first, cursor.end);
        vec_push(&tree_builder->next, cursor);
        return (struct weight){0};
    }
    u32 child = cursor.node + 1, going_on = first_from(tree_builder, cursor, child);
    struct weight ended = weight_of(tree_builder, cursor.first, going_on);
    for (cursor.first = going_on; cursor.first < cursor.end;) {
        while (forest[child].end <= tree_builder->visits[cursor.first].last)
            child = forest[child].end;
        cursor.first =
            vec_push(&tree_builder->next,
                     (struct cursor){child, cursor.first,
                                     first_from(tree_builder, cursor, forest[child].end)})
                ->end;
    }
    return ended;
}

static bool all_agree(const struct tree_builder *tree_builder)
{
    vec_each (cursor, &tree_builder->next)
        if (tree_builder->forest[cursor->node].label !=
            tree_builder->forest[tree_builder->next.items->node].label)
            return false;
    return tree_builder->next.count > 0;
}

// Takes labels for as long as the node's cursors keep together, and leaves them in `next`.
static void take_run(struct tree_builder *tree_builder, struct branch_node *node,
                     struct bundle bundle)
{
    node->first_label = tree_builder->tree->labels.count;
    tree_builder->next.count = 0;
    for (u32 i = 0; i < bundle.count; i++)
        vec_push(&tree_builder->next, tree_builder->waiting.items[bundle.first + i]);
    do {
        cursor_vec spent = tree_builder->here;
        tree_builder->here = tree_builder->next;
        tree_builder->next = spent;
        tree_builder->next.count = 0;
        vec_push(&tree_builder->tree->labels,
                 tree_builder->forest[tree_builder->here.items->node].label);
        node->label_count++;
        vec_each (cursor, &tree_builder->here)
            weight_add(&node->self, advance(tree_builder, *cursor));
    } while (node->self.samples == 0 && all_agree(tree_builder));
}

static int heaviest_first(const void *left, const void *right)
{
    const struct bundle *a = left, *b = right;
    return COMPARE(b->total.period, a->total.period) ?: COMPARE(a->label, b->label);
}

// Makes a child of each bundle in `next` that is heavy enough, and files its cursors away.
static void branch_out(struct tree_builder *tree_builder, struct branch_node *node, u32 id)
{
    struct map *by_label = &tree_builder->bundle_by_label;
    tree_builder->bundles.count = 0;
    vec_each (cursor, &tree_builder->next) {
        u32 label = tree_builder->forest[cursor->node].label;
        u32 index = map_intern(by_label, label, tree_builder->bundles.count);
        if (index == tree_builder->bundles.count)
            vec_push(&tree_builder->bundles, (struct bundle){label});
        tree_builder->bundles.items[index].count++;
        weight_add(&tree_builder->bundles.items[index].total,
                   weight_of(tree_builder, cursor->first, cursor->end));
    }
    u64 by_share = (u64)((double)(node->total.period - node->self.period) *
                         tree_builder->options->least_share / 100);
    size_t heavy = 0;
    vec_each (bundle, &tree_builder->bundles) {
        map_remove(by_label, bundle->label);
        if (bundle->total.period >= MAX(tree_builder->options->least, by_share))
            tree_builder->bundles.items[heavy++] = *bundle;
    }
    node->child_count = tree_builder->bundles.count = heavy;
    node->first_child = tree_builder->tree->nodes.count;
    vec_sort(&tree_builder->bundles, heaviest_first);
    vec_each (bundle, &tree_builder->bundles) {
        map_set(by_label, bundle->label, tree_builder->by_node.count);
        vec_push(&tree_builder->by_node, (struct bundle){.first = tree_builder->waiting.count});
        vec_push(&tree_builder->tree->nodes,
                 (struct branch_node){.parent = id, .total = bundle->total});
        vec_extend(&tree_builder->waiting, tree_builder->waiting.count + bundle->count, 0);
    }
    for (size_t i = 0; heavy && i < tree_builder->next.count; i++) {
        u32 child = map_get(by_label, tree_builder->forest[tree_builder->next.items[i].node].label);
        struct bundle *bundle = child == NO_ID ? NULL : &tree_builder->by_node.items[child];
        if (bundle)
            tree_builder->waiting.items[bundle->first + bundle->count++] =
                tree_builder->next.items[i];
    }
    vec_each (bundle, &tree_builder->bundles)
        map_remove(by_label, bundle->label);
}

static void start(struct tree_builder *tree_builder, const struct forest_path *paths, u32 count)
{
    for (u32 i = 0; i < count; i++) {
        const struct visit *visit = &tree_builder->visits[i];
        u32 node = tree_builder->options->callers_first ? visit->outermost : visit->innermost;
        tree_builder->before[i + 1] = tree_builder->before[i];
        weight_add(&tree_builder->before[i + 1], paths[visit->path].weight);
        if (i == 0 || vec_last(&tree_builder->next)->node != node)
            vec_push(&tree_builder->next, (struct cursor){node, i});
        vec_last(&tree_builder->next)->end = i + 1;
    }
    vec_push(&tree_builder->tree->nodes,
             (struct branch_node){.parent = NO_ID, .total = tree_builder->before[count]});
    vec_push(&tree_builder->by_node, (struct bundle){0});
}

void call_tree_build(struct call_tree *tree, const struct forest_node *forest,
                     const struct forest_path *paths, const struct visit *visits, u32 count,
                     const struct call_tree_options *options)
{
    struct tree_builder tree_builder = {tree, options, forest, visits,
                                        xcalloc(count + 1, sizeof *tree_builder.before)};
    tree->nodes.count = tree->labels.count = 0;
    start(&tree_builder, paths, count);
    for (u32 id = 0; id < tree->nodes.count; id++) {
        struct branch_node node = tree->nodes.items[id];
        if (id)
            take_run(&tree_builder, &node, tree_builder.by_node.items[id]);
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
}

void call_tree_deinit(struct call_tree *tree)
{
    vec_free(&tree->nodes);
    vec_free(&tree->labels);
}

#include "analysis/flame_layout.h"

struct mason {
    struct flame_layout *layout;
    const struct folded *folded;
    size_t most;
    struct flame_box dropped;   // the widest that is left out
    struct flame_amount laid;   // so far
    VEC(struct flame_box) open; // the last stack; each amount is what was laid before its box
    u32 *depths;                // of the nodes
    bool *waits;                // whether a node's stack has a mark of waiting, at either end
};

// Either way a caller comes before its callees.

static int widest_first(const void *a, const void *b)
{
    const struct flame_box *x = a, *y = b;
    return COMPARE(y->amount.weight.period, x->amount.weight.period) ?: COMPARE(x->depth, y->depth);
}

static int leftmost_first(const void *a, const void *b)
{
    const struct flame_box *x = a, *y = b;
    return COMPARE(x->start, y->start) ?: COMPARE(x->depth, y->depth);
}

// Keeps the widest, and from then on takes only boxes that are wider than one that was dropped.
static void thin_out(struct mason *mason)
{
    struct flame_layout *layout = mason->layout;
    if (layout->boxes.count <= mason->most)
        return;
    vec_sort(&layout->boxes, widest_first);
    mason->dropped = layout->boxes.items[mason->most];
    layout->boxes.count = mason->most;
    layout->pruned = true;
}

static void close_above(struct mason *mason, size_t depth)
{
    while (mason->open.count > depth) {
        struct flame_box box = vec_pop(&mason->open);
        const struct flame_amount *laid = &mason->laid, before = box.amount;
        box.amount = (struct flame_amount){
            {laid->weight.samples - before.weight.samples, laid->weight.period - box.start},
            laid->waiting - before.waiting,
            laid->base - before.base,
        };
        if (box.depth == 0 || widest_first(&box, &mason->dropped) < 0)
            vec_push(&mason->layout->boxes, box);
        else if (box.amount.weight.period)
            mason->layout->pruned = true;
        if (mason->layout->boxes.count / 2 > mason->most)
            thin_out(mason);
    }
}

static void lay(struct mason *mason, u32 node, struct weight weight, u64 base)
{
    const struct stack_node *links = mason->folded->stacks.nodes.items;
    u32 depth = mason->depths[node], shared = depth;
    for (u32 at = node;
         shared && (shared >= mason->open.count || mason->open.items[shared].node != at);
         at = links[at].caller)
        shared--;
    close_above(mason, shared + 1);
    vec_reserve(&mason->open, depth + 1);
    mason->open.count = depth + 1;
    for (u32 at = node; depth > shared; at = links[at].caller, depth--)
        mason->open.items[depth] =
            (struct flame_box){at, depth, mason->laid.weight.period, mason->laid};

    weight_add(&mason->laid.weight, weight);
    mason->laid.base += base;
    if (mason->waits[node])
        mason->laid.waiting += weight.period;
}

static void lay_by_name(struct mason *mason)
{
    autovec u32_vec order = {0};
    folded_order(mason->folded, &order);
    vec_each (id, &order) {
        const struct folded_node *node = &mason->folded->nodes.items[*id];
        if (node->self.period || node->self.samples || node->base)
            lay(mason, *id, node->self, node->base);
    }
}

void flame_lay_out(struct flame_layout *layout, const struct folded *folded, u64 least, size_t most)
{
    autofree u32 *depths = xcalloc(folded->nodes.count, sizeof *depths);
    autofree bool *waits = xcalloc(folded->nodes.count, sizeof *waits);
    for (u32 node = 0; node < folded->nodes.count; node++) {
        u32 caller = folded->stacks.nodes.items[node].caller;
        depths[node] = 1 + (caller == EMPTY_STACK ? 0 : depths[caller]);
        waits[node] = folded->nodes.items[node].kind >= CODE_SLEEPING ||
                      (caller != EMPTY_STACK && waits[caller]);
    }
    struct mason mason = {layout, folded, most, .depths = depths, .waits = waits};
    mason.dropped.amount.weight.period = MAX(least, 1) - 1;
    vec_push(&mason.open, (struct flame_box){NO_ID});
    vec_each (sample, &folded->samples)
        lay(&mason, sample->node, sample->weight, 0);
    if (!folded->keeps_order)
        lay_by_name(&mason);
    close_above(&mason, 0);
    vec_free(&mason.open);

    thin_out(&mason);
    vec_sort(&layout->boxes, leftmost_first);
    vec_each (box, &layout->boxes)
        layout->rows = MAX(layout->rows, box->depth + 1);
}

#include "analysis/flame_layout.h"

struct box_placer {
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
static void thin_out(struct box_placer *box_placer)
{
    struct flame_layout *layout = box_placer->layout;
    if (layout->boxes.count <= box_placer->most)
        return;
    vec_sort(&layout->boxes, widest_first);
    box_placer->dropped = layout->boxes.items[box_placer->most];
    layout->boxes.count = box_placer->most;
    layout->pruned = true;
}

static void close_above(struct box_placer *box_placer, size_t depth)
{
    while (box_placer->open.count > depth) {
        struct flame_box box = vec_pop(&box_placer->open);
        const struct flame_amount *laid = &box_placer->laid, before = box.amount;
        box.amount = (struct flame_amount){
            {laid->weight.samples - before.weight.samples, laid->weight.period - box.start},
            laid->waiting - before.waiting,
            laid->base - before.base,
        };
        if (box.depth == 0 || widest_first(&box, &box_placer->dropped) < 0)
            vec_push(&box_placer->layout->boxes, box);
        else if (box.amount.weight.period)
            box_placer->layout->pruned = true;
        if (box_placer->layout->boxes.count / 2 > box_placer->most)
            thin_out(box_placer);
    }
}

static void lay(struct box_placer *box_placer, u32 node, struct weight weight, u64 base)
{
    const struct stack_node *links = box_placer->folded->stacks.nodes.items;
    u32 depth = box_placer->depths[node], shared = depth;
    for (u32 at = node;
         shared && (shared >= box_placer->open.count || box_placer->open.items[shared].node != at);
         at = links[at].caller)
        shared--;
    close_above(box_placer, shared + 1);
    vec_reserve(&box_placer->open, depth + 1);
    box_placer->open.count = depth + 1;
    for (u32 at = node; depth > shared; at = links[at].caller, depth--)
        box_placer->open.items[depth] =
            (struct flame_box){at, depth, box_placer->laid.weight.period, box_placer->laid};

    weight_add(&box_placer->laid.weight, weight);
    box_placer->laid.base += base;
    if (box_placer->waits[node])
        box_placer->laid.waiting += weight.period;
}

static void lay_by_name(struct box_placer *box_placer)
{
    autovec u32_vec order = {0};
    folded_order(box_placer->folded, &order);
    vec_each (id, &order) {
        const struct folded_node *node = &box_placer->folded->nodes.items[*id];
        if (node->self.period || node->self.samples || node->base)
            lay(box_placer, *id, node->self, node->base);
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
    struct box_placer box_placer = {layout, folded, most, .depths = depths, .waits = waits};
    box_placer.dropped.amount.weight.period = MAX(least, 1) - 1;
    vec_push(&box_placer.open, (struct flame_box){NO_ID});
    vec_each (sample, &folded->samples)
        lay(&box_placer, sample->node, sample->weight, 0);
    if (!folded->keeps_order)
        lay_by_name(&box_placer);
    close_above(&box_placer, 0);
    vec_free(&box_placer.open);

    thin_out(&box_placer);
    vec_sort(&layout->boxes, leftmost_first);
    vec_each (box, &layout->boxes)
        layout->rows = MAX(layout->rows, box->depth + 1);
}

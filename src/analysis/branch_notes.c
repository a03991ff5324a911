#include "analysis/branch_notes.h"

// A place in a tree: `taken` of the node's labels have been passed.
struct tree_place {
    const struct branch_node *node;
    u32 taken;
};

// Moves on to `label` and returns its index among the tree's, or NO_ID if it is not shown.
static u32 follow_label(const struct call_tree *tree, struct tree_place *place, u32 label)
{
    if (place->taken < place->node->label_count)
        return place->node->first_label + place->taken++;
    for (u32 i = 0; i < place->node->child_count; i++) {
        const struct branch_node *child = &tree->nodes.items[place->node->first_child + i];
        if (tree->labels.items[child->first_label] == label) {
            *place = (struct tree_place){child, 1};
            return child->first_label;
        }
    }
    return NO_ID;
}

// Adds what a path's tallies know of the frame that lies `depth` from the innermost.
static void add_to_note(struct branch_note *note, const struct histogram *histogram, u32 path,
                        size_t depth)
{
    const struct branch_history *history = histogram->options.branch_history;
    const u32 *ends = histogram->path_ends.items;
    for (u32 i = path ? ends[path - 1] : 0; i < ends[path]; i++) {
        struct branch_run run = history->by_tally.items[histogram->path_tallies.items[i]];
        if (depth / 2 < run.count)
            branch_facts_add(depth % 2 ? &note->leaving : &note->arriving,
                             &history->facts.items[run.first + depth / 2]);
    }
}

struct branch_note *branch_notes_of(const struct histogram *histogram, const struct row *row,
                                    const struct call_tree *tree, bool callers_first)
{
    struct branch_note *notes = xcalloc(tree->labels.count, sizeof *notes);
    const struct forest_node *forest = histogram->forest.items;
    autovec u32_vec labels = {0};
    for (u32 i = 0; i < row->visit_count; i++) {
        const struct visit *visit = &histogram->visits.items[row->first_visit + i];
        labels.count = 0;
        for (u32 node = visit->last; node != NO_ID; node = forest[node].parent)
            vec_push(&labels, forest[node].label);
        struct tree_place place = {tree->nodes.items};
        for (size_t step = 0; step < labels.count; step++) {
            size_t depth = callers_first ? labels.count - 1 - step : step;
            u32 index = follow_label(tree, &place, labels.items[depth]);
            if (index == NO_ID)
                break;
            add_to_note(&notes[index], histogram, visit->path, depth);
        }
    }
    return notes;
}

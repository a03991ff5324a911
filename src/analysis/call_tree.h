// Merges call chains into a tree, going only as deep as will be shown.
#pragma once

#include "profile/profile.h"

struct call_tree_options {
    bool callers_first; // chains are read from the root; otherwise backwards, towards it
    u64 least;          // branches lighter than this are left out
    double least_share; // and so are those under this percentage of what their parent passes on
};

// The rest of one chain.
struct cursor {
    const u32 *label;
    u32 left;
    u32 next; // scratch
    struct weight weight;
};

// A run of calls that does not branch.
struct branch_node {
    u32 first_label, label_count;
    u32 first_child, child_count; // heaviest first
    u32 parent;
    struct weight total, self; // self: of the chains that end with this run
};

// Zero-initialise it and fill in `cursors`. It may be filled and built again.
struct call_tree {
    VEC(struct cursor) cursors;
    VEC(struct branch_node) nodes; // the first is the root, which has no labels
    u32_vec labels;
};

void call_tree_build(struct call_tree *tree, const struct call_tree_options *options);
void call_tree_deinit(struct call_tree *tree);

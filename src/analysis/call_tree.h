// Merges parts of stacks into the tree that is shown under one row, going only as deep as is shown.
//
// The stacks are nodes of a forest numbered in preorder, so those that pass through a node form a
// range. Going from callers to callees, whole ranges move at once and are weighed by subtraction:
// the work follows the size of what is shown, not the number of stacks behind it.
#pragma once

#include "profile/profile.h"

struct forest_node {
    u32 label;
    u32 parent; // or NO_ID
    u32 end;    // its descendants are the nodes after it and before this one
};

// One tally of the profile, translated to the histogram's keys and labels.
struct forest_path {
    u32 node; // of the forest, or NO_ID without a stack
    u32 context_key, self_key;
    u32 measure;
    struct weight weight;
};

// One stack's part in a row's graph: from `outermost` to `last`, or from `innermost` to the root.
struct visit {
    u32 outermost, innermost, last;
    u32 path;
};

struct call_tree_options {
    bool callers_first;
    u64 least;          // branches lighter than this are left out
    double least_share; // and so are those under this percentage of what their parent passes on
};

// A run of calls that does not branch.
struct branch_node {
    u32 first_label, label_count;
    u32 first_child, child_count; // heaviest first
    u32 parent;
    struct weight total, self; // self: of the chains that end with this run
};

// Zero-initialise it. It may be built again and again.
struct call_tree {
    VEC(struct branch_node) nodes; // the first is the root, which has no labels
    u32_vec labels;
};

// The visits must be in order of `last`.
void call_tree_build(struct call_tree *tree, const struct forest_node *forest,
                     const struct forest_path *paths, const struct visit *visits, u32 count,
                     const struct call_tree_options *options);
void call_tree_deinit(struct call_tree *tree);

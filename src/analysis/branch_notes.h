// What is known of the branches in a row's call graph, when its stacks are branch histories.
#pragma once

#include "analysis/histogram.h"
#include "profile/branch_history.h"

// Both are empty for a caller.
struct branch_note {
    struct branch_facts arriving; // of the branches that have it as their target
    struct branch_facts leaving;  // and as their source
};

// Returns a note for each of the labels of the row's tree, for the caller to free.
struct branch_note *branch_notes_of(const struct histogram *histogram, const struct row *row,
                                    const struct call_tree *tree, bool callers_first);

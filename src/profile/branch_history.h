// Stacks made of the branches that led to each sample, for `report --branch-history`.
//
// Such a stack has the target and then the source of each branch, the newest first, and after them
// the callers whose calls are older than the branches. A loop's turns are folded into one.
//
//     scoped(branch_history_deinit) struct branch_history history;
//     branch_history_init(&history, &request);
//     TRY(profile_load(&profile, stream, &request));
#pragma once

#include "profile/profile.h"

// Sums over the times that a branch was seen at one place of a stack.
struct branch_facts {
    u64 taken, cycles;
    u64 judged, predicted; // not all hardware says whether it was
    u64 aborted;
    u64 loops, turns, turn_cycles; // of the loops that start with it
};

// A tally's share of the facts: one for each branch, the newest first.
struct branch_run {
    size_t first;
    u32 count;
};

struct branch_history {
    VEC(struct branch_facts) facts;
    VEC(struct branch_run) by_tally;

    // The rest is private.
    struct tally_sink sink;
    u64 branches_max;
    VEC(struct branch) branches; // these three are of the latest sample
    VEC(struct branch_facts) latest;
    step_vec steps;
};

// Makes the request, whose `max_stack` must be settled, one for such stacks.
void branch_history_init(struct branch_history *history, struct profile_request *request);
void branch_history_deinit(struct branch_history *history);

// For the profile builder: replaces a sample's call chain with its history.
void branch_history_rewrite(struct branch_history *history, struct stream *stream,
                            const struct moment *moment, struct callchain *callchain);

void branch_facts_add(struct branch_facts *sum, const struct branch_facts *more);

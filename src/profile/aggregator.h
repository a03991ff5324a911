// Interns samples' stacks and adds up their weights. That work is mostly cache misses and uses only
// integers, so it can run on a second thread while the reading goes on.
#pragma once

#include "profile/profile.h"

struct aggregator;

// With `at_once`, each sample is tallied before aggregator_add() returns.
struct aggregator *aggregator_create(bool at_once);
// Room for the `depth` frames of the next sample's stack, from its root.
u32 *aggregator_stack(struct aggregator *aggregator, size_t depth);
// Adds the sample whose stack is the first `depth` frames of that room. Returns its tally, if
// `at_once`.
u32 aggregator_add(struct aggregator *aggregator, u32 context, frame_id frame, size_t depth,
                   struct weight weight);

// These three work on its tables directly, so it must be `at_once` or have had no sample yet.
struct aggregator_size {
    size_t stacks, tallies;
};
struct aggregator_size aggregator_size(const struct aggregator *aggregator);
struct stacks *aggregator_stacks(struct aggregator *aggregator);
// Adds weight to one of those stacks, and returns its tally.
u32 aggregator_add_tally(struct aggregator *aggregator, const struct tally *tally);

// Gives the profile its stacks and tallies, and frees the aggregator.
void aggregator_finish(struct aggregator *aggregator, struct profile *profile);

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
// Gives the profile its stacks and tallies, and frees the aggregator.
void aggregator_finish(struct aggregator *aggregator, struct profile *profile);

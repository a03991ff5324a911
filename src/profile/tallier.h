// Interns samples' stacks and adds up their weights. That is mostly waiting for memory, and needs
// nothing but integers, so it can go on beside the reading.
#pragma once

#include "profile/profile.h"

struct tallier;

// With `at_once`, each sample is tallied before tallier_add() returns.
struct tallier *tallier_create(bool at_once);
// Room for the `depth` frames of the next sample's stack, from its root.
u32 *tallier_stack(struct tallier *tallier, size_t depth);
// Takes that sample, of whose room `depth` frames were used. Returns its tally, if `at_once`.
u32 tallier_add(struct tallier *tallier, u32 context, u32 frame, size_t depth,
                struct weight weight);
// Gives the profile its stacks and tallies, and frees the tallier.
void tallier_finish(struct tallier *tallier, struct profile *profile);

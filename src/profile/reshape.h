// Applies a shape to stacks that have been added up already: those of text, and those on a screen.
#pragma once

#include "profile/folded.h"

// Fills `to`, which is zeroed but for its settings. With `has_threads`, the root of each stack
// names its thread and stays. The rules see names of functions only.
void folded_reshape(struct folded *to, const struct folded *from, const struct shape *shape,
                    bool has_threads);

// Makes a profile that has stacks, tallies and totals of its own, and borrows the rest from `from`.
// It may add frames to those of `from`.
void profile_reshape(struct profile *to, const struct profile *from, const struct shape *shape);
// In place of profile_deinit(). `from` need not exist any more.
void reshaped_profile_deinit(struct profile *profile);

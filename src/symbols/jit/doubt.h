// Finds the frames to which a perf map gives several names, with no times to tell which applied.
#pragma once

#include "symbols/frames.h"

// Adds their numbers as keys.
void frames_find_jit_doubts(const struct frames *frames, struct map *doubted);

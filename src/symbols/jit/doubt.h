// Which frames a map gives more than one name, with nothing to say which came when.
#pragma once

#include "symbols/frames.h"

// Adds their numbers as keys.
void frames_find_jit_doubts(const struct frames *frames, struct map *doubted);

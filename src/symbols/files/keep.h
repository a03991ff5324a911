// Decides which debug data a recording must store, and puts its binaries into the cache.
#pragma once

#include "symbols/files/cache.h"
#include "symbols/frames.h"

// Whether the recording itself must hold an image's inlined calls and lines. A distribution's
// debug data can be had again by build id; a program's own may not.
bool image_needs_its_sources(struct image *image);

// Puts the files behind `frames` into the cache.
void frames_keep_files(const struct frames *frames);

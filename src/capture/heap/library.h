// Gets the sampler that this binary carries into the programs that it starts.
#pragma once

#include "base/error.h"
#include "symbols/elf/binary.h"

// Puts the sampler in a file, and that and `lanes_address` in our environment.
MUST_CHECK struct error *heap_library_preload(const char *lanes_address);
// Whether a file of this base name is such a sampler.
bool is_heap_library(const char *name);

// What keeps a program from loading it, as a clause such as "it is statically linked"; or NULL.
const char *heap_library_obstacle(const struct binary *program);

// Names for code that a runtime compiled, from the map file that it keeps for profilers.
#pragma once

#include "symbols/image.h"

// A JIT image has the path of its process's map file.
char *jit_path(i32 pid);
i32 jit_pid(const char *path);

MUST_CHECK bool jit_find_function(struct image *image, u64 address, struct symbol *function);

// The runtimes that we know by their files, and what each needs in order to name its code.
#pragma once

#include "base/base.h"

struct runtime {
    const char *files[3]; // patterns for the program or library
    const char *for_names;
    const char *for_stacks; // or NULL
    bool interprets;        // its only compiled code is a trampoline for each function, on request
    bool known_frames;      // its frames are walked better without the unwind data that it writes
};

// The runtime that a mapped file belongs to, or NULL.
const struct runtime *runtime_of_file(const char *path);

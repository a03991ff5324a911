// The runtimes that we know by their files, and what each needs in order to name its code.
#pragma once

#include "base/base.h"

struct runtime {
    const char *name;
    const char *files[3]; // patterns for the program or library
    const char *for_names;
    const char *for_stacks; // or NULL
    bool is_read;           // by a reader in runtimes/, which needs none of that
    bool interprets;        // it may well have no compiled code at all
    bool known_frames;      // its frames are walked better without the unwind data that it writes
};

// The runtime that a mapped file belongs to, or NULL.
const struct runtime *runtime_of_file(const char *path);

// A profile's code by name: a *routine* is a function of a binary, wherever it was inlined and
// whichever recording met it. Code without a name makes one routine for each binary.
#pragma once

#include "profile/builds.h"

struct routine {
    const char *name, *linker_name;
    const char *file; // the first that its code was seen in, or NULL
    struct image *image;
    enum code_kind kind; // CODE_INLINED if it was never seen otherwise
};

struct routines {
    VEC(struct routine) list;
    u32_vec by_site;
    struct stacks stacks; // of routines
    u32_vec by_stack;     // for each of the profile's stacks, one of those
    struct interner keys;
    const struct builds *builds;
};

// The profile must have stacks. What has one name in `builds`, which may be empty, is one routine.
void routines_init(struct routines *routines, const struct profile *profile,
                   const struct builds *builds);
void routines_deinit(struct routines *routines);

// A profile by function and, within each function, by instruction.
#pragma once

#include "profile/measures.h"
#include "profile/profile.h"

// The samples of one instruction.
struct spot {
    u64 offset; // in its image
    struct weight weight;
};

// The samples of one function, of one measure. One without any can be annotated too.
struct hot_function {
    u32 function; // among the frames' functions; a real one
    u32 measure;
    struct weight weight;
    struct weight whole;      // of the measure
    const struct spot *spots; // by offset, one for each
    size_t spot_count;
};

struct hotspots {
    struct frames *frames;
    struct measures measures;
    VEC(struct hot_function) functions; // by measure, then heaviest first
    VEC(struct spot) spots;
};

// Samples in code that has no function count only towards the wholes.
void hotspots_build(struct hotspots *hotspots, const struct profile *profile);
void hotspots_deinit(struct hotspots *hotspots);

// NULL if the function has no samples of that measure.
const struct hot_function *hotspots_find(const struct hotspots *hotspots, u32 function,
                                         u32 measure);
// Whether a program has a function of just that name, which then comes before the kernel's.
bool hotspots_has_in_program(const struct hotspots *hotspots, const char *word);
// Keeps only the function that a user's word stands for: NAME or NAME@0xADDRESS, mangled or not,
// and with its namespaces or a compiler's suffix left out if that leaves no doubt. Otherwise the
// error lists the candidates.
MUST_CHECK struct error *hotspots_choose(struct hotspots *hotspots, const char *word);

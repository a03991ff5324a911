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
    function_id function; // among the frames' functions; a real one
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
// The same for one function. Returns its samples, if any, of the measure that `event` is part of.
const struct hot_function *hotspots_build_one(struct hotspots *hotspots,
                                              const struct profile *profile, function_id function,
                                              u32 event);
// Puts each function's measures side by side: it then has an entry for every measure that has
// samples, one after another and with spots at the same offsets. Returns how many those are.
size_t hotspots_join_measures(struct hotspots *hotspots, const struct profile *profile);
void hotspots_deinit(struct hotspots *hotspots);

// Whether a program has a function of just that name, which then comes before the kernel's.
bool hotspots_has_in_program(const struct hotspots *hotspots, const char *word);
// The function at FILE+0xADDRESS, the name of code without a symbol, whether or not it has samples
// of its own; or NO_ID.
u32 function_at_place(struct frames *frames, struct images *images, const char *word);
// Keeps only the function that a user's word stands for: NAME or NAME@0xADDRESS, mangled or not,
// and with its namespaces or a compiler's suffix left out if that leaves no doubt. Otherwise the
// error lists the candidates.
MUST_CHECK struct error *hotspots_choose(struct hotspots *hotspots, const char *word);

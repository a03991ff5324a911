// Joins the profiles of several recordings. Addresses and ids mean nothing from one host or build
// to the next, so events, binaries and functions are matched by name.
#pragma once

#include "profile/profile.h"

// The functions of a profile by name. Zero-initialise one for all the merges into that profile.
struct function_index {
    struct interner keys;
    u32_vec by_key;
    struct buffer key;
    u32 count; // of the functions that it has
};

void function_index_deinit(struct function_index *index);

// Adds `more` to `profile`, whose header gains the events that it lacked. Its tallies follow those
// that were there, in their order. Both recordings must outlive `profile`.
void profile_merge(struct profile *profile, const struct profile *more,
                   struct function_index *index);

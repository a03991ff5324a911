// "Did you mean …?" Offer every known name; the nearest few are kept.
//
//     struct suggestions near = {.typed = name};
//     for (…)
//         suggest(&near, known);
//     return error_suggest(error_new("no such thing: %s", name), &near, "");
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct suggestions {
    const char *typed;
    string_vec nearest;
    size_t distance;
};

void suggest(struct suggestions *suggestions, const char *known);
// Adds the nearest names, each after `prefix`, to the remedy, if there are any. Releases them.
MAKES_ERROR struct error *error_suggest(struct error *error, struct suggestions *suggestions,
                                        const char *prefix);

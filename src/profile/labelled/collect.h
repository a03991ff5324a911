// From the samples of a stream, live or recorded, to the rows of a labelled profile.
#pragma once

#include "profile/labelled/labelled.h"

struct labelling {
    const struct profile_label *given; // by the user; they replace ours of the same key
    size_t given_count;                // at most GIVEN_LABELS_MAX
    bool cmdlines;
};

enum {
    GIVEN_LABELS_MAX = 16
};

// What a profile must be built with to be collected. A filter may be added.
struct profile_request labelling_request(const struct labelling *labelling);

// Adds the tallies of a finished profile as rows of the last interval, which the caller has added.
void labelled_collect(struct labelled_profile *labelled, const struct profile *profile,
                      const struct labelling *labelling);

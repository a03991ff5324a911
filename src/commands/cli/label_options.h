// --label, for the commands that make labelled profiles.
#pragma once

#include "commands/cli/options.h"
#include "profile/labelled/collect.h"

// Zero-initialise it.
struct label_settings {
    struct labelling labelling; // ready for use, as long as the settings do not move

    struct profile_label given[GIVEN_LABELS_MAX];
    char keys[GIVEN_LABELS_MAX][LABEL_KEY_MAX + 1];
};

// For an OPTION_GROUP on a `struct label_settings`: --label and --cmdlines.
extern const struct option label_options[];

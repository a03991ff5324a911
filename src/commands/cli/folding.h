// What collapse and flame share: from an input to its folded stacks.
#pragma once

#include "commands/cli/merging.h"
#include "profile/folded.h"

struct folding_settings {
    struct input_settings input;
    const char *event;
    u64 max_stack;
};

// Folds the recording, which stays open for its quality. One without samples is an error.
MUST_CHECK struct error *fold_input(struct folding_settings *settings, struct invocation *call,
                                    struct recording *recording, struct folded *folded);

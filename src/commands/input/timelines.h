// What view and export share: from their inputs to a timeline.
#pragma once

#include "commands/input/merging.h"
#include "profile/timeline.h"

// Opens the recordings, of which `first` stays open, and makes a finished timeline with source
// lines. To have no samples is an error.
MUST_CHECK struct error *load_timeline(struct input_settings *input, struct invocation *call,
                                       u64 max_stack, struct recording *first,
                                       struct timeline *timeline);

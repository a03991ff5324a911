// For the commands that take several recordings and merge them by name.
#pragma once

#include "commands/cli/input_options.h"
#include "profile/profile.h"

// In place of `input_options`: -i may be repeated.
extern const struct option merging_options[];

// Frees the filter and the list of paths.
void input_settings_deinit(struct input_settings *input);

// The same as an -i for each word.
MUST_CHECK struct error *input_settings_add(struct input_settings *input, char *const *words);

// Opens one of the files after the first, and fits the filter to it.
MUST_CHECK struct error *input_settings_open_more(struct input_settings *input,
                                                  struct invocation *call, size_t index,
                                                  struct recording *recording);

// Visits `first`, which input_settings_open() opened, and then opens and visits the other
// recordings in turn. Those are closed when it is, and count towards its quality.
typedef struct error *recording_visitor(struct recording *recording, void *context);
MUST_CHECK struct error *input_settings_each(struct input_settings *input, struct invocation *call,
                                             struct recording *first, recording_visitor *visit,
                                             void *context);
// The same, to merge them into one profile.
MUST_CHECK struct error *input_settings_load(struct input_settings *input, struct invocation *call,
                                             struct recording *first, struct profile *profile,
                                             const struct profile_request *request);

// For the commands that need one stream, and so take several files only if they are a series.
#pragma once

#include "commands/input/merging.h"

// In place of `input_options`: -i may be repeated, or name a directory.
extern const struct option joining_options[];
// For a command's own -i, on a `struct input_settings`.
option_parser option_joined_input;

// Makes `recording`, which input_settings_open() opened, go on through the other files as far as
// the chosen times do. The settings are then as for one file. See stream/series.h.
MUST_CHECK struct error *input_settings_join(struct input_settings *input, struct invocation *call,
                                             struct recording *recording);

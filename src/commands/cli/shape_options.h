// The options that make a `struct shape`, and what to say when they or other filters find nothing.
#pragma once

#include "commands/cli/command.h"
#include "stream/filter.h"
#include "stream/recording.h"

// Each is for an OPTION_GROUP on a `struct shape`.
extern const struct option shape_options[];    // --focus, --hide, …
extern const struct option identity_options[]; // --cmdline, --cgroups, --host
option_parser option_parent;
option_parser option_exclude_other;

#define OPTION_SHAPING(filter) OPTION_GROUP(shape_options, filter.shape, "Shaping stacks")

// Adds to the remedy why the filter of a recording that has been read left nothing, and near names.
MAKES_ERROR struct error *explain_empty_filter(struct error *error, struct recording *recording);
// The same where the names are those of text.
MAKES_ERROR struct error *explain_empty_shape(struct error *error, const struct shape *shape,
                                              const struct interner *names);
// Warns of each expression that has matched nothing.
void warn_of_idle_rules(struct notes *notes, struct recording *recording);

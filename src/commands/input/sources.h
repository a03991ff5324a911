// -i for what is no file but answers a query: the agent's store, or a fleet's back end.
#pragma once

#include "commands/cli/input_options.h"
#include "profile/labelled/query.h"

// The kind of source that an input names, or NULL.
const struct profile_source *source_named(const char *input);

// Whether an input is a *selection*: a part of the source that -i named, chosen as in one of these.
//
//     version=41     in place of any --where on that key
//     09:00,10:00    in place of --time or --since
//     1d             the same times, so much earlier
bool is_selection(const struct input_settings *input, const char *path);

// Asks a source for what the filter, the selection if `path` is one, and `input->needs` call for.
// `answer` must be zeroed. No rows is an error, which says what there is.
MUST_CHECK struct error *source_read(struct input_settings *input, struct invocation *call,
                                     const char *path, struct labelled_profile *answer);
// The same, as a recording. For input_settings_open().
MUST_CHECK struct error *source_open(struct input_settings *input, struct invocation *call,
                                     const char *path, const struct stream_options *options,
                                     struct recording *recording);

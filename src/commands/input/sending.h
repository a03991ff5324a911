// export --to: from recordings or a store to back ends.
#pragma once

#include "commands/input/merging.h"
#include "profile/labelled/collect.h"

// For a `string_vec`. Unlike option_list(), it does not split at commas.
option_parser option_url;

// Each recording becomes one interval, whose sender is a hash of it, so that ClickHouse counts it
// once however often it is sent. A store's intervals go as they are.
MUST_CHECK struct error *send_inputs(struct input_settings *input, struct invocation *call,
                                     const struct labelling *labelling, u64 max_stack,
                                     const string_vec *urls);

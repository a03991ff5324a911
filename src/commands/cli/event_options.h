#pragma once

#include "commands/cli/options.h"
#include "events/event.h"

// -e and --filter, for an OPTION_GROUP on a `struct event_list`.
extern const struct option event_options[];

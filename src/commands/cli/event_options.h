#pragma once

#include "commands/cli/options.h"
#include "events/event.h"

// -e and --filter, for an OPTION_GROUP on a `struct event_list`.
extern const struct option event_options[];
// The parser of -e. It makes the probes that the list asks for, which last until the program ends.
option_parser option_events;

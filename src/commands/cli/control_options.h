#pragma once

#include "capture/control.h"
#include "commands/cli/options.h"

// -D and --control, for an OPTION_GROUP on a `struct control_request`.
extern const struct option control_options[];

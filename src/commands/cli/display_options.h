// Values that several commands' tables take.
#pragma once

#include "commands/cli/options.h"

// enum choice, for OPTION_ACTION.
option_parser option_yes;
option_parser option_no;
// enum choice: "always" or no value, "never", or "auto".
option_parser option_colour;
// bool: whether percentages are "relative" to the selected samples, or "absolute".
option_parser option_percentage;

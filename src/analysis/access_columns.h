// The columns about the memory that samples touched. The last has no name.
#pragma once

#include "analysis/columns.h"

extern const struct column_type access_column_types[];

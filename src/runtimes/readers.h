// The runtimes that we read.
#pragma once

#include "runtimes/reader.h"

// NULL ends them.
extern const struct runtime_reader *const runtime_readers[];

// CPython, 3.8 to 3.15. Its frames are not on the C stack, so they must be read at the sample.
#pragma once

#include "runtimes/reader.h"

extern const struct runtime_reader python_reader;

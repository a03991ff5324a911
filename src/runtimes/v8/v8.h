// The reader of node, or rather of the V8 in it.
#pragma once

#include "runtimes/reader.h"

extern const struct runtime_reader v8_reader;

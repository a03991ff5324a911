// Where a function ends that has neither a size nor unwind data, as is common in assembly.
#pragma once

#include "symbols/elf/binary.h"

// How many of the `size_max` bytes from its start it can be seen to run through: up to the first
// return or jump that none of its branches passes. It errs on the short side.
u64 binary_code_reach(const struct binary *binary, u64 start, u64 size_max);

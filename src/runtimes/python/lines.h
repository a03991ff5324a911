// CPython's tables from offsets in bytecode to lines, in their three formats.
#pragma once

#include "base/bytes.h"

// The line of the instruction at `position`, in bytes; 0 if the table gives it none. A negative
// position is that of a function that has not started.
u32 python_line(unsigned minor, struct bytes table, i32 first_line, i32 position);

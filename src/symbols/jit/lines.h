// The source lines that a jitdump gives for a piece of code.
#pragma once

#include "symbols/jit/table.h"

// `record` is the body of a debug info record. One for other code is ignored. False if it is
// damaged.
MUST_CHECK bool jit_read_lines(struct jit_table *table, struct jit_code *code, struct bytes record,
                               bool from_v8);

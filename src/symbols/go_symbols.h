// The functions in a Go program's own table, which it needs for its tracebacks and so keeps when
// stripped. Go 1.18 and later.
#pragma once

#include "symbols/binary.h"
#include "symbols/symtab.h"

// The binary must outlive the table.
void go_symbols_add(struct symtab *table, const struct binary *binary);

// The table that a Go program needs for its tracebacks, and so keeps when stripped: its functions,
// their inlined calls and their lines. Go 1.18 and later, however it was linked.
#pragma once

#include "symbols/dwarf/sources.h"
#include "symbols/symtab.h"

struct go_table;

// NULL if the binary has none. It is found once, and lasts as long as the binary, as do the names
// that it gives.
const struct go_table *binary_go_table(struct binary *binary);

// Of any version.
static inline bool is_go_program(struct binary *binary)
{
    return binary_section(binary, ".go.buildinfo", NULL) || binary_go_table(binary);
}

void go_table_add_functions(const struct go_table *table, struct symtab *functions);
// As sources_find() does. False, with nothing appended, for code that is not Go's.
MUST_CHECK bool go_table_find_sources(const struct go_table *table, link_addr link_address,
                                      bool with_lines, source_vec *steps);

// By how much its function has lowered the stack pointer at an address; -1 if that is not known.
i32 go_table_frame_size(const struct go_table *table, link_addr link_address);

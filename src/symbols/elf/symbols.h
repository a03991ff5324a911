// The functions that an ELF file names, by link address.
#pragma once

#include "symbols/elf/binary.h"
#include "symbols/symtab.h"

// Fills an empty table from a binary and its separate `debug` data, either of which may be NULL.
// They must outlive the table.
void elf_symbols_load(struct symtab *table, struct binary *binary, struct binary *debug);
// The same, but with every alias, without stubs, and in no order. Do not look up an address in the
// result: that sorts the table and drops the aliases.
void elf_symbols_list(struct symtab *table, struct binary *binary, struct binary *debug);
// Adds its variables, and the slots that code calls through, as "memcpy@got".
void elf_data_load(struct symtab *table, struct symtab *functions, const struct binary *binary,
                   const struct binary *debug);

// The entries of a symbol table, as they are stored.
#pragma once

#include "symbols/elf/binary.h"

struct elf_table {
    Elf *elf;
    Elf_Data *data; // NULL if there is no such table, or it is damaged
    size_t strings;
};

// `section` may be NULL.
static inline struct elf_table elf_table_of(Elf *elf, Elf_Scn *section)
{
    GElf_Shdr header;
    if (!section || !gelf_getshdr(section, &header))
        return (struct elf_table){0};
    return (struct elf_table){elf, elf_getdata(section, NULL), header.sh_link};
}

static inline struct elf_table elf_table_named(const struct binary *binary, const char *section)
{
    return elf_table_of(binary->elf, binary_section(binary, section, NULL));
}

// Its name, or NULL past the end of the table. The first symbol has index 1.
static inline const char *elf_table_get(const struct elf_table *table, size_t index,
                                        GElf_Sym *symbol)
{
    if (!table->data || index > INT32_MAX || !gelf_getsym(table->data, (int)index, symbol))
        return NULL;
    return elf_strptr(table->elf, table->strings, symbol->st_name) ?: "";
}

// A table of named address ranges. Zero-initialise one, add to it, then look up.
#pragma once

#include "base/vec.h"

struct symbol {
    u64 start;
    u64 size;
    const char *name; // as the linker knows it
    u32 rank;         // of several at one address, the highest is kept
    bool nameless;    // the name is made up, from the file and the offset
    bool indirect;    // an IFUNC: this code only chooses the function
};

// Among a binary's symbols, the bit of `rank` for one whose size is known, not guessed.
enum {
    RANK_SIZED = 1 << 30
};

struct symtab {
    VEC(struct symbol) symbols;
    size_t sorted; // how many there were when they were last put in order
    struct arena names;
};

// `symbol->name` must outlive the table: copy it to `names` if need be.
static inline void symtab_add(struct symtab *table, const struct symbol *symbol)
{
    vec_push(&table->symbols, *symbol);
}

// Orders the symbols and keeps one for each address.
void symtab_sort(struct symtab *table);
// The symbol that covers `address`, or NULL. Valid until the next one is added.
const struct symbol *symtab_find(struct symtab *table, u64 address);
const struct symbol *symtab_find_name(const struct symtab *table, const char *name);
void symtab_deinit(struct symtab *table);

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
    bool may_be_ada;  // it is from a binary that GNAT made

    // These say what is yet to be checked, the first time that it is needed.
    bool folded : 1;     // the linker may have given other functions the same code
    bool open_ended : 1; // it has no size of its own, and runs to the next symbol
};

// Among a binary's symbols, the bit of `rank` for one whose size is known, not guessed.
enum {
    RANK_SIZED = 1 << 30
};

struct symtab {
    VEC(struct symbol) symbols;
    size_t sorted; // how many there were when they were last put in order
    bool partial;  // there may be functions between those that it lists
    struct arena names;
};

// `symbol->name` must outlive the table: copy it to `names` if need be.
static inline void symtab_add(struct symtab *table, const struct symbol *symbol)
{
    vec_push(&table->symbols, *symbol);
}

// Orders the symbols by address.
void symtab_order(struct symtab *table);
// Also keeps only one for each address.
void symtab_sort(struct symtab *table);
// The symbol that covers `address`, or NULL. Valid until the next one is added.
struct symbol *symtab_find(struct symtab *table, u64 address);
const struct symbol *symtab_find_name(const struct symtab *table, const char *name);
void symtab_deinit(struct symtab *table);

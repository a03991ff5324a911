// Looks up DWARF entries, their attributes and their scopes.
#pragma once

#include "probes/program.h"

#include <dwarf.h>

typedef VEC(Dwarf_Die) entry_vec;

enum {
    NESTING_MAX = 400
};

#define each_child(child, parent) \
    for (bool more = dwarf_child(parent, child) == 0; more; more = !dwarf_siblingof(child, child))

static inline bool entry_is_function(Dwarf_Die *entry)
{
    return dwarf_tag(entry) == DW_TAG_subprogram || dwarf_tag(entry) == DW_TAG_inlined_subroutine;
}

static inline bool entry_is_block(Dwarf_Die *entry)
{
    int tag = dwarf_tag(entry);
    return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

// An attribute of the entry or of what it is an instance of. These give NULL, `otherwise` and false
// if there is none.
const char *entry_string(Dwarf_Die *entry, unsigned attribute);
u64 entry_number(Dwarf_Die *entry, unsigned attribute, u64 otherwise);
bool entry_follow(Dwarf_Die *entry, unsigned attribute, Dwarf_Die *target);

// Where a function or an inlined copy is entered; 0 if it has no code.
u64 entry_address(Dwarf_Die *entry);
// Whether an address is in its code or at an edge of it. A statement that needs no instruction of
// its own, such as the first or last of an inlined copy, lies there.
bool entry_touches(Dwarf_Die *entry, u64 address);
// The source file that declares it, or NULL.
const char *entry_file(Dwarf_Die *entry);
// "ns::f", for a function without a linkage name. The caller frees it.
char *entry_qualified_name(Dwarf_Die *entry);

// The unit that has the code at an address, or NULL.
Dwarf_Die *unit_at(struct program *program, u64 address);
// Appends the function at an address, then the blocks and inlined copies around it, inwards.
void scopes_at(Dwarf_Die *unit, u64 address, entry_vec *scopes);

// Visits the functions, inlined copies, global variables and structures of a unit.
typedef void entry_visitor(Dwarf_Die *entry, Dwarf_Die *enclosing_function, void *context);
void unit_visit(Dwarf_Die *unit, entry_visitor *visit, void *context);

// Append the units that may declare something of this name, and those that may have lines of this
// file. These look at bytes instead of parsing them, which is what makes a kernel quick to search.
// A NULL name gives every unit.
void units_naming(struct program *program, const char *name, entry_vec *units);
void units_with_file(struct program *program, const char *file, entry_vec *units);

// The definition of a global variable or a structure, in whichever unit has one.
MUST_CHECK bool find_definition(struct program *program, int tag, const char *name,
                                Dwarf_Die *found);

// Split DWARF: a binary holds only a skeleton of each unit, and the rest lies in a .dwo file or in
// the binary's .dwp package. Each part is cut out and shown to libdw as a file of its own.
#pragma once

#include "symbols/dwarf/open.h"

struct image;

// Fill in the first two fields and zero the rest.
struct splits {
    struct image *image;
    struct debug_sections skeletons;
    bool sought_package;
    struct binary *package;
    struct debug_sections packaged;
    VEC(struct binary *) files;
    VEC(Dwarf *) handles;
};

struct split_unit {
    Dwarf_Die die;
    u16 version;
    u64 base;           // the skeleton's lowest address, from which ranges count
    struct bytes lists; // of ranges
};

// The file that a unit's rest was split off to, or NULL if it is whole.
const char *split_name(Dwarf_Die *unit);
// False if the rest is nowhere, or comes from another build.
MUST_CHECK bool splits_open(struct splits *splits, Dwarf_Die *skeleton, struct split_unit *unit);
void splits_deinit(struct splits *splits);

// dwarf_ranges() for an entry of a split unit.
ptrdiff_t split_ranges(const struct split_unit *unit, Dwarf_Die *die, ptrdiff_t at,
                       Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end);

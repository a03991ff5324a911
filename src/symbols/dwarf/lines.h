// A unit's table of lines, with each sequence of rows kept apart.
//
// libdw sorts all rows together. That mixes live code with what the linker discarded, which is
// left at address 0, and with the twin that it folded onto the same address.
#pragma once

#include "symbols/elf/binary.h"

struct line_row {
    u64 address;
    u32 file, line; // the file is by its number in the unit
    u32 discriminator;
} __attribute__((packed, aligned(4)));

struct line_sequence {
    u64 start, end;
    u32 first_row, row_count;
};

struct lines {
    VEC(struct line_row) rows;
    VEC(struct line_sequence) sequences; // by start
};

// Fills a zeroed table from the program at the start of `section`. False if that is damaged.
MUST_CHECK bool lines_read(struct lines *lines, struct bytes section);
// Copies the header of the program at an offset to the same place in `copy`, which is as large as
// the section, and makes it that of an empty program. libdw then lists the unit's files without
// decoding and sorting all its rows.
void lines_copy_header(u8 *copy, struct bytes section, u64 offset);
void lines_deinit(struct lines *lines);

// The row for an address, or NULL. If the linker folded several functions onto the address, it
// takes the one whose rows come soonest after `declared`, the place of the function that is meant.
const struct line_row *lines_find(const struct lines *lines, u64 address, struct line_row declared);

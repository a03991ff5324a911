// Ways of showing libdw an .eh_frame that it would misread, or search slowly, as it is.
#pragma once

#include "symbols/elf/binary.h"

#include <elfutils/libdw.h>

// One that has terminators in its middle, as BOLT leaves it. libdw stops at the first, so it is
// shown a copy in which the entry before each one has grown to cover it: zeros are instructions
// that do nothing. Zero-initialise it.
struct mended_eh_frame {
    Dwarf_CFI *cfi; // NULL if there was nothing to mend
    Elf *elf;
    u8 *bytes;
};

void mended_eh_frame_init(struct mended_eh_frame *mended, const struct binary *binary);
void mended_eh_frame_deinit(struct mended_eh_frame *mended);

// One whose index, .eh_frame_hdr, comes after it, as BOLT and gold place that. libdw overlooks such
// an index and reads every entry instead, so it is shown a file of just those two sections, the
// other way round. Zero-initialise it.
struct indexed_eh_frame {
    Elf *elf;
    struct swapped_sections *file;
};

// Returns NULL if the binary is not of that kind. Otherwise end the result before deinitialising.
Dwarf_CFI *indexed_eh_frame_open(struct indexed_eh_frame *indexed, const struct binary *binary);
void indexed_eh_frame_deinit(struct indexed_eh_frame *indexed);

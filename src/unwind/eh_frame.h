// An .eh_frame that has terminators in its middle, as BOLT leaves it. libdw stops at the first, so
// it is shown a copy in which the entry before each one has grown to cover it: zeros are
// instructions that do nothing.
#pragma once

#include "symbols/elf/binary.h"

#include <elfutils/libdw.h>

// Zero-initialise it.
struct mended_eh_frame {
    Dwarf_CFI *cfi; // NULL if there was nothing to mend
    Elf *elf;
    u8 *bytes;
};

void mended_eh_frame_init(struct mended_eh_frame *mended, const struct binary *binary);
void mended_eh_frame_deinit(struct mended_eh_frame *mended);

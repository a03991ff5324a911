// What an aarch64 instruction does to the general registers and the flow, read from its bits.
#pragma once

#include "arch/decoder.h"

enum {
    AARCH64_INSTRUCTION_SIZE = 4
};

struct effects aarch64_effects(u32 word, u64 address);
// The address that an `adr` yields; 0 for other instructions.
u64 aarch64_reference(u32 word, u64 address);

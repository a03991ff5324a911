// A thread as the unwinder sees it: the registers that are known, and a copy of its stack.
#pragma once

#include "arch/arch.h"
#include "base/bytes.h"

#include <elfutils/libdw.h>

struct machine {
    const struct arch *arch;
    u64 pc;
    u64 registers[DWARF_REGISTER_COUNT];
    u64 known; // a bit for each register

    const u8 *stack; // the bytes from `stack_address` up
    u64 stack_address;
    size_t stack_size;

    // Why a step failed.
    bool ran_off_copy, lacked_register;
};

static inline bool machine_load(struct machine *machine, u64 address, u64 *value)
{
    u64 offset = address - machine->stack_address, size = machine->arch->word_size;
    if (unlikely(offset >= machine->stack_size || size > machine->stack_size - offset)) {
        machine->ran_off_copy = address >= machine->stack_address;
        return false;
    }
    *value = size == 8 ? load_u64(machine->stack + offset) : load_u32(machine->stack + offset);
    return true;
}

static inline bool machine_get(struct machine *machine, u64 number, u64 *value)
{
    bool known = number < DWARF_REGISTER_COUNT && machine->known >> number & 1;
    machine->lacked_register |= !known;
    *value = known ? machine->registers[number] : 0;
    return known;
}

// Moves to the caller by a full row of call frame information, recovering every register it can.
MUST_CHECK bool machine_step(struct machine *machine, Dwarf_Frame *row);

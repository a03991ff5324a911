// A thread as the unwinder sees it: the registers that are known, and a copy of its stack.
#pragma once

#include "arch/arch.h"
#include "base/bytes.h"

#include <elfutils/libdw.h>

// A copy of some of a thread's memory.
struct stack_part {
    u64 address;
    const u8 *bytes;
    size_t size;
    u64 linked_from; // the address of the return address that leads to it, or 0
};

struct lone_word {
    u64 address, value;
};

enum {
    STACK_PARTS_MAX = 16
};

// What was copied besides the stack from its pointer up.
struct stack_parts {
    struct stack_part red_zone;                // just below the pointer
    struct stack_part others[STACK_PARTS_MAX]; // the stacks that it was switched to from, in order
    size_t count;
    const struct lone_word *words; // from further up than the copy reaches, highest first
    size_t word_count;
};

struct machine {
    const struct arch *arch;
    u64 pc;
    u64 registers[DWARF_REGISTER_COUNT];
    u64 known;          // a bit for each register
    u64 address_mask;   // clears the signature from a return address
    u64 vector_granule; // or 0

    const u8 *stack; // the bytes from `stack_address` up
    u64 stack_address;
    size_t stack_size;
    const struct stack_parts *more;
    size_t words_passed; // of those, how many lie below the one that was last looked for

    // Why a step failed.
    bool ran_off_copy, lacked_register;
    u64 missed; // the address that was not in the copy
};

// The other stack that an address lies in, or NULL.
const struct stack_part *machine_other_stack(const struct machine *machine, u64 address);
MUST_CHECK bool machine_load_elsewhere(struct machine *machine, u64 address, u64 *value);

static inline bool machine_load(struct machine *machine, u64 address, u64 *value)
{
    u64 offset = address - machine->stack_address, size = machine->arch->word_size;
    if (unlikely(offset >= machine->stack_size || size > machine->stack_size - offset))
        return machine_load_elsewhere(machine, address, value);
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

// The steps that every kind of walk takes: its first, and those by a plain rule.
#pragma once

#include "perfdata/sample.h"
#include "symbols/space.h"
#include "unwind/machine.h"
#include "unwind/rules.h"

// The image in which a stack ends if a return probe has cut it.
#define RETURN_PROBE_NAME "[uprobes]"

#define BIT(number) (UINT64_C(1) << (number))

static inline bool perf_register(const struct registers *registers, unsigned bit, u64 *value)
{
    size_t index = __builtin_popcountll(registers->mask & (BIT(bit) - 1));
    struct bytes slot = bytes_range(registers->values, index * sizeof(u64), sizeof(u64));
    *value = get_u64(&slot);
    return registers->mask & BIT(bit) && !slot.overrun;
}

// A quick walk starts with no more registers than it will keep.
static inline u64 quick_registers(const struct arch *arch)
{
    return BIT(arch->sp) | BIT(arch->fp) | BIT(arch->return_column);
}

static inline bool start_machine(struct machine *machine, const struct registers *registers,
                                 u64 wanted)
{
    const struct arch *arch = machine->arch;
    for (wanted &= BIT(arch->register_count) - 1; wanted; wanted &= wanted - 1) {
        int number = __builtin_ctzll(wanted);
        if (perf_register(registers, arch->perf_register[number], &machine->registers[number]))
            machine->known |= BIT(number);
    }
    machine->stack_address = machine->registers[arch->sp];
    return perf_register(registers, arch->perf_pc, &machine->pc) && machine->known & BIT(arch->sp);
}

// A signature takes the bits above those that the machine's kernel gives to addresses, which may be
// 36 to 52. No return address lies beyond the last mapping, so that shows how many matter, also in
// a file from another machine.
static inline u64 address_mask(const struct arch *arch, const struct space *space)
{
    if (!arch->signs_returns)
        return arch->word_size == sizeof(u64) ? UINT64_MAX : UINT32_MAX;
    u64 highest = space->mappings.count ? vec_last(&space->mappings)->end - 1 : UINT64_MAX;
    return UINT64_MAX >> __builtin_clzll(highest | BIT(35));
}

// Whether a frame is the root, or step_by_rule() is all that there is to leaving it.
static inline bool rule_is_plain(struct rule rule)
{
    return (rule.kind == RULE_FROM_SP || rule.kind == RULE_FROM_FP || rule.kind == RULE_ROOT) &&
           !rule.link && !rule.is_signal && !rule.is_injected &&
           !(rule.is_uncalled && rule.precedes_function);
}

static inline __attribute__((always_inline)) bool step_by_rule(struct machine *machine,
                                                               struct rule rule)
{
    const struct arch *arch = machine->arch;
    u64 cfa, pc;
    if (!machine_get(machine, rule.kind == RULE_FROM_SP ? arch->sp : arch->fp, &cfa))
        return false;
    cfa += rule.frame_size;
    if (!(rule.return_offset ? machine_load(machine, cfa + rule.return_offset, &pc)
                             : machine_get(machine, arch->return_column, &pc)))
        return false;
    machine->known &= BIT(arch->sp) | BIT(arch->fp);
    // A slot below the copy is one that an epilogue has already popped. One above it was left out.
    u64 slot = cfa + rule.fp_offset;
    if (rule.fp_offset && machine_load(machine, slot, &machine->registers[arch->fp]))
        machine->known |= BIT(arch->fp);
    else if (rule.fp_offset && machine->more->word_count && slot >= machine->stack_address)
        machine->known &= ~BIT(arch->fp);
    machine->registers[arch->sp] = cfa;
    machine->pc = pc & machine->address_mask;
    return true;
}

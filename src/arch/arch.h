// What stack walking and naming need to know about each processor, as data.
#pragma once

#include "base/base.h"

enum {
    DWARF_REGISTER_COUNT = 33,
    // aarch64's VG, the length of an SVE vector in words, by which frames that hold such vectors
    // are described. DWARF and sample_regs_user give it the same number.
    VECTOR_GRANULE = 46,
};

struct arch {
    const char *name;
    u16 elf_machine;
    u8 word_size;

    // DWARF's numbers for the stack and frame pointers, and for the return address column.
    u8 sp, fp, return_column;
    bool has_link_register; // a call leaves the return address there instead of pushing it
    bool signs_returns;     // a return address may have a signature in its upper bits
    bool has_vector_granule;

    // For each DWARF register below `register_count`, its bit in sample_regs_user.
    const u8 *perf_register;
    u8 register_count, perf_pc;
    const char *const *perf_register_names; // by bit; NULL ends them

    // The slot that the PLT stub at `address` jumps through, or 0. `got` is the address of
    // .got.plt.
    u64 (*plt_slot)(const u8 *code, size_t size, u64 address, u64 got);

    // Whether these eight bytes end with a call; and how far from their end it leads, or 0 if it
    // does not say.
    bool (*ends_with_call)(const u8 code[8]);
    i64 (*call_distance)(const u8 code[8]);
    u64 preserved; // a bit for each register that a call leaves as it was, besides the stack
                   // pointer

    // A signal trampoline may have no unwind data. These are the start of its code, and where the
    // interrupted registers lie above the stack pointer: the word for each DWARF number, then the
    // pc's.
    u64 sigreturn_code;
    u16 sigcontext_offset;
    const u8 *sigcontext_words;
};

// By uname's name for the machine; NULL if we cannot walk its stacks. `narrow` asks for the
// 32-bit processes of that machine.
const struct arch *arch_by_name(const char *name, bool narrow);
const struct arch *arch_by_elf_machine(unsigned machine);
const struct arch *arch_native(void);

// The SVE vector granule of the calling thread, which other threads share unless they change
// theirs; 0 without SVE.
u64 arch_native_vector_granule(void);

// The sample_regs_user that walking needs.
u64 arch_unwind_registers(const struct arch *arch);

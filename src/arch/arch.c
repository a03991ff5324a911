#include "arch/arch.h"

#include "base/bytes.h"

#include <elf.h>
#include <sys/prctl.h>

// Skips the endbr and the bnd prefix that may come before the jump.
static struct bytes x86_stub_jump(const u8 *code, size_t size)
{
    struct bytes stub = bytes_of(code, size);
    if (size >= 4 && memcmp(code, "\xf3\x0f\x1e", 3) == 0)
        get_bytes(&stub, 4);
    if (stub.left >= 6 && memcmp(stub.at, "\x41\xbb", 2) == 0) // mold's "mov $index, %r11d"
        get_bytes(&stub, 6);
    if (stub.left && *stub.at == 0xf2)
        get_bytes(&stub, 1);
    return stub;
}

enum {
    JMP_INDIRECT = 0x25ff,
    JMP_FROM_EBX = 0xa3ff
};

static u64 x86_64_plt_slot(const u8 *code, size_t size, u64 address, u64 got)
{
    struct bytes stub = x86_stub_jump(code, size);
    u16 opcode = get_u16(&stub);
    i32 displacement = (i32)get_u32(&stub);
    return opcode == JMP_INDIRECT && !stub.overrun ? address + (stub.at - code) + displacement : 0;
}

static u64 i386_plt_slot(const u8 *code, size_t size, u64 address, u64 got)
{
    struct bytes stub = x86_stub_jump(code, size);
    u16 opcode = get_u16(&stub);
    u32 operand = get_u32(&stub);
    return opcode == JMP_INDIRECT ? operand : opcode == JMP_FROM_EBX ? (u32)(got + operand) : 0;
}

// A direct call, or an indirect one whose operand has just the bytes that are left.
static bool x86_ends_with_call(const u8 code[8])
{
    for (int length = 2; length <= 7; length++) {
        const u8 *call = code + 8 - length;
        int mode = call[1] >> 6, base = call[1] & 7;
        bool has_index = mode != 3 && base == 4;
        base = has_index && length > 2 ? call[2] & 7 : base;
        int displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
        if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 && length == 2 + has_index + displacement)
            return true;
    }
    return code[3] == 0xe8;
}

static i64 x86_call_distance(const u8 code[8])
{
    return code[3] == 0xe8 ? (i32)load_u32(code + 4) : 0;
}

// bl, blr, or one of blr's forms that check a signature.
static bool aarch64_ends_with_call(const u8 code[8])
{
    u32 last = load_u32(code + 4);
    return last >> 26 == 0x25 || (last & 0xfefff000) == 0xd63f0000;
}

static i64 aarch64_call_distance(const u8 code[8])
{
    u32 last = load_u32(code + 4);
    return last >> 26 == 0x25 ? (i32)(last << 6) / 16 - 4 : 0;
}

// adrp x16, PAGE; ldr x17, [x16, OFFSET]; perhaps after a bti.
static u64 aarch64_plt_slot(const u8 *code, size_t size, u64 address, u64 got)
{
    struct bytes stub = bytes_of(code, size);
    u32 adrp = get_u32(&stub);
    if (adrp == 0xd503245f) {
        adrp = get_u32(&stub);
        address += 4;
    }
    u32 ldr = get_u32(&stub);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0;
    u64 pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), sign = 1 << 20;
    return (address & ~UINT64_C(0xfff)) + (((pages ^ sign) - sign) << 12) +
           (u64)(ldr >> 10 & 0xfff) * 8;
}

static const char *const x86_register_names[] = {
    "AX", "BX", "CX", "DX", "SI", "DI",  "BP",  "SP",  "IP",  "FLAGS", "CS",  "SS", "DS",
    "ES", "FS", "GS", "R8", "R9", "R10", "R11", "R12", "R13", "R14",   "R15", NULL,
};

static const struct arch x86_64 = {
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .word_size = 8,
    .sp = 7,
    .fp = 6,
    .return_column = 16,
    .perf_register = (const u8[]){0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8},
    .register_count = 17,
    .perf_pc = 8,
    .perf_register_names = x86_register_names,
    .plt_slot = x86_64_plt_slot,
    .preserved = 1 << 3 | 1 << 6 | 0xf << 12, // rbx, rbp, r12 to r15
    .ends_with_call = x86_ends_with_call,
    .call_distance = x86_call_distance,
    .sigreturn_code = UINT64_C(0x0f0000000fc0c748), // mov $15, %rax; syscall
    .sigcontext_offset = 40,                        // past the ucontext's head
    .sigcontext_words = (const u8[]){13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16, 16},
};

static const struct arch x86_32 = {
    .name = "i686",
    .elf_machine = EM_386,
    .word_size = 4,
    .sp = 4,
    .fp = 5,
    .return_column = 8,
    .perf_register = (const u8[]){0, 2, 3, 1, 7, 6, 4, 5, 8},
    .register_count = 9,
    .perf_pc = 8,
    .perf_register_names = x86_register_names,
    .plt_slot = i386_plt_slot,
    .preserved = 1 << 3 | 7 << 5, // ebx, ebp, esi and edi
    .ends_with_call = x86_ends_with_call,
    .call_distance = x86_call_distance,
};

static const u8 in_order[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
                              17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32};

static const struct arch aarch64 = {
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .word_size = 8,
    .sp = 31,
    .fp = 29,
    .return_column = 30,
    .has_link_register = true,
    .signs_returns = true,
    .has_vector_granule = true,
    .perf_register = in_order,
    .register_count = 32,
    .perf_pc = 32,
    .perf_register_names =
        (const char *const[]){"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",
                              "x9",  "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
                              "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26",
                              "x27", "x28", "x29", "lr",  "sp",  "pc",  NULL},
    .plt_slot = aarch64_plt_slot,
    .preserved = 0x7ff << 19, // x19 to x29
    .ends_with_call = aarch64_ends_with_call,
    .call_distance = aarch64_call_distance,
    .sigreturn_code = UINT64_C(0xd4000001d2801168), // mov x8, #139; svc #0
    .sigcontext_offset = 128 + 176 + 8, // past the siginfo, the ucontext's head and fault_address
    .sigcontext_words = in_order,
};

const struct arch *arch_by_name(const char *name, bool narrow)
{
    bool is_i386 = strlen(name) == 4 && name[0] == 'i' && ends_with(name, "86");
    if (is_i386 || streq(name, "x86_64"))
        return is_i386 || narrow ? &x86_32 : &x86_64;
    return (streq(name, "aarch64") || streq(name, "arm64")) && !narrow ? &aarch64 : NULL;
}

const struct arch *arch_by_elf_machine(unsigned machine)
{
    static const struct arch *const all[] = {&x86_64, &x86_32, &aarch64};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        if (all[i]->elf_machine == machine)
            return all[i];
    return NULL;
}

const struct arch *arch_native(void)
{
#if defined(__x86_64__)
    return &x86_64;
#elif defined(__aarch64__)
    return &aarch64;
#else
#error "stethos runs on x86-64 and aarch64"
#endif
}

u64 arch_native_vector_granule(void)
{
    int setting = arch_native()->has_vector_granule ? prctl(PR_SVE_GET_VL, 0, 0, 0, 0) : -1;
    return setting < 0 ? 0 : (setting & PR_SVE_VL_LEN_MASK) / sizeof(u64);
}

u64 arch_unwind_registers(const struct arch *arch)
{
    u64 mask = UINT64_C(1) << arch->perf_pc;
    for (unsigned i = 0; i < arch->register_count; i++)
        mask |= UINT64_C(1) << arch->perf_register[i];
    return mask;
}

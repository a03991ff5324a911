#include "runtimes/v8/instructions.h"

enum {
    PROLOGUE_MAX = 160, // bytes before the frame is made, in which code checks that it is valid
    EPILOGUE_MAX = 32,
};

struct pattern {
    const char *bytes;
    size_t size;
};

#define PATTERN(bytes)           \
    {                            \
        bytes, sizeof(bytes) - 1 \
    }

struct idioms {
    struct pattern call_handler, after_handler;
    struct pattern enter, leave, last_return;
    size_t push_size;           // of the first instruction of `enter`
    u8 roots, bytecode, offset; // DWARF's numbers for registers
};

static const struct idioms x86_64 = {
    .call_handler = PATTERN("\x4b\x8b\x0c\xd7\xff\xd1"), // mov rcx, [r15 + r10 * 8]; call rcx
    .after_handler = PATTERN("\x4c\x8b\x65\xe0"),        // mov r12, [rbp - 32]
    .enter = PATTERN("\x55\x48\x89\xe5"),                // push rbp; mov rbp, rsp
    .leave = PATTERN("\x48\x8b\xe5\x5d"),                // mov rsp, rbp; pop rbp
    .last_return = PATTERN("\xc3"),
    .push_size = 1,
    .roots = 13,
    .bytecode = 12,
    .offset = 9,
};

static const struct idioms aarch64 = {
    .call_handler = PATTERN("\x40\x00\x3f\xd6"),          // blr x2
    .after_handler = PATTERN("\xb4\x03\x5e\xf8"),         // ldur x20, [fp, -32]
    .enter = PATTERN("\xfd\x7b\xbf\xa9\xfd\x03\x00\x91"), // stp fp, lr, [sp, -16]!; mov fp, sp
    .leave = PATTERN("\xfd\x7b\xc1\xa8"),                 // ldp fp, lr, [sp], 16
    .last_return = PATTERN("\xc0\x03\x5f\xd6"),
    .push_size = 4,
    .roots = 26,
    .bytecode = 20,
    .offset = 19,
};

static const struct idioms *idioms_of(const struct arch *arch)
{
    return arch->has_link_register ? &aarch64 : &x86_64;
}

static const u8 *find(const u8 *from, const u8 *to, struct pattern pattern)
{
    return memmem(from, to - from, pattern.bytes, pattern.size);
}

bool v8_returns_from_handler(const struct arch *arch, struct remote_memory *memory, u64 address)
{
    struct pattern before = idioms_of(arch)->call_handler, after = idioms_of(arch)->after_handler;
    u8 code[16];
    return remote_read(memory, address - before.size, code, before.size + after.size) &&
           memcmp(code, before.bytes, before.size) == 0 &&
           memcmp(code + before.size, after.bytes, after.size) == 0;
}

// On x86-64, `ret N` ends an epilogue unless it goes on with a `pop`, for calls that had surplus
// arguments.
static bool has_returned(const struct idioms *idioms, const u8 *from, const u8 *to)
{
    for (const u8 *at = from; idioms == &x86_64 && at + 3 <= to; at++)
        if (at[0] == 0xc2 && at[2] == 0 && (at[3 + (at[3] == 0x41)] & 0xf8) != 0x58)
            return true;
    return find(from, to, idioms->last_return);
}

int v8_words_without_frame(const struct arch *arch, struct remote_memory *memory, u64 start, u64 pc)
{
    const struct idioms *idioms = idioms_of(arch);
    u8 code[PROLOGUE_MAX + 2] = {0};
    u64 offset = pc - start;
    if (offset < PROLOGUE_MAX) {
        const u8 *enter =
            find(code, code + remote_read_some(memory, start, code, PROLOGUE_MAX), idioms->enter);
        if (enter && code + offset <= enter + idioms->push_size)
            return code + offset > enter;
    }
    size_t before = MIN(offset, EPILOGUE_MAX);
    if (remote_read_some(memory, pc - before, code, before + 2) < before)
        return -1;
    const u8 *end = code + before, *left = NULL;
    for (const u8 *at = code; (at = find(at, end, idioms->leave));)
        left = at += idioms->leave.size;
    return left && !has_returned(idioms, left, end) ? 0 : -1;
}

static u64 value_of(const struct machine *machine, u8 number)
{
    return machine->known >> number & 1 ? machine->registers[number] : 0;
}

u64 v8_root_register(const struct machine *machine)
{
    return value_of(machine, idioms_of(machine->arch)->roots);
}

void v8_interpreter_registers(const struct machine *machine, u64 *bytecode, u64 *offset)
{
    const struct idioms *idioms = idioms_of(machine->arch);
    *bytecode = value_of(machine, idioms->bytecode);
    *offset = value_of(machine, idioms->offset);
}

#include "runtimes/hotspot/interpreter.h"

#include <elf.h>

enum {
    INTERPRETER_SIZE_MAX = 4 * MIB,
    EPILOGUE_MAX = 160, // bytes
    WORD = sizeof(u64),
    // From the frame pointer, on both machines.
    CALLER_SP_AT = -1 * WORD,
    METHOD_AT = -3 * WORD,
};

// DWARF's numbers for registers.
enum {
    RAX = 0,
    RBX = 3,
    R13 = 13,
    X12 = 12,
    X22 = 22,
};

// One routine of the interpreter.
struct codelet {
    struct hotspot *vm;
    u64 address;
    const u8 *code;
    size_t size;
};

static const struct way_out no_way = {{BASE_UNKNOWN}, {BASE_UNKNOWN}, {BASE_UNKNOWN}};

static void add_transition(const struct codelet *codelet, size_t start, size_t end,
                           struct way_out way, bool is_entry)
{
    vec_push(&codelet->vm->transitions,
             (struct transition){codelet->address + start, codelet->address + end, way, is_entry});
}

// ---- x86-64

// The offset after the first such bytes at or after `from`, or 0.
static size_t after_bytes(const struct codelet *codelet, size_t from, const char *bytes)
{
    const u8 *found = memmem(codelet->code + from, codelet->size - from, bytes, strlen(bytes));
    return found ? found - codelet->code + strlen(bytes) : 0;
}

// The caller leaves its stack pointer in r13. The return address waits in rax while the locals are
// pushed. Intrinsics never build a frame.
static void x86_add_entry(const struct codelet *codelet)
{
    const struct arch *arch = codelet->vm->process->arch;
    struct way_out way = way_without_frame(arch);
    way.sp = (struct value){R13};
    size_t popped = after_bytes(codelet, 0, "\x58\x4c\x8d\x74\xcc\xf8"), // pop rax; lea r14, ...
        linked = after_bytes(codelet, popped, "\x50\x55\x48\x8b\xec\x41\x55"); // up to push r13
    if (!popped || !linked) {
        add_transition(codelet, 0, codelet->size, way, true);
        return;
    }
    add_transition(codelet, 0, popped - 5, way, true);
    way.pc = (struct value){RAX};
    add_transition(codelet, popped - 5, linked - 2, way, true);
    way = way_by_frame_pointer(arch);
    way.sp = (struct value){R13};
    add_transition(codelet, linked - 2, linked, way, true);
    // The frame is whole after "push 0; mov [rsp], rsp", or in newer versions "push -9".
    size_t whole = after_bytes(codelet, linked, "\x68\xf7\xff\xff\xff")
                       ?: after_bytes(codelet, linked, "\x48\x89\x24\x24");
    add_transition(codelet, linked, MAX(whole, linked), interpreter_way_out(arch), true);
}

static u8 x86_register(u8 prefix, u8 low_bits)
{
    static const u8 dwarf[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return prefix & 1 ? 8 + (low_bits & 7) : dwarf[low_bits & 7];
}

// leave; pop PC; mov rsp, SP; and then "jmp PC", or "push PC" and a return or a jump, unless it is
// throwing.
static void x86_add_exits(const struct codelet *codelet)
{
    const u8 *code = codelet->code;
    for (size_t start = 0;
         (start = after_bytes(codelet, start, "\xc9")) && start + 6 < codelet->size;) {
        bool is_high = code[start] == 0x41;
        size_t popped = start + is_high + 1, end = popped + 3;
        u8 pop = code[popped - 1];
        if (pop >> 3 != 0x58 >> 3 || code[popped] >> 1 != 0x48 >> 1 || code[popped + 1] != 0x8b ||
            code[popped + 2] >> 3 != 0xe0 >> 3)
            continue;
        struct way_out way = way_without_frame(codelet->vm->process->arch);
        way.sp = (struct value){x86_register(code[popped], code[popped + 2])};
        add_transition(codelet, start, popped, way, false);
        way.pc = (struct value){x86_register(is_high, pop)};
        while (end + 2 < MIN(codelet->size, start + EPILOGUE_MAX) &&
               !(code[end] == 0xff && code[end + 1] >> 3 == 0xe0 >> 3) &&
               !(code[end] == pop - 8 && (code[end + 1] == 0xc3 || code[end + 1] == 0xff)))
            end++;
        bool returns = code[end] == pop - 8 || (code[end + 1] & 7) == (pop & 7);
        add_transition(codelet, popped, end + 2, returns ? way : no_way, false);
        start = end;
    }
}

// ---- aarch64

// The offset after the first instruction at or after `from` that has these bits, or 0.
static size_t after_instruction(const struct codelet *codelet, size_t from, u32 mask, u32 bits)
{
    for (size_t at = from; at + sizeof(u32) <= codelet->size; at += sizeof(u32))
        if ((load_u32(codelet->code + at) & mask) == bits)
            return at + sizeof(u32);
    return 0;
}

static void aarch64_add_entry(const struct codelet *codelet)
{
    const struct arch *arch = codelet->vm->process->arch;
    u8 caller_sp = hotspot_caller_sp_register(codelet->vm);
    struct way_out way = way_without_frame(arch);
    way.sp = (struct value){caller_sp};
    size_t linked = after_instruction(codelet, 0, 0xffc003ff, 0x910003fd), // add x29, sp, #N
        whole = after_instruction(codelet, linked, 0xffc07fff,
                                  0xa90003ff | caller_sp << 10); // stp xzr, SP, [sp, #N]
    if (!linked || !whole) {
        add_transition(codelet, 0, codelet->size, way, true);
        return;
    }
    add_transition(codelet, 0, linked, way, true);
    way = way_by_frame_pointer(arch);
    way.sp = (struct value){caller_sp};
    add_transition(codelet, linked, whole, way, true);
}

// ldr SP, [x29, #-8]; ...; ldp x29, x30, [sp], #16; and then a return, unless it is throwing.
static void aarch64_add_exits(const struct codelet *codelet)
{
    for (size_t loaded = 0; (loaded = after_instruction(codelet, loaded, ~31U, 0xf85f83a0));) {
        size_t start = after_instruction(codelet, loaded, ~0U, 0xa8c17bfd),
               end = after_instruction(codelet, start, 0xffbffc1f, 0xd61f0000); // br or ret
        if (!start || !end || start - loaded > EPILOGUE_MAX)
            continue;
        struct way_out way = way_without_frame(codelet->vm->process->arch);
        way.sp = (struct value){codelet->code[loaded - sizeof(u32)] & 31};
        bool returns = load_u32(codelet->code + end - sizeof(u32)) == 0xd65f03c0;
        add_transition(codelet, start, end, returns ? way : no_way, false);
        loaded = end;
    }
}

// ---- Both

static const struct dialect {
    u8 method_register, bytecode_register;
    int bytecode_at; // from the frame pointer
    void (*add_entry)(const struct codelet *codelet);
    void (*add_exits)(const struct codelet *codelet);
} x86 = {RBX, R13, -8 * WORD, x86_add_entry, x86_add_exits},
  aarch64 = {X12, X22, -9 * WORD, aarch64_add_entry, aarch64_add_exits};

static const struct dialect *dialect_of(const struct arch *arch)
{
    return arch->elf_machine == EM_AARCH64 ? &aarch64 : &x86;
}

static int compare_transitions(const void *a, const void *b)
{
    return COMPARE(((const struct transition *)a)->start, ((const struct transition *)b)->start);
}

static void find_transitions(struct hotspot *vm)
{
    const struct hotspot_layout *layout = &vm->layout;
    const struct dialect *dialect = dialect_of(vm->process->arch);
    u64 queue = hotspot_fetch(layout, vm->memory, 0, HS_THE_INTERPRETER),
        start = hotspot_fetch(layout, vm->memory, queue, HS_QUEUE_BUFFER),
        size = hotspot_fetch(layout, vm->memory, queue, HS_QUEUE_END);
    size = MIN(size, INTERPRETER_SIZE_MAX);
    autofree u8 *copy = xmalloc(size + 1);
    for (struct bytes rest = bytes_of(copy, remote_read_some(vm->memory, start, copy, size));;) {
        struct bytes one = get_slice(&rest, hotspot_field(layout, rest, HS_CODELET_SIZE));
        if (!one.left)
            break;
        struct codelet codelet = {vm, start + (one.at - copy), one.at, one.left};
        char description[128];
        size_t before = vm->transitions.count;
        if (remote_cstring(vm->memory, hotspot_field(layout, one, HS_CODELET_DESCRIPTION),
                           description, sizeof description) &&
            strstr(description, "method entry point"))
            dialect->add_entry(&codelet);
        if (vm->transitions.count != before + 1) // or else one transition covers it all
            dialect->add_exits(&codelet);
    }
    vec_sort(&vm->transitions, compare_transitions);
    vm->has_transitions = true;
}

const struct transition *interpreter_transition(struct hotspot *vm, u64 pc)
{
    if (unlikely(!vm->has_transitions))
        find_transitions(vm);
    size_t count = vec_upper_bound(&vm->transitions, start, pc);
    return count && pc < vm->transitions.items[count - 1].end ? &vm->transitions.items[count - 1]
                                                              : NULL;
}

struct java_method *interpreter_entered_method(struct hotspot *vm, struct machine *machine)
{
    u64 address;
    return machine_get(machine, dialect_of(machine->arch)->method_register, &address)
               ? hotspot_method(vm, address)
               : NULL;
}

bool interpreter_read_frame(struct hotspot *vm, struct machine *machine, u64 fp,
                            struct interpreted_frame *frame)
{
    u64 address, bytecode;
    if (!machine_load(machine, fp + METHOD_AT, &address) ||
        !machine_load(machine, fp + dialect_of(machine->arch)->bytecode_at, &bytecode) ||
        !(frame->method = hotspot_method(vm, address)))
        return false;
    // A native method has no bytecodes, and starts with 0 in their place.
    u64 index = bytecode - frame->method->bytecodes, count = frame->method->bytecode_count;
    frame->bytecode = index < count ? (i64)index : BYTECODE_NONE;
    return index < count || (count == 0 && (bytecode == 0 || index == 0));
}

void interpreter_update_bytecode(struct machine *machine, struct interpreted_frame *frame)
{
    u64 bytecode;
    if (machine_get(machine, dialect_of(machine->arch)->bytecode_register, &bytecode) &&
        bytecode - frame->method->bytecodes < frame->method->bytecode_count)
        frame->bytecode = (i64)(bytecode - frame->method->bytecodes);
}

// The callee's locals extend the caller's frame, whose own stack pointer is therefore saved.
struct way_out interpreter_way_out(const struct arch *arch)
{
    struct way_out way = way_by_frame_pointer(arch);
    way.sp = (struct value){arch->fp, 1, {CALLER_SP_AT}};
    return way;
}

#include "unwind/machine.h"

#include <dwarf.h>

enum {
    OPERANDS_MAX = 32,
    POPPED_MAX = 512, // bytes
};

const struct stack_part *machine_other_stack(const struct machine *machine, u64 address)
{
    const struct stack_parts *more = machine->more;
    for (const struct stack_part *part = more->others; part < more->others + more->count; part++)
        if (address - part->address < part->size)
            return part;
    return NULL;
}

// A walk asks for them nearly in order.
static bool load_lone_word(struct machine *machine, u64 address, u64 *value)
{
    const struct lone_word *words = machine->more->words;
    size_t count = machine->more->word_count, left = count - machine->words_passed;
    while (left < count && words[left].address >= address)
        left++;
    while (left && words[left - 1].address < address)
        left--;
    machine->words_passed = count - left;
    if (!left || words[left - 1].address != address)
        return false;
    *value = words[left - 1].value & (machine->arch->word_size == 8 ? UINT64_MAX : UINT32_MAX);
    return true;
}

bool machine_load_elsewhere(struct machine *machine, u64 address, u64 *value)
{
    if (machine->more->word_count && load_lone_word(machine, address, value))
        return true;
    const struct stack_part *part =
        machine_other_stack(machine, address) ?: &machine->more->red_zone;
    struct bytes word = bytes_range(bytes_of(part->bytes, part->size), address - part->address,
                                    machine->arch->word_size);
    if (word.overrun) {
        machine->ran_off_copy = address >= machine->stack_address;
        machine->missed = address;
        return false;
    }
    *value = word.left == sizeof(u64) ? get_u64(&word) : get_u32(&word);
    return true;
}

// A DWARF expression being worked out. Unwind data uses only this much of the language.
struct evaluation {
    struct machine *machine;
    u64 cfa;
    u64 operands[OPERANDS_MAX];
    size_t depth;
    bool failed;
    bool is_value; // the result is the register's value, not the address that holds it
};

static void push(struct evaluation *state, u64 value)
{
    state->failed |= state->depth == OPERANDS_MAX;
    if (!state->failed)
        state->operands[state->depth++] = value;
}

static u64 pop(struct evaluation *state)
{
    state->failed |= state->depth == 0;
    return state->failed ? 0 : state->operands[--state->depth];
}

static void push_register(struct evaluation *state, u64 number, u64 addend)
{
    u64 value = state->machine->vector_granule;
    if (!value || number != VECTOR_GRANULE)
        state->failed |= !machine_get(state->machine, number, &value);
    push(state, value + addend);
}

static bool calculate(u8 operation, u64 a, u64 b, u64 *result)
{
    // clang-format off
    switch (operation) {
    case DW_OP_plus:  *result = a + b; break;
    case DW_OP_minus: *result = a - b; break;
    case DW_OP_mul:   *result = a * b; break;
    case DW_OP_and:   *result = a & b; break;
    case DW_OP_or:    *result = a | b; break;
    case DW_OP_xor:   *result = a ^ b; break;
    case DW_OP_shl:   *result = b < 64 ? a << b : 0; break;
    case DW_OP_shr:   *result = b < 64 ? a >> b : 0; break;
    case DW_OP_eq:    *result = a == b; break;
    case DW_OP_ne:    *result = a != b; break;
    case DW_OP_lt:    *result = (i64)a < (i64)b; break;
    case DW_OP_le:    *result = (i64)a <= (i64)b; break;
    case DW_OP_gt:    *result = (i64)a > (i64)b; break;
    case DW_OP_ge:    *result = (i64)a >= (i64)b; break;
    default:          return false;
    }
    // clang-format on
    return true;
}

static void execute(struct evaluation *state, const Dwarf_Op *op)
{
    u64 top, value = 0;
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(state, op->atom - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_consts:
        push(state, op->number);
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push_register(state, op->atom - DW_OP_breg0, op->number);
        break;
    case DW_OP_bregx:
        push_register(state, op->number, op->number2);
        break;
    case DW_OP_regx:
        push_register(state, op->number, 0);
        state->is_value = true;
        break;
    case DW_OP_stack_value:
        state->is_value = true;
        break;
    case DW_OP_call_frame_cfa:
        push(state, state->cfa);
        break;
    case DW_OP_plus_uconst:
        push(state, pop(state) + op->number);
        break;
    case DW_OP_deref:
        top = pop(state);
        state->failed |= !machine_load(state->machine, top, &value);
        push(state, value);
        break;
    case DW_OP_dup:
        top = pop(state);
        push(state, top);
        push(state, top);
        break;
    case DW_OP_drop:
        pop(state);
        break;
    default:
        top = pop(state);
        if (!calculate(op->atom, pop(state), top, &value))
            state->failed = true;
        push(state, value);
    }
}

static bool evaluate(struct evaluation *state, const Dwarf_Op *ops, size_t count, u64 *result)
{
    for (size_t i = 0; i < count && !state->failed; i++)
        execute(state, &ops[i]);
    *result = pop(state);
    if (state->machine->arch->word_size == 4)
        *result = (u32)*result;
    return !state->failed;
}

static bool recover(struct machine *machine, Dwarf_Frame *row, u64 cfa, int number, u64 *value)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(row, number, room, &ops, &count) != 0)
        return false;
    // libdw calls a register that the row does not mention undefined, even rbx, which is preserved.
    if (count == 0)
        return machine_get(machine, number, value);
    struct evaluation state = {.machine = machine, .cfa = cfa};
    if (!evaluate(&state, ops, count, value))
        return false;
    // An epilogue that has popped a register may still say where it was.
    bool is_popped = machine->stack_address - *value - 1 < POPPED_MAX;
    return state.is_value || machine_load(machine, *value, value) ||
           (is_popped && machine_get(machine, number, value));
}

bool machine_step(struct machine *machine, Dwarf_Frame *row)
{
    const struct arch *arch = machine->arch;
    Dwarf_Op *ops;
    size_t count;
    u64 cfa, pc;
    if (!row || dwarf_frame_cfa(row, &ops, &count) != 0 ||
        !evaluate(&(struct evaluation){.machine = machine}, ops, count, &cfa) ||
        !recover(machine, row, cfa, dwarf_frame_info(row, NULL, NULL, NULL), &pc))
        return false;

    struct machine caller = *machine;
    caller.known = 0;
    for (int number = 0; number < arch->register_count; number++)
        caller.known |= (u64)recover(machine, row, cfa, number, &caller.registers[number])
                        << number;
    // The stack pointer is the CFA unless the row says otherwise, as a signal frame's does.
    Dwarf_Op room[3];
    if (dwarf_frame_register(row, arch->sp, room, &ops, &count) != 0 || count == 0)
        caller.registers[arch->sp] = cfa;
    caller.known |= UINT64_C(1) << arch->sp;
    caller.pc = pc & machine->address_mask;
    *machine = caller;
    return true;
}

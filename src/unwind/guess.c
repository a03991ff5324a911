#include "unwind/guess.h"

#include "symbols/jit/jit.h"

enum {
    SCAN_MAX = 16 * KIB
};

const u8 *call_before(const struct arch *arch, struct space *space, u64 address)
{
    const struct mapping *mapping = space_find(space, address - 1);
    struct binary *binary = mapping && mapping->executable ? image_binary(mapping->image) : NULL;
    link_addr link_address;
    if (!binary || !binary_link_address(binary, address - 1 - mapping->bias, &link_address))
        return NULL;
    struct bytes code = binary_bytes_at(binary, link_address + 1 - sizeof(u64));
    return code.left >= sizeof(u64) && arch->ends_with_call(code.at) ? code.at : NULL;
}

static struct position position_of(const struct guess *guess, const struct machine *machine)
{
    return (struct position){guess->mapping->image, machine->pc - guess->mapping->bias,
                             guess->interrupted};
}

// ---- By the code

static void move_to_caller(struct machine *machine, const struct inferred_row *row, u64 cfa, u64 pc)
{
    const struct arch *arch = machine->arch;
    struct machine callee = *machine;
    machine->known = UINT64_C(1) << arch->sp;
    for (int number = 0; number < arch->register_count; number++)
        if (number != arch->return_column &&
            value_work_out(&callee, &row->registers[number], cfa, &machine->registers[number]))
            machine->known |= UINT64_C(1) << number;
    machine->registers[arch->sp] = cfa;
    machine->pc = pc;
}

bool can_be_returned_to(const struct guess *guess, const struct arch *arch, u64 pc)
{
    if (call_before(arch, guess->space, pc))
        return true;
    const struct mapping *mapping = space_find(guess->space, pc - 1);
    if (!mapping || !mapping->executable || !image_binary(mapping->image))
        return mapping && mapping->executable;
    frame_id frame =
        frames_intern(guess->rules->frames, mapping->image, pc - 1 - mapping->bias, false);
    struct rule rule = rules_find(guess->rules, arch, frame);
    return rule.is_signal || (guess->trusts_slot && rule.precedes_function) ||
           rule.kind == RULE_ROOT;
}

static const struct inference *infer_once(const struct guess *guess, const struct machine *machine)
{
    struct guesser *guesser = guess->guesser;
    u32 index = map_intern(&guesser->by_frame, pair_key(guess->frame, guess->interrupted),
                           guesser->inferences.count);
    if (index == guesser->inferences.count) {
        struct inference *made = vec_push(&guesser->inferences, (struct inference){0});
        made->how = infer_row(&guesser->inferrer, position_of(guess, machine), &made->row);
    }
    return &guesser->inferences.items[index];
}

// Whether some bytes are among so many before the machine's position.
static bool comes_after(const struct guess *guess, const struct machine *machine, size_t within,
                        const char *bytes, size_t size)
{
    const struct binary *binary = image_binary(guess->mapping->image);
    u64 address;
    if (!binary_link_address(binary, position_of(guess, machine).offset, &address))
        return false;
    struct bytes code = binary_bytes_at(binary, address - within);
    return code.left >= within && memmem(code.at, within, bytes, size);
}

// A new thread starts just after the system call that made it, in code that would return if it were
// the parent's.
static bool follows_clone(const struct guess *guess, const struct machine *machine)
{
    return comes_after(guess, machine, 20, "\x0f\x05", 2) &&      // syscall
           (comes_after(guess, machine, 64, "\xb8\xb3\x01", 3) || // mov $SYS_clone3, %eax
            comes_after(guess, machine, 64, "\xb8\x38", 2) ||     // mov $SYS_clone, %eax
            comes_after(guess, machine, 64, "\xb0\x38", 2));      // mov $SYS_clone, %al
}

// A thread's first function never returns, and clears the frame pointer to say so.
static bool has_cleared_frame_pointer(const struct guess *guess, const struct machine *machine)
{
    const struct arch *arch = machine->arch;
    return machine->known >> arch->fp & 1 && machine->registers[arch->fp] == 0 &&
           (arch->has_link_register
                ? comes_after(guess, machine, 64, "\x1d\x00\x80\xd2", 4) // mov x29, #0
                : comes_after(guess, machine, 64, "\x31\xed", 2));       // xor %ebp, %ebp
}

enum guessed step_by_code(const struct guess *guess, struct machine *machine)
{
    const struct arch *arch = machine->arch;
    const struct inference *inference = infer_once(guess, machine);
    const struct inferred_row *row = &inference->row;
    if (inference->how == INFERRED_ROOT)
        return GUESSED_ROOT;
    struct guess checked = *guess;
    checked.trusts_slot = inference->how == INFERRED_FROM_RETURN;
    u64 cfa, pc;
    if (inference->how != INFERRED_NOTHING && value_work_out(machine, &row->cfa, 0, &cfa) &&
        value_work_out(machine, &row->pc, cfa, &pc) &&
        can_be_returned_to(&checked, arch, pc & machine->address_mask)) {
        move_to_caller(machine, row, cfa, pc & machine->address_mask);
        return GUESSED_CALLER;
    }
    if (guess->interrupted && follows_clone(guess, machine))
        return GUESSED_ROOT;
    return !guess->interrupted && has_cleared_frame_pointer(guess, machine) ? GUESSED_ROOT
                                                                            : GUESSED_NOTHING;
}

// ---- By a scan

// The row of this frame if a call to `callee` leads to it, or NULL.
static const struct inferred_row *row_after_call(const struct guess *guess,
                                                 const struct machine *machine, u64 callee)
{
    struct guesser *guesser = guess->guesser;
    const struct mapping *mapping = guess->mapping;
    if (callee < mapping->start || callee >= mapping->end)
        return NULL;
    u64 start = callee - mapping->bias;
    u32 index =
        map_intern(&guesser->by_callee, pair_key(guess->frame, start), guesser->inferences.count);
    if (index == guesser->inferences.count) {
        struct inference *made = vec_push(&guesser->inferences, (struct inference){0});
        if (infer_row_after_call(&guesser->inferrer, position_of(guess, machine), start,
                                 &made->row))
            made->how = INFERRED_FROM_START;
    }
    const struct inference *inference = &guesser->inferences.items[index];
    return inference->how ? &inference->row : NULL;
}

bool step_by_scan(const struct guess *guess, struct machine *machine)
{
    const struct arch *arch = machine->arch;
    struct machine reader = *machine;
    u64 sp = machine->registers[arch->sp], word;
    for (u64 slot = sp; slot < sp + SCAN_MAX && machine_load(&reader, slot, &word);
         slot += arch->word_size) {
        u64 pc = word & machine->address_mask, cfa;
        const u8 *call = call_before(arch, guess->space, pc);
        i64 distance = call ? arch->call_distance(call) : 0;
        const struct inferred_row *row =
            distance ? row_after_call(guess, machine, pc + distance) : NULL;
        if (!row || row->pc.base != BASE_CFA)
            continue;
        // What an earlier call left behind lies at another depth than the code says, if it says.
        u64 implied = slot - row->pc.offsets[0];
        if (!value_work_out(&reader, &row->cfa, 0, &cfa) || cfa == implied) {
            move_to_caller(machine, row, implied, pc);
            return true;
        }
    }
    return false;
}

// ---- By custom

// An interpreter's trampoline keeps one word on the stack, which in newer versions is the frame
// pointer.
static bool is_in_bare_trampoline(const struct guess *guess, struct machine *machine)
{
    const struct arch *arch = machine->arch;
    const struct jit *jit = guess->mapping ? guess->mapping->image->jit : NULL;
    u64 sp = machine->registers[arch->sp], above;
    return jit && jit->runtime && jit->runtime->interprets && machine->registers[arch->fp] != sp &&
           machine_load(machine, sp + arch->word_size, &above) &&
           call_before(arch, guess->space, above);
}

// Interrupted code that has pushed nothing still has its return address on top. Anything else is
// taken to keep a frame pointer.
struct rule customary_rule(const struct guess *guess, struct machine *machine)
{
    const struct arch *arch = machine->arch;
    i32 word = arch->word_size;
    u64 top;
    if (arch->has_link_register)
        return frame_pointer_rule(arch);
    if (guess->interrupted && machine_load(machine, machine->registers[arch->sp], &top) &&
        call_before(arch, guess->space, top))
        return (struct rule){RULE_FROM_SP, .frame_size = word, .return_offset = -word};
    if (is_in_bare_trampoline(guess, machine))
        return (struct rule){RULE_FROM_SP, .frame_size = 2 * word, .return_offset = -word};
    return frame_pointer_rule(arch);
}

void guesser_deinit(struct guesser *guesser)
{
    inferrer_deinit(&guesser->inferrer);
    vec_free(&guesser->inferences);
    map_deinit(&guesser->by_frame);
    map_deinit(&guesser->by_callee);
}

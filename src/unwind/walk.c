#include "unwind/walk.h"

#include "symbols/jit.h"
#include "unwind/machine.h"

#define BIT(number) (UINT64_C(1) << (number))

static bool perf_register(const struct registers *registers, unsigned bit, u64 *value)
{
    size_t index = __builtin_popcountll(registers->mask & (BIT(bit) - 1));
    struct bytes slot = bytes_range(registers->values, index * sizeof(u64), sizeof(u64));
    *value = get_u64(&slot);
    return registers->mask & BIT(bit) && !slot.overrun;
}

u64 walk_first_sp(const struct arch *arch, const struct registers *registers)
{
    u64 sp;
    return perf_register(registers, arch->perf_register[arch->sp], &sp) ? sp : 0;
}

// A quick walk starts with no more registers than it will keep.
static bool start_machine(struct machine *machine, const struct registers *registers, u64 wanted)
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

static inline bool step_by_rule(struct machine *machine, struct rule rule)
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
    // A slot below the copy is one that an epilogue has already popped.
    if (rule.fp_offset &&
        machine_load(machine, cfa + rule.fp_offset, &machine->registers[arch->fp]))
        machine->known |= BIT(arch->fp);
    machine->registers[arch->sp] = cfa;
    machine->pc = pc & arch->address_mask;
    return true;
}

static bool step_by_sigcontext(struct machine *machine)
{
    const struct arch *arch = machine->arch;
    u64 saved = machine->registers[arch->sp] + arch->sigcontext_offset;
    for (unsigned number = 0; number <= arch->register_count; number++)
        if (!machine_load(machine, saved + arch->sigcontext_words[number] * sizeof(u64),
                          number < arch->register_count ? &machine->registers[number]
                                                        : &machine->pc))
            return false;
    machine->known = BIT(arch->register_count) - 1;
    return true;
}

static bool follows_a_call(const struct arch *arch, struct space *space, u64 address)
{
    const struct mapping *mapping = space_find(space, address);
    struct binary *binary = mapping && mapping->executable ? image_binary(mapping->image) : NULL;
    u64 link_address;
    if (!binary || !binary_link_address(binary, address - mapping->bias, &link_address))
        return false;
    struct bytes code = binary_bytes_at(binary, link_address - 8);
    return code.left >= 8 && arch->ends_with_call(code.at);
}

// A trampoline keeps one word on the stack, which in newer versions is the frame pointer.
static bool is_in_bare_trampoline(struct machine *machine, struct space *space,
                                  const struct mapping *mapping)
{
    const struct arch *arch = machine->arch;
    const struct jit *jit = mapping ? mapping->image->jit : NULL;
    u64 sp = machine->registers[arch->sp], above;
    return jit && jit->runtime && jit->runtime->interprets && arch->ends_with_call &&
           machine->registers[arch->fp] != sp &&
           machine_load(machine, sp + arch->word_size, &above) &&
           follows_a_call(arch, space, above);
}

// Without unwind data: interrupted code that has pushed nothing, such as a system call's wrapper,
// still has its return address on top; anything else is taken to keep a frame pointer.
static struct rule guess_rule(struct machine *machine, struct space *space,
                              const struct mapping *mapping, bool interrupted)
{
    const struct arch *arch = machine->arch;
    i32 word = arch->word_size;
    u64 top;
    if (interrupted && arch->ends_with_call &&
        machine_load(machine, machine->registers[arch->sp], &top) &&
        follows_a_call(arch, space, top))
        return (struct rule){RULE_FROM_SP, .frame_size = word, .return_offset = -word};
    if (is_in_bare_trampoline(machine, space, mapping))
        return (struct rule){RULE_FROM_SP, .frame_size = 2 * word, .return_offset = -word};
    return frame_pointer_rule(arch);
}

static inline bool step_out(struct walker *walker, struct machine *machine, struct rule rule,
                            u32 frame, bool thorough)
{
    if (unlikely(rule.kind == RULE_SIGCONTEXT))
        return step_by_sigcontext(machine);
    if (unlikely(rule.kind == RULE_GENERAL || (thorough && rule.has_row)))
        return machine_step(machine, rules_row(&walker->rules, frame));
    return step_by_rule(machine, rule);
}

static inline struct step step_at(struct walker *walker, const struct mapping *mapping, u64 address)
{
    struct image *image = mapping ? mapping->image : walker->unknown;
    u64 offset = mapping ? address - mapping->bias : address;
    return (struct step){address, frames_intern(walker->rules.frames, image, offset, false), false};
}

// Appends the frame that the machine is in, and returns its rule. `frame` is the one that has it.
static inline struct rule enter(struct walker *walker, const struct machine *machine,
                                const struct mapping *mapping, bool interrupted, step_vec *steps,
                                u32 *frame)
{
    struct step *step = vec_push(steps, step_at(walker, mapping, machine->pc - !interrupted));
    struct rule rule = rules_find(&walker->rules, machine->arch, *frame = step->frame);
    if (likely(!rule.is_signal && rule.kind != RULE_UNCALLED))
        return rule;
    *step = step_at(walker, mapping, machine->pc); // nothing called a trampoline
    if (rule.is_signal || interrupted)
        return rule.is_signal ? rule : (struct rule){RULE_NONE};
    rule = rules_find(&walker->rules, machine->arch, *frame = step->frame);
    return rule.is_signal ? rule : (struct rule){RULE_ROOT};
}

// If it fails, `link` is the frame pointer of the last frame, or 0 if that has none.
static enum walk_end walk(struct walker *walker, struct machine *machine, struct space *space,
                          step_vec *steps, bool thorough, u64 *link)
{
    const struct arch *arch = machine->arch;
    bool interrupted = true, guessed = false;
    for (size_t depth = 0; depth < WALK_FRAMES_MOST; depth++) {
        u64 sp = machine->registers[arch->sp], fp = machine->registers[arch->fp];
        const struct mapping *mapping = space_find(space, machine->pc - !interrupted);
        if (unlikely(!(mapping && mapping->executable) && depth > 0))
            return guessed ? WALK_NO_RULE : machine->pc ? WALK_BAD_FRAME : WALK_WHOLE;
        u32 frame;
        struct rule rule = enter(walker, machine, mapping, interrupted, steps, &frame);
        if (rule.kind == RULE_ROOT)
            return WALK_WHOLE;
        if (rule.kind == RULE_NONE && guessed && !(mapping && mapping->image->jit) && fp == 0)
            return WALK_WHOLE; // the end of a chain of frame pointers
        if ((guessed = rule.kind == RULE_NONE))
            rule = guess_rule(machine, space, mapping, interrupted);

        machine->ran_off_copy = machine->lacked_register = false;
        bool stepped = step_out(walker, machine, rule, frame, thorough);
        // Stacks grow down. Only a function that has just been entered may take no room.
        if (unlikely(!stepped ||
                     (machine->registers[arch->sp] < sp + !interrupted && !rule.is_signal))) {
            *link = rule.links_frames ? fp : 0;
            return guessed                             ? WALK_NO_RULE
                   : !stepped && machine->ran_off_copy ? WALK_COPY_ENDED
                                                       : WALK_BAD_FRAME;
        }
        interrupted = rule.is_signal;
    }
    return WALK_TOO_DEEP;
}

// ---- Beyond the copy

// The return addresses in the kernel's chain from that of the frame at `link` on. They are counted
// off by following the same pointers as far as there.
static struct bytes chain_from(struct machine *machine, const struct sample *sample, u64 link)
{
    const struct arch *arch = machine->arch;
    struct bytes chain = sample->chain;
    get_bytes(&chain, chain_kernel_part(chain).left + 2 * sizeof(u64)); // the marker and the pc
    u64 fp, address;
    if (!perf_register(&sample->user, arch->perf_register[arch->fp], &fp))
        bytes_fail(&chain);
    while (chain.left && fp != link)
        if (!machine_load(machine, fp + arch->word_size, &address) ||
            (address & arch->address_mask) != get_u64(&chain) || !machine_load(machine, fp, &fp))
            bytes_fail(&chain);
    return chain;
}

// Trusts the chain for as long as its functions keep frame pointers. True if it reaches the root.
static bool follow_chain(struct walker *walker, const struct arch *arch, struct space *space,
                         struct bytes chain, step_vec *steps)
{
    while (chain.left) {
        u64 address = get_u64(&chain) - 1;
        const struct mapping *mapping = space_find(space, address);
        if (!mapping || !mapping->executable)
            break;
        u32 frame = vec_push(steps, step_at(walker, mapping, address))->frame;
        struct rule rule = rules_find(&walker->rules, arch, frame);
        if (rule.kind != RULE_NONE && !rule.links_frames)
            return rule.kind == RULE_ROOT;
    }
    return false;
}

enum walk_end walk_stack(struct walker *walker, const struct arch *arch, struct space *space,
                         const struct sample *sample, step_vec *steps)
{
    size_t before = steps->count;
    u64 few = BIT(arch->sp) | BIT(arch->fp) | BIT(arch->return_column);
    // The quick walk keeps only the stack and frame pointers. In the rare case that a frame needs
    // another register, the walk is done again with all of them.
    for (bool thorough = walker->thorough;; thorough = true) {
        struct machine machine = {
            .arch = arch, .stack = sample->stack.at, .stack_size = sample->stack.left};
        if (!start_machine(&machine, &sample->user, thorough ? UINT64_MAX : few))
            return WALK_BAD_FRAME;
        steps->count = before;
        u64 link = 0;
        enum walk_end end = walk(walker, &machine, space, steps, thorough, &link);
        walker->last_sp = machine.registers[arch->sp];
        if (!thorough && end != WALK_WHOLE && machine.lacked_register)
            continue;
        return link && follow_chain(walker, arch, space, chain_from(&machine, sample, link), steps)
                   ? WALK_WHOLE
                   : end;
    }
}

#include "unwind/walk.h"

#include "unwind/guess.h"
#include "unwind/skid.h"
#include "unwind/step.h"

enum {
    RED_ZONE = 128,     // bytes below the stack pointer that x86-64 code may use
    FRAME_MAX = MIB,    // that an inference is believed about
    NEAR_MAX = 4 * KIB, // between a signal's frame and the one that it interrupted
};

u64 walk_first_pc(const struct arch *arch, const struct registers *registers)
{
    u64 pc;
    return perf_register(registers, arch->perf_pc, &pc) ? pc : 0;
}

u64 walk_first_sp(const struct arch *arch, const struct registers *registers)
{
    u64 sp;
    return perf_register(registers, arch->perf_register[arch->sp], &sp) ? sp : 0;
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

// ---- Walking

struct walk {
    struct walker *walker;
    struct machine machine;
    struct space *space;
    step_vec *steps;
    bool thorough;
    bool doubts_first_rule;

    // Where it stopped short: the frame pointer, if that leads on from the last frame.
    u64 link;
    struct rule last_rule;
};

static inline struct step step_at(struct walker *walker, const struct mapping *mapping, u64 address)
{
    struct image *image = mapping ? mapping->image : walker->unknown;
    u64 offset = mapping ? address - mapping->bias : address;
    return (struct step){address, frames_intern(walker->rules.frames, image, offset, false), false};
}

// Appends the frame that the machine is in, and returns its rule. `frame` is the one that has it.
//
// A return address that follows no call was planted: by the kernel under a signal's handler, or by
// a coroutine's maker under its first function.
static inline struct rule enter(struct walk *walk, const struct mapping *mapping, bool interrupted,
                                bool guessed, u32 *frame)
{
    struct walker *walker = walk->walker;
    const struct machine *machine = &walk->machine;
    struct step *step = vec_push(walk->steps, step_at(walker, mapping, machine->pc - !interrupted));
    struct rule rule = rules_find(&walker->rules, machine->arch, *frame = step->frame);
    bool is_planted = !interrupted && rule.is_uncalled &&
                      (rule.precedes_function || (rule.kind == RULE_NONE && !guessed));
    if (likely(!rule.is_signal && !is_planted))
        return rule;
    *step = step_at(walker, mapping, machine->pc);
    if (rule.is_signal)
        return rule;
    rule = rules_find(&walker->rules, machine->arch, *frame = step->frame);
    return rule.is_signal ? rule : (struct rule){RULE_ROOT};
}

// Go keeps the goroutine's stack pointer where only the copier can get at it, whose copy of that
// stack therefore starts there.
static bool step_to_goroutine(struct walk *walk, struct rule rule)
{
    struct machine *machine = &walk->machine, caller = *machine;
    const struct stack_parts *more = machine->more;
    const struct stack_part *next = more->others, *end = next + more->count;
    while (next < end && next->linked_from + sizeof(u64) != machine->registers[caller.arch->sp])
        next++;
    if (next == end)
        return false;
    caller.registers[caller.arch->sp] = next->address;
    if (!step_by_rule(&caller, rule) || !call_before(caller.arch, walk->space, caller.pc))
        return false;
    *machine = caller;
    return true;
}

// A frame that keeps no frame pointer of its own hides its caller from those who follow them. But
// the call before the next return address says which function that is.
static void add_hidden_caller(struct walk *walk, u64 return_address)
{
    const struct arch *arch = walk->machine.arch;
    const u8 *call = call_before(arch, walk->space, return_address);
    u64 callee = call ? return_address + arch->call_distance(call) : return_address;
    if (callee != return_address)
        vec_push(walk->steps, step_at(walk->walker, space_find(walk->space, callee), callee));
}

static bool step_over_link(struct walk *walk, struct rule rule)
{
    struct machine *machine = &walk->machine;
    if (rule.link == LINK_CGO && step_to_goroutine(walk, rule))
        return true;
    if (!step_by_rule(machine, frame_pointer_rule(machine->arch)))
        return false;
    if (rule.hides_caller)
        add_hidden_caller(walk, machine->pc);
    return true;
}

static inline bool step_by_table(struct walk *walk, struct rule rule, frame_id frame)
{
    struct machine *machine = &walk->machine;
    if (unlikely(rule.kind == RULE_SIGCONTEXT))
        return step_by_sigcontext(machine);
    if (unlikely(rule.link == LINK_CGO || rule.link == LINK_FRAME_POINTER))
        return step_over_link(walk, rule);
    if (unlikely(rule.kind == RULE_GENERAL || (walk->thorough && rule.has_row)))
        return machine_step(machine, rules_row(&walk->walker->rules, frame));
    return step_by_rule(machine, rule);
}

// Whether the frame's rule failed for want of a word just below the stack pointer, where the
// kernel's copy does not reach.
static bool missed_red_zone(const struct machine *machine)
{
    return machine->stack_address - machine->missed - 1 < RED_ZONE;
}

// For a frame that has no rule, or whose rule failed. `rule` becomes the one that was assumed.
static enum guessed step_by_guess(struct walk *walk, const struct guess *guess, struct rule *rule)
{
    struct machine *machine = &walk->machine;
    bool has_code = rule->has_code, has_table = rule->kind != RULE_NONE;
    if (has_table && !(has_code && missed_red_zone(machine)))
        return GUESSED_NOTHING;
    enum guessed guessed = has_code && !has_table ? step_by_code(guess, machine) : GUESSED_NOTHING;
    if (guessed == GUESSED_NOTHING && machine->lacked_register && !walk->thorough)
        return guessed;
    // A frame that is known to end beyond the copy has nothing to find in it.
    if (guessed == GUESSED_NOTHING && has_code && !machine->ran_off_copy &&
        step_by_scan(guess, machine))
        guessed = GUESSED_CALLER;
    if (guessed != GUESSED_NOTHING || has_table)
        return guessed;
    struct machine caller = *machine;
    *rule = customary_rule(guess, &caller);
    if (!step_by_rule(&caller, *rule) ||
        (has_code && !can_be_returned_to(guess, caller.arch, caller.pc))) {
        machine->lacked_register |= caller.lacked_register;
        return GUESSED_NOTHING;
    }
    *machine = caller;
    return GUESSED_CALLER;
}

// Stacks grow down, and only a function that has just been entered may take no room. A caller on
// another stack can be anywhere.
static inline bool has_moved_out(const struct machine *machine, u64 sp_before, bool interrupted)
{
    u64 sp = machine->registers[machine->arch->sp];
    return likely(sp >= sp_before + !interrupted) ||
           machine_other_stack(machine, sp) != machine_other_stack(machine, sp_before);
}

static enum walk_end why_stopped(const struct walk *walk, bool has_table, bool has_switched)
{
    const struct machine *machine = &walk->machine;
    if (has_switched)
        return WALK_OTHER_STACK;
    if (machine->ran_off_copy &&
        (has_table || walk->machine.missed - machine->registers[machine->arch->sp] < FRAME_MAX))
        return WALK_COPY_ENDED;
    if (missed_red_zone(machine) && machine->stack_size)
        return WALK_RED_ZONE;
    return has_table ? WALK_BAD_FRAME : WALK_NO_RULE;
}

// Notes a frame that links stacks, if its caller's is not among the copies.
static void note_link(struct walk *walk, struct rule rule, u64 pc, bool stepped)
{
    struct machine probe = walk->machine;
    u64 sp = probe.registers[probe.arch->sp], word;
    // Beyond a copy that was cut short, the same stack goes on.
    bool is_near = sp - probe.stack_address < probe.stack_size + NEAR_MAX;
    if (stepped ? machine_load(&probe, sp, &word) || is_near : rule.is_signal)
        return;
    walk->walker->latest.link = rule.link;
    walk->walker->latest.link_marker = pc;
}

// ---- Callers that have been met before
//
// Nearly every step is by a plain rule, from a return address that earlier walks have had. These
// are kept in one small table, which spares such a step the search for its mapping, frame and rule.

enum {
    MET_CALLERS = 4096
};

struct met_caller {
    u64 return_address;
    u64 stamp; // of the space
    frame_id frame;
    i32 frame_size;
    int16_t return_offset, fp_offset;
    bool is_from_fp;
};

static inline struct met_caller *met_slot(const struct walk *walk, u64 return_address)
{
    return &walk->walker->met[(return_address ^ return_address >> 12 ^ walk->space->stamp << 4) %
                              MET_CALLERS];
}

static void remember_caller(struct walk *walk, const struct mapping *mapping, frame_id frame,
                            struct rule rule)
{
    const struct machine *machine = &walk->machine;
    if (rule_is_plain(rule) && rule.return_offset && !mapping->image->jit &&
        machine->arch->word_size == sizeof(u64) && !rule.is_uncalled &&
        rule.return_offset == (int16_t)rule.return_offset &&
        rule.fp_offset == (int16_t)rule.fp_offset)
        *met_slot(walk, machine->pc) = (struct met_caller){machine->pc,
                                                           walk->space->stamp,
                                                           frame,
                                                           rule.frame_size,
                                                           (int16_t)rule.return_offset,
                                                           (int16_t)rule.fp_offset,
                                                           rule.kind == RULE_FROM_FP};
}

// Does what walk_frames() would for up to `room` callers, and returns for how many. It stops before
// any step that is in the least out of the ordinary.
static size_t pass_met_callers(struct walk *walk, size_t room)
{
    struct machine *machine = &walk->machine;
    const struct arch *arch = machine->arch;
    if (!(machine->known & BIT(arch->fp)) || machine->stack_size < sizeof(u64) ||
        arch->word_size != sizeof(u64))
        return 0;
    const u64 last_word = machine->stack_size - sizeof(u64);
    u64 pc = machine->pc, sp = machine->registers[arch->sp], fp = machine->registers[arch->fp];
    size_t count = 0;
    for (; count < room; count++) {
        const struct met_caller *met = met_slot(walk, pc);
        u64 cfa = (met->is_from_fp ? fp : sp) + met->frame_size;
        u64 return_at = cfa + met->return_offset - machine->stack_address;
        u64 fp_at = met->fp_offset ? cfa + met->fp_offset - machine->stack_address : 0;
        if (met->return_address != pc || met->stamp != walk->space->stamp || !pc || cfa <= sp ||
            return_at > last_word || fp_at > last_word)
            break;
        vec_push(walk->steps, (struct step){pc - 1, met->frame});
        walk->walker->last_sp = sp;
        pc = load_u64(machine->stack + return_at) & machine->address_mask;
        fp = met->fp_offset ? load_u64(machine->stack + fp_at) : fp;
        sp = cfa;
    }
    if (count) {
        machine->pc = pc;
        machine->registers[arch->sp] = sp;
        machine->registers[arch->fp] = fp;
        machine->known &= BIT(arch->sp) | BIT(arch->fp);
        machine->ran_off_copy = machine->lacked_register = false;
        machine->missed = 0;
    }
    return count;
}

// ---- The whole walk

// A return probe puts the start of the kernel's trampoline in place of a return address. Only the
// kernel knows the true one, so the stack ends with a frame that shows why.
static void add_return_probe(struct walk *walk)
{
    const struct mapping *mapping = space_find(walk->space, walk->machine.pc);
    if (mapping && streq(mapping->image->name, RETURN_PROBE_NAME))
        vec_push(walk->steps, step_at(walk->walker, mapping, walk->machine.pc));
}

static enum walk_end walk_frames(struct walk *walk)
{
    struct walker *walker = walk->walker;
    struct walk_notes *notes = &walker->latest;
    struct machine *machine = &walk->machine;
    const struct arch *arch = machine->arch;
    bool interrupted = true, guessed = false, guided = false, has_left = false;
    for (size_t depth = 0; depth < WALK_FRAMES_MAX; depth++) {
        bool is_ordinary =
            !interrupted && !guessed && !has_left && !walker->guide && !walk->thorough;
        if (likely(is_ordinary))
            depth += pass_met_callers(walk, WALK_FRAMES_MAX - 1 - depth);
        u64 pc = machine->pc, sp = machine->registers[arch->sp], fp = machine->registers[arch->fp];
        const struct mapping *mapping = space_find(walk->space, pc - !interrupted);
        if (unlikely(!(mapping && mapping->executable) && depth > 0)) {
            add_return_probe(walk);
            return guessed ? WALK_NO_RULE : pc || guided ? WALK_BAD_FRAME : WALK_WHOLE;
        }
        *(likely(!has_left) ? &walker->last_sp : &notes->linked_sp) = sp;
        frame_id frame;
        struct rule rule = enter(walk, mapping, interrupted, guessed, &frame);
        if (is_ordinary && mapping)
            remember_caller(walk, mapping, frame, rule);
        if (unlikely(walker->guide)) {
            struct walk_guide *guide = walker->guide;
            enum guidance guidance =
                guide->step(guide, machine, mapping, interrupted, walk->steps->count - 1);
            if (guidance == GUIDE_ENDS)
                return guide->end;
            guided = guidance == GUIDE_STEPPED;
            if (guided && !has_moved_out(machine, sp, interrupted))
                return WALK_BAD_FRAME;
            if (guided) {
                interrupted = guessed = false;
                continue;
            }
        }
        if (rule.kind == RULE_ROOT)
            return WALK_WHOLE;
        if (unlikely(walk->doubts_first_rule && depth == 0))
            rule = (struct rule){RULE_NONE, .has_code = rule.has_code};
        if (rule.kind == RULE_NONE && guessed && !rule.has_code &&
            !(mapping && mapping->image->jit) && fp == 0)
            return WALK_WHOLE; // the end of a chain of frame pointers

        machine->ran_off_copy = machine->lacked_register = false;
        machine->missed = 0;
        bool has_table = rule.kind != RULE_NONE;
        bool stepped = has_table && step_by_table(walk, rule, frame);
        if (unlikely(rule.link)) {
            note_link(walk, rule, interrupted ? 0 : pc, stepped);
            has_left |=
                machine->registers[arch->sp] - machine->stack_address >= machine->stack_size;
        }
        if (unlikely(guessed = !stepped)) {
            if (!walker->guesser)
                walker->guesser = xcalloc(1, sizeof *walker->guesser);
            struct guess guess = {walker->guesser, &walker->rules, walk->space,
                                  mapping,         frame,          interrupted};
            enum guessed result = step_by_guess(walk, &guess, &rule);
            if (result == GUESSED_ROOT)
                return WALK_WHOLE;
            stepped = result == GUESSED_CALLER;
            notes->inferred |= stepped && !(mapping && mapping->image->jit);
        }
        if (unlikely(!stepped || !(has_moved_out(machine, sp, interrupted) || rule.is_signal))) {
            walk->link = rule.links_frames ? fp : 0;
            walk->last_rule = rule;
            return why_stopped(walk, has_table, notes->link);
        }
        interrupted = rule.is_signal || rule.is_injected;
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
            (address & machine->address_mask) != get_u64(&chain) || !machine_load(machine, fp, &fp))
            bytes_fail(&chain);
    return chain;
}

// Trusts the chain for as long as its functions keep frame pointers. True if it reaches the root.
static bool follow_chain(struct walk *walk, struct bytes chain)
{
    struct walker *walker = walk->walker;
    for (struct rule rule = walk->last_rule; chain.left;) {
        u64 address = get_u64(&chain) - 1;
        const struct mapping *mapping = space_find(walk->space, address);
        if (!mapping || !mapping->executable)
            break;
        if (rule.hides_caller)
            add_hidden_caller(walk, address + 1);
        frame_id frame = vec_push(walk->steps, step_at(walker, mapping, address))->frame;
        rule = rules_find(&walker->rules, walk->machine.arch, frame);
        if (rule.kind != RULE_NONE && !rule.links_frames)
            return rule.kind == RULE_ROOT;
    }
    return false;
}

static u64 vector_granule(const struct walker *walker, const struct arch *arch,
                          const struct sample *sample)
{
    u64 sampled;
    return !arch->has_vector_granule                                ? 0
           : perf_register(&sample->user, VECTOR_GRANULE, &sampled) ? sampled
                                                                    : walker->vector_granule;
}

static enum walk_end attempt(struct walk *walk, const struct arch *arch,
                             const struct sample *sample, size_t first_step)
{
    u64 few = quick_registers(arch);
    walk->machine = (struct machine){.arch = arch,
                                     .address_mask = address_mask(arch, walk->space),
                                     .vector_granule = vector_granule(walk->walker, arch, sample),
                                     .stack = sample->stack.at,
                                     .stack_size = sample->stack.left,
                                     .more = &walk->walker->more};
    walk->walker->latest = (struct walk_notes){0};
    walk->steps->count = first_step;
    walk->link = 0;
    struct walk_guide *guide = walk->walker->guide;
    if (unlikely(guide))
        guide->begin(guide, first_step);
    return start_machine(&walk->machine, &sample->user, walk->thorough || guide ? UINT64_MAX : few)
               ? walk_frames(walk)
               : WALK_BAD_FRAME;
}

enum walk_end walk_stack(struct walker *walker, const struct arch *arch, struct space *space,
                         const struct sample *sample, step_vec *steps)
{
    size_t before = steps->count;
    if (unlikely(!walker->met))
        walker->met = xcalloc(MET_CALLERS, sizeof *walker->met);
    struct walk walk = {walker, .space = space, .steps = steps, .thorough = walker->thorough};
    enum walk_end end = attempt(&walk, arch, sample, before);
    // The quick walk keeps only the stack and frame pointers. In the rare case that a frame needs
    // another register, the walk is done again with all of them.
    if (unlikely(end != WALK_WHOLE && walk.machine.lacked_register && !walk.thorough)) {
        walk.thorough = true;
        end = attempt(&walk, arch, sample, before);
    }
    // Assembly may come with tables that do not mention what it pushes.
    if (unlikely(steps->count == before + 1 && (end == WALK_BAD_FRAME || !walk.machine.pc))) {
        walk.thorough = walk.doubts_first_rule = true;
        if (attempt(&walk, arch, sample, before) != WALK_WHOLE) {
            walk.doubts_first_rule = false;
            end = attempt(&walk, arch, sample, before);
        } else {
            end = WALK_WHOLE;
        }
    }
    if (walk.link && follow_chain(&walk, chain_from(&walk.machine, sample, walk.link)))
        end = WALK_WHOLE;
    if (end == WALK_NO_RULE) {
        struct image *last = walker->rules.frames->list.items[vec_last(steps)->frame].image;
        end = last->key.kind == IMAGE_FILE && !image_binary(last) ? WALK_NO_FILE : end;
    }
    return end;
}

static void drop_caches(struct walker *walker)
{
    if (walker->guesser)
        guesser_deinit(walker->guesser);
    free(take(walker->guesser));
    free(take(walker->met));
    skid_destroy(take(walker->skid));
}

void walker_forget_frames(struct walker *walker)
{
    rules_forget_frames(&walker->rules);
    drop_caches(walker);
}

void walker_forget_image(struct walker *walker, const struct image *image)
{
    rules_forget_image(&walker->rules, image);
    if (image->id < walker->cuts_by_image.count)
        walker->cuts_by_image.items[image->id] = 0;
}

void walker_deinit(struct walker *walker)
{
    rules_deinit(&walker->rules);
    drop_caches(walker);
    vec_free(&walker->cuts_by_image);
}

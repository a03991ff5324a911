// A frame that has called another method is whole, and is left by its size or its frame pointer.
// Any other may be half built, so the way out of it is believed only if it leads to real frames.
#include "runtimes/hotspot/step.h"

#include "runtimes/hotspot/interpreter.h"
#include "unwind/guess.h"

enum {
    CALLERS_CHECKED = 3,
    WORD = sizeof(u64),
    ARGUMENTS_SIZE_MAX = 256 * WORD,
};

// Where a deoptimised frame was to return to.
static u64 true_pc(struct machine *machine, const struct blob *blob, u64 pc, u64 sp)
{
    u64 original;
    return unlikely(pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1]) &&
                   machine_load(machine, sp + blob->original_pc, &original)
               ? original & machine->address_mask
               : pc;
}

// A virtual thread's outer frames may stay in the heap until it returns to a stub that fetches
// them.
static bool is_return_barrier(struct hotspot *vm, struct blob *blob, u64 pc)
{
    return blob->is_stub_library && vm->layout.major >= 19 && !vm->is_gone &&
           !blob_exit(vm, blob, pc)->follows_call;
}

// ---- Checking a caller

// What lies beyond the copy of the stack cannot count against it.
static bool can_have_called(struct hotspot *vm, struct machine *machine, const struct blob *callee,
                            struct exit_caller caller, int depth)
{
    bool is_stub = callee->kind == BLOB_STUB;
    u64 word;
    if (!hotspot_has_code_at(vm, caller.pc))
        return is_stub && call_before(machine->arch, vm->process->space, caller.pc);
    if (caller.pc == vm->call_stub_return)
        return caller.fp > caller.sp &&
               (!machine_load(machine, caller.fp + WORD, &word) ||
                call_before(machine->arch, vm->process->space, word & machine->address_mask));
    struct blob *blob = hotspot_blob(vm, caller.pc);
    if (!blob)
        return false;
    struct interpreted_frame frame;
    switch (blob->kind) {
    case BLOB_INTERPRETER:
        machine->ran_off_copy = false;
        return caller.fp > caller.sp &&
               (interpreter_read_frame(vm, machine, caller.fp, &frame) ||
                (machine->ran_off_copy && caller.fp - caller.sp < 64 * KIB));
    case BLOB_METHOD:
        if (blob_site_at(blob, true_pc(machine, blob, caller.pc, caller.sp)))
            break;
        return callee->is_safepoint || (is_stub && blob_exit(vm, blob, caller.pc)->follows_call);
    case BLOB_NATIVE:
        return blob_exit(vm, blob, caller.pc)->follows_call;
    default:
        return is_return_barrier(vm, blob, caller.pc) ||
               ((is_stub || blob->is_upcall) && blob_exit(vm, blob, caller.pc)->follows_call);
    }
    caller.sp += blob->frame_size;
    if (depth == CALLERS_CHECKED || !machine_load(machine, caller.sp - WORD, &caller.pc) ||
        !machine_load(machine, caller.sp - 2 * WORD, &caller.fp))
        return true;
    caller.pc &= machine->address_mask;
    return can_have_called(vm, machine, blob, caller, depth + 1);
}

struct return_search {
    struct hotspot *vm;
    struct runtime_walk *walk;
    const struct blob *blob;
    struct exit_caller caller;
    bool ran_off_copy;
};

// On aarch64 a callee's frame may lie in the room that an interpreted caller has reserved for its
// operands. Such a caller is found by its frame pointer, so its stack pointer can be moved up.
static void keep_order(struct hotspot *vm, struct exit_caller *caller, u64 lowest_sp)
{
    const struct blob *blob = caller->sp < lowest_sp ? hotspot_blob(vm, caller->pc) : NULL;
    if (blob && blob->kind == BLOB_INTERPRETER && caller->fp > lowest_sp)
        caller->sp = lowest_sp;
}

static bool leads_out(struct return_search *search, struct way_out way)
{
    struct machine machine = *search->walk->machine;
    machine.ran_off_copy = false;
    u64 sp = machine.registers[machine.arch->sp];
    if (!way_follow(&machine, &way, &search->caller)) {
        search->ran_off_copy |= machine.ran_off_copy && machine.missed - sp < 64 * KIB;
        return false;
    }
    keep_order(search->vm, &search->caller, sp + !search->walk->interrupted * WORD);
    return search->caller.sp >= sp + !search->walk->interrupted &&
           can_have_called(search->vm, &machine, search->blob, search->caller, 1);
}

// An adapter moves the return address while it lays out the arguments. It has kept the caller's
// stack pointer where the interpreter expects it, and an interpreted caller needs none.
static bool leads_out_of_adapter(struct return_search *search)
{
    struct machine *machine = search->walk->machine;
    struct way_out way = way_without_frame(machine->arch);
    u64 sp = machine->registers[machine->arch->sp], kept;
    struct value kept_sp = {hotspot_caller_sp_register(search->vm)};
    if (leads_out(search, way))
        return true;
    if (machine_get(machine, kept_sp.base, &kept) && kept - sp <= ARGUMENTS_SIZE_MAX)
        way.sp = kept_sp;
    if (leads_out(search, way))
        return true;
    way.pc = (struct value){0}; // rax
    return !machine->arch->has_link_register && leads_out(search, way);
}

static bool find_caller(struct return_search *search, struct blob *blob, u64 pc)
{
    const struct arch *arch = search->walk->machine->arch;
    bool interrupted = search->walk->interrupted;
    if (blob->kind == BLOB_ADAPTER && interrupted && leads_out_of_adapter(search))
        return true;
    if (blob->kind == BLOB_DISPATCH && interrupted)
        return leads_out(search, way_without_frame(arch));
    if (!interrupted && blob->kind != BLOB_METHOD && blob->frame_size &&
        leads_out(search, way_by_size(arch, blob->frame_size)))
        return true;
    struct exit exit = *blob_exit(search->vm, blob, pc);
    for (size_t i = 0; i < exit.count; i++)
        if (leads_out(search, exit.ways[i]))
            return true;
    return (blob->frame_size && leads_out(search, way_by_size(arch, blob->frame_size))) ||
           (interrupted && leads_out(search, way_without_frame(arch))) ||
           (blob->kind != BLOB_METHOD && blob->kind != BLOB_ADAPTER &&
            leads_out(search, way_by_frame_pointer(arch)));
}

// ---- Stepping

static enum runtime_step cut(const struct hotspot *vm, struct runtime_walk *walk, bool ran_off_copy)
{
    return runtime_cut(walk, ran_off_copy  ? CUT_COPY_ENDED
                             : vm->is_gone ? CUT_UNREADABLE
                                           : CUT_CHANGED);
}

static enum runtime_step step_to(struct runtime_walk *walk, struct exit_caller caller)
{
    return runtime_step_to(walk, caller.pc, caller.sp, caller.fp);
}

static enum runtime_step leave_whole_frame(struct hotspot *vm, struct runtime_walk *walk,
                                           struct way_out way)
{
    struct machine *machine = walk->machine;
    u64 lowest_sp = machine->registers[machine->arch->sp] + 2 * sizeof(u64);
    struct exit_caller caller;
    machine->ran_off_copy = false;
    if (!way_follow(machine, &way, &caller))
        return cut(vm, walk, machine->ran_off_copy);
    keep_order(vm, &caller, lowest_sp);
    return caller.sp < lowest_sp ? cut(vm, walk, false) : step_to(walk, caller);
}

static enum runtime_step step_in_transition(struct return_search *search,
                                            const struct transition *transition)
{
    struct runtime_walk *walk = search->walk;
    // An intrinsic, such as Math.sin, calls a stub without making a frame.
    if (walk->interrupted
            ? !leads_out(search, transition->way)
            : !transition->is_entry || !leads_out(search, way_without_frame(walk->machine->arch)))
        return cut(search->vm, walk, search->ran_off_copy);
    struct java_method *method = transition->is_entry && walk->interrupted
                                     ? interpreter_entered_method(search->vm, walk->machine)
                                     : NULL;
    runtime_add(walk, method ? hotspot_method_frame(search->vm, method, BYTECODE_NONE, false)
                             : search->blob->frame);
    return step_to(walk, search->caller);
}

static enum runtime_step step_in_interpreter(struct hotspot *vm, struct runtime_walk *walk,
                                             const struct blob *blob)
{
    struct machine *machine = walk->machine;
    const struct transition *transition = interpreter_transition(vm, machine->pc);
    if (unlikely(transition))
        return step_in_transition(&(struct return_search){vm, walk, blob}, transition);
    u64 fp;
    struct interpreted_frame frame;
    machine->ran_off_copy = false;
    if (!machine_get(machine, machine->arch->fp, &fp) ||
        fp < machine->registers[machine->arch->sp] ||
        !interpreter_read_frame(vm, machine, fp, &frame))
        return cut(vm, walk, machine->ran_off_copy);
    if (walk->interrupted)
        interpreter_update_bytecode(machine, &frame);
    runtime_add(walk, hotspot_method_frame(vm, frame.method, frame.bytecode, false));
    return leave_whole_frame(vm, walk, interpreter_way_out(machine->arch));
}

static bool add_frames(struct hotspot *vm, struct runtime_walk *walk, struct blob *blob,
                       struct code_site *site)
{
    const u32 *frames = blob_frames(vm, blob, site);
    for (const u32 *frame = frames; frame && *frame != NO_ID; frame++)
        runtime_add(walk, *frame);
    return frames;
}

static enum runtime_step step_with_care(struct hotspot *vm, struct runtime_walk *walk,
                                        struct blob *blob, u64 pc)
{
    if (!walk->interrupted && is_return_barrier(vm, blob, pc)) {
        struct language_frame resumed = {LANGUAGE_JAVA, "[resumed virtual thread]"};
        runtime_add(walk, runtime_frame(vm->process, &resumed));
        return runtime_cut(walk, CUT_UNREADABLE);
    }
    struct return_search search = {vm, walk, blob};
    bool has_caller = find_caller(&search, blob, pc);
    // If it leads nowhere, other code may have been here at the sample.
    bool is_certain = has_caller || (walk->interrupted && blob->seen.first <= vm->sample_time);
    struct code_site *site = blob->kind == BLOB_METHOD ? blob_exit(vm, blob, pc)->site : NULL;
    if ((is_certain && !add_frames(vm, walk, blob, site)) || !has_caller)
        return cut(vm, walk, search.ran_off_copy);
    return step_to(walk, search.caller);
}

enum runtime_step hotspot_step(struct hotspot *vm, struct runtime_walk *walk)
{
    struct machine *machine = walk->machine;
    const struct arch *arch = machine->arch;
    struct blob *blob = hotspot_blob(vm, machine->pc);
    if (unlikely(!blob))
        return cut(vm, walk, false);
    if (blob->kind == BLOB_INTERPRETER)
        return step_in_interpreter(vm, walk, blob);
    if (walk->interrupted)
        return step_with_care(vm, walk, blob, machine->pc);
    if (machine->pc == vm->call_stub_return) { // by which C calls Java
        runtime_add(walk, blob->frame);
        return leave_whole_frame(vm, walk, way_by_frame_pointer(arch));
    }
    u64 pc = true_pc(machine, blob, machine->pc, machine->registers[arch->sp]);
    struct code_site *site = blob_site_at(blob, pc);
    if (unlikely(!site || !site->scope))
        return step_with_care(vm, walk, blob, machine->pc);
    return add_frames(vm, walk, blob, site)
               ? leave_whole_frame(vm, walk, way_by_size(arch, blob->frame_size))
               : cut(vm, walk, false);
}

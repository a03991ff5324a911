#include "runtimes/v8/frames.h"

#include "base/clock.h"
#include "runtimes/v8/instructions.h"
#include "unwind/guess.h"

#include <errno.h>

enum {
    WORD = sizeof(u64),
    FOOTPRINT_MAX = 16 * MIB,
    PUSHED_WORDS_MAX = 4, // by a builtin that has no frame
    ENTRY_SAVES_AARCH64 = 18 * WORD,
};

// The words around a frame pointer. Those that lie below the stack pointer are 0.
struct v8_frame {
    u64 sp, fp;
    u64 marker, closure, bytecode, offset, feedback;
};

struct v8_process *v8_process_create(const struct v8_layout *layout, struct remote_memory *memory)
{
    struct v8_process *v8 = xcalloc(1, sizeof *v8);
    v8->layout = *layout;
    v8->codes.heap = (struct v8_heap){&v8->layout, memory};
    return v8;
}

void v8_process_destroy(struct v8_process *v8)
{
    if (!v8)
        return;
    v8_codes_forget(&v8->codes);
    vec_free(&v8->isolates);
    map_deinit(&v8->isolate_of);
    map_deinit(&v8->dispatches);
    free(v8);
}

static struct v8_process *v8_of(const struct runtime_walk *walk)
{
    return walk->process->state;
}

static struct v8_isolate *isolate_of(const struct runtime_walk *walk)
{
    struct v8_process *v8 = v8_of(walk);
    u32 index = map_intern(&v8->isolate_of, walk->sample->tid, v8->isolates.count);
    vec_extend(&v8->isolates, index + 1, 0);
    return &v8->isolates.items[index];
}

static void watch_collector(struct runtime_walk *walk, const struct v8_frame *frame)
{
    struct v8_codes *codes = &v8_of(walk)->codes;
    struct v8_collector *collector = &isolate_of(walk)->collector;
    v8_watch_collector(collector, &codes->heap, frame->closure, codes->now);
    collector->round = walk->round;
    codes->is_calm = !collector->is_busy;
}

static void look_at_isolate(struct runtime_walk *walk, const struct v8_frame *frame)
{
    struct v8_codes *codes = &v8_of(walk)->codes;
    struct v8_isolate *isolate = isolate_of(walk);
    if (isolate->collector.round != walk->round || !isolate->collector.descriptors)
        watch_collector(walk, frame);
    // A register points at the isolate for as long as its code runs.
    if (!isolate->script_list && isolate->sought_in != walk->round && walk->interrupted) {
        isolate->sought_in = walk->round;
        isolate->script_list = v8_find_script_list(&codes->heap, v8_root_register(walk->machine));
    }
    codes->script_list = isolate->script_list;
    codes->is_calm = !isolate->collector.is_busy;
}

void v8_begin(struct runtime_walk *walk)
{
    struct v8_process *v8 = v8_of(walk);
    if (v8->codes.heap.footprint > FOOTPRINT_MAX)
        v8_codes_forget(&v8->codes);
    const struct perf_event_attr *attr = &walk->sample->event->attr;
    v8->codes.round = walk->round;
    v8->codes.sample_time = walk->sample->time;
    v8->codes.now = attr->use_clockid ? clock_read(attr->clockid) : walk->sample->time;
    v8->live_bytecode = 0;
}

// ---- Frames

static u64 stack_word(struct machine *machine, u64 address)
{
    u64 word;
    return address >= machine->registers[machine->arch->sp] && machine_load(machine, address, &word)
               ? word
               : 0;
}

static bool read_frame(struct machine *machine, struct v8_frame *frame)
{
    u64 sp = machine->registers[machine->arch->sp], fp;
    if (!machine_get(machine, machine->arch->fp, &fp) || fp < sp || fp % WORD)
        return false;
    *frame = (struct v8_frame){sp,
                               fp,
                               stack_word(machine, fp + FRAME_MARKER),
                               stack_word(machine, fp + FRAME_FUNCTION),
                               stack_word(machine, fp + FRAME_BYTECODE),
                               stack_word(machine, fp + FRAME_BYTECODE_OFFSET),
                               stack_word(machine, fp + FRAME_FEEDBACK)};
    return true;
}

static bool is_javascript(const struct v8_frame *frame)
{
    return v8_is_pointer(frame->marker) && v8_is_pointer(frame->closure);
}

static bool has_type(const struct v8_frame *frame, int type)
{
    return frame->marker == (u64)type << 1;
}

static enum runtime_step leave_frame(struct runtime_walk *walk, const struct v8_frame *frame)
{
    const struct v8_layout *layout = &v8_of(walk)->layout;
    u64 fp, return_address, sp = frame->fp + 2 * WORD;
    if (!machine_load(walk->machine, frame->fp, &fp) ||
        !machine_load(walk->machine, frame->fp + WORD, &return_address))
        return runtime_cut(walk, CUT_COPY_ENDED);
    if (walk->machine->arch->has_link_register &&
        (has_type(frame, layout->entry_frame) || has_type(frame, layout->construct_entry_frame)))
        sp += ENTRY_SAVES_AARCH64;
    return runtime_step_to(walk, return_address, sp, fp);
}

static enum runtime_step give_up(struct runtime_walk *walk, const struct v8_frame *frame)
{
    u64 word;
    int error = walk->process->memory.error;
    return runtime_cut(walk, !machine_load(walk->machine, frame->fp, &word) ? CUT_COPY_ENDED
                             : error == ESRCH || error == EPERM             ? CUT_UNREADABLE
                                                                            : CUT_CHANGED);
}

// ---- Names

// Whether code, as it was read, was there at the sample.
static bool was_there(struct runtime_walk *walk, struct v8_code *code, const struct v8_frame *frame)
{
    struct v8_process *v8 = v8_of(walk);
    struct v8_codes *codes = &v8->codes;
    if (code->known_since == UINT64_MAX) {
        watch_collector(walk, frame);
        code->known_since = isolate_of(walk)->collector.quiet_since;
    }
    if (code->known_since <= codes->sample_time)
        return true;
    // One collection does not put both a closure and its code where those of another were.
    if (codes->is_calm && v8_closure_shared(&codes->heap, frame->closure) == code->shared)
        code->known_since = codes->sample_time;
    return code->known_since <= codes->sample_time;
}

static void add_places(struct runtime_walk *walk, struct v8_code *code, u64 offset)
{
    v8_of(walk)->live_bytecode = 0; // only the innermost function can be the handler's
    for (struct v8_place *place = v8_place_at(code, offset);;
         place = &code->calls.items[place->caller]) {
        const struct v8_function *function = &code->functions.items[place->function];
        if (unlikely(place->frame == NO_ID))
            place->frame = runtime_frame(
                walk->process,
                &(struct language_frame){LANGUAGE_JAVASCRIPT, function->name,
                                         function->script->file, function->first_line, place->line,
                                         .inlined = place->caller != NO_ID});
        runtime_add(walk, place->frame);
        if (place->caller == NO_ID)
            return;
    }
}

static struct v8_code *bytecode_of(struct runtime_walk *walk, const struct v8_frame *frame)
{
    if (!is_javascript(frame) || !v8_is_pointer(frame->bytecode))
        return NULL;
    struct v8_code *code = v8_bytecode_at(&v8_of(walk)->codes, frame->bytecode, frame->closure,
                                          (u64[]){frame->feedback, frame->offset});
    return code && was_there(walk, code, frame) ? code : NULL;
}

// The interpreter counts offsets from the tagged pointer.
static bool add_interpreted(struct runtime_walk *walk, const struct v8_frame *frame)
{
    struct v8_process *v8 = v8_of(walk);
    struct v8_code *code = bytecode_of(walk, frame);
    if (!code)
        return false;
    u64 first = v8->layout.bytecode_data - 1, offset = code->size;
    if (v8->live_bytecode == frame->bytecode && v8->live_offset - first < code->size)
        offset = v8->live_offset - first;
    else if (v8_is_integer(frame->offset) && frame->offset)
        offset = MAX((u64)v8_integer(frame->offset), first) - first;
    if (offset > code->size)
        return false;
    add_places(walk, code, offset);
    return true;
}

// Whether the frame is that of the function whose bytecode it seems to hold. In frames of other
// kinds, that word may be left over from an earlier call.
static bool closure_has_bytecode(struct v8_process *v8, const struct v8_frame *frame)
{
    struct v8_heap *heap = &v8->codes.heap;
    return is_javascript(frame) && v8_is_pointer(frame->bytecode) &&
           v8_shared_bytecode(heap, v8_closure_shared(heap, frame->closure)) == frame->bytecode;
}

static bool closure_is_builtin(struct v8_process *v8, const struct v8_frame *frame)
{
    u64 shared = v8_closure_shared(&v8->codes.heap, frame->closure);
    return shared && !v8_shared_script(&v8->codes.heap, shared);
}

static bool is_same_function(const struct v8_code *code, const struct v8_code *other)
{
    return code->functions.count && code->shared == other->shared &&
           code->functions.items[0].script == other->functions.items[0].script;
}

// The frame tells the function. The code tells the line, unless it has been replaced since.
static bool add_baseline(struct runtime_walk *walk, struct v8_code *code, u64 offset,
                         const struct v8_frame *frame)
{
    struct v8_code *source = bytecode_of(walk, frame);
    if (!source)
        return false;
    if (frame->bytecode == code->bytecode &&
        (is_same_function(code, source) || v8_complete_baseline(&v8_of(walk)->codes, code, source)))
        add_places(walk, code, offset);
    else
        add_places(walk, source, source->size);
    return true;
}

// ---- Return addresses

static bool is_builtin(const struct runtime_walk *walk, const struct mapping *mapping, u64 address)
{
    const struct runtime_process *process = walk->process;
    const struct v8_layout *layout = &v8_of(walk)->layout;
    // V8 may map them a second time, near its compiled code.
    return mapping && mapping->image == process->image &&
           address - mapping->bias - layout->builtins_offset < layout->builtins_size;
}

static bool is_dispatch(struct runtime_walk *walk, const struct mapping *mapping, u64 address)
{
    struct v8_process *v8 = v8_of(walk);
    u32 known = map_get(&v8->dispatches, address);
    if (known != NO_ID)
        return known;
    struct remote_memory *memory = &walk->process->memory;
    memory->failed = false;
    bool found = v8_returns_from_handler(walk->machine->arch, memory, address);
    if (!memory->failed && !mapping->image->jit)
        map_set(&v8->dispatches, address, found);
    return found;
}

static bool follows_call(struct runtime_walk *walk, u64 address)
{
    const struct arch *arch = walk->machine->arch;
    const struct mapping *mapping = space_find(walk->process->space, address - 1);
    if (!mapping || !mapping->executable)
        return false;
    if (!mapping->image->jit)
        return call_before(arch, walk->process->space, address);
    u8 code[WORD];
    return remote_read(&walk->process->memory, address - WORD, code, WORD) &&
           arch->ends_with_call(code);
}

// Whether it leads back into the JavaScript function of that frame.
static bool returns_to(struct runtime_walk *walk, const struct v8_frame *frame, u64 address)
{
    const struct mapping *mapping = space_find(walk->process->space, address - 1);
    if (is_builtin(walk, mapping, address - 1))
        return is_dispatch(walk, mapping, address);
    if (!mapping || !mapping->image->jit)
        return false;
    const struct v8_code *code = v8_compiled_at(&v8_of(walk)->codes, address - 1);
    if (!code || code->kind == V8_STUB)
        return is_dispatch(walk, mapping, address);
    if (code->kind == V8_BASELINE)
        return code->bytecode == frame->bytecode || address - code->start <= code->prologue;
    return code->kind == V8_OPTIMISED &&
           (follows_call(walk, address) || walk->process->memory.error == ESRCH);
}

static bool is_return(struct runtime_walk *walk, const struct v8_frame *caller, u64 address)
{
    address &= walk->machine->address_mask;
    return caller ? returns_to(walk, caller, address) : follows_call(walk, address);
}

// Steps out of code that has no frame, if its return address can be found: into the function of
// `caller` if that is given. While it moves arguments, it holds that address in some register.
static bool leave_frameless(struct runtime_walk *walk, const struct v8_frame *caller, int words)
{
    struct machine *machine = walk->machine;
    const struct arch *arch = machine->arch;
    u64 sp = machine->registers[arch->sp], fp = machine->registers[arch->fp], address;
    if (arch->has_link_register)
        return machine_get(machine, arch->return_column, &address) &&
               is_return(walk, caller, address) && runtime_step_to(walk, address, sp, fp);
    for (u64 at = sp; words-- > 0 && at < fp; at += WORD)
        if (is_return(walk, caller, address = stack_word(machine, at)))
            return runtime_step_to(walk, address, at + WORD, fp);
    for (unsigned number = 0; walk->interrupted && number < arch->register_count; number++)
        if (machine_get(machine, number, &address) && is_return(walk, caller, address))
            return runtime_step_to(walk, address, sp, fp);
    return false;
}

// ---- Steps

static enum runtime_step step_from_sampled_builtin(struct runtime_walk *walk,
                                                   const struct v8_frame *frame)
{
    struct v8_process *v8 = v8_of(walk);
    v8_interpreter_registers(walk->machine, &v8->live_bytecode, &v8->live_offset);
    if (frame->fp - frame->sp <= WORD)
        return leave_frame(walk, frame); // which it has just begun
    if (!is_javascript(frame) || closure_is_builtin(v8, frame))
        return STEP_NATIVE; // only its instructions say whether that frame is its own
    if (leave_frameless(walk, frame, PUSHED_WORDS_MAX))
        return STEP_TAKEN;
    // So it builds the function's frame, or takes it down.
    if (closure_has_bytecode(v8, frame) ||
        (frame->bytecode && frame->bytecode == v8->live_bytecode))
        return add_interpreted(walk, frame) ? leave_frame(walk, frame) : give_up(walk, frame);
    return frame->offset ? give_up(walk, frame) : leave_frame(walk, frame);
}

static enum runtime_step step_from_builtin(struct runtime_walk *walk, const struct v8_frame *frame)
{
    if (walk->interrupted)
        return step_from_sampled_builtin(walk, frame);
    if (is_javascript(frame) &&
        (is_dispatch(walk, walk->mapping, walk->machine->pc) ||
         closure_has_bytecode(v8_of(walk), frame)) &&
        !add_interpreted(walk, frame))
        return give_up(walk, frame);
    return leave_frame(walk, frame);
}

// Takes the step if the code has no frame at this instruction.
static bool leave_unframed(struct runtime_walk *walk, const struct v8_code *code)
{
    struct machine *machine = walk->machine;
    const struct arch *arch = machine->arch;
    // On x86-64 a builtin makes the frame of baseline code.
    if (code->kind == V8_BASELINE && !arch->has_link_register) {
        u64 sp = machine->registers[arch->sp], address = stack_word(machine, sp);
        return machine->pc - code->start <= code->prologue && follows_call(walk, address) &&
               runtime_step_to(walk, address, sp + WORD, machine->registers[arch->fp]);
    }
    if (!walk->interrupted)
        return false;
    int pushed = v8_words_without_frame(arch, &walk->process->memory, code->start, machine->pc);
    return pushed >= 0 && leave_frameless(walk, NULL, pushed + 1);
}

static enum runtime_step step_from_compiled(struct runtime_walk *walk, const struct v8_frame *frame)
{
    struct v8_process *v8 = v8_of(walk);
    if (has_type(frame, v8->layout.wasm_frame))
        return leave_frame(walk, frame);
    u64 address = walk->machine->pc - !walk->interrupted;
    struct v8_code *code = v8_compiled_at(&v8->codes, address);
    if (!code) {
        if (!is_javascript(frame))
            return STEP_NATIVE; // one of WebAssembly's wrappers, or not V8's at all
        // It may be a copy of the builtins.
        bool is_copy = !walk->interrupted && (is_dispatch(walk, walk->mapping, walk->machine->pc) ||
                                              closure_is_builtin(v8, frame));
        return is_copy ? step_from_builtin(walk, frame) : give_up(walk, frame);
    }
    if (code->kind == V8_STUB)
        return step_from_builtin(walk, frame);

    // Maglev builds the frame for a call into C++ itself. Its own frame is the next one.
    if (code->kind == V8_OPTIMISED && !v8_is_pointer(frame->marker) &&
        stack_word(walk->machine, frame->fp + WORD) - code->start < code->size)
        return leave_frame(walk, frame);

    u64 offset = address - code->start;
    bool has_left = leave_unframed(walk, code);
    bool is_built = !has_left && is_javascript(frame);
    if (code->kind == V8_REGEXP) {
        if (is_built)
            return give_up(walk, frame);
        runtime_add(walk,
                    runtime_frame(walk->process, &(struct language_frame){LANGUAGE_JAVASCRIPT,
                                                                          "(regular expression)"}));
    } else if (!has_left && !is_built && frame->closure) {
        return give_up(walk, frame); // it is a frame of some other kind
    } else if (code->kind == V8_OPTIMISED) {
        if (!was_there(walk, code, frame))
            return give_up(walk, frame);
        add_places(walk, code, offset);
    } else if (is_built && frame->bytecode) {
        if (!add_baseline(walk, code, offset, frame))
            return give_up(walk, frame);
    } else if (code->functions.count && was_there(walk, code, frame)) {
        add_places(walk, code, offset);
    }
    return has_left ? STEP_TAKEN : leave_frame(walk, frame);
}

enum runtime_step v8_step(struct runtime_walk *walk)
{
    const struct mapping *mapping = walk->mapping;
    bool in_builtin = is_builtin(walk, mapping, walk->machine->pc - !walk->interrupted);
    struct v8_frame frame;
    if (!(in_builtin || (mapping && mapping->image->jit)) || !read_frame(walk->machine, &frame))
        return STEP_NATIVE;
    look_at_isolate(walk, &frame);
    return in_builtin ? step_from_builtin(walk, &frame) : step_from_compiled(walk, &frame);
}

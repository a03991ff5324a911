// Lets a reader take part in a native walk, and puts its frames among the steps.
#include "runtimes/processes.h"

#include <assert.h>

// ---- For readers

u32 runtime_frame(struct runtime_process *process, const struct language_frame *frame)
{
    return language_table_add(process->all->table, frame, false);
}

static void end_with(struct runtime_walk *walk, enum walk_end end, size_t native)
{
    if (walk->end != WALK_WHOLE)
        return;
    walk->end = end;
    walk->last_native = native;
}

void runtime_splice(struct runtime_walk *walk, size_t native, u32 frame)
{
    if (walk->end != WALK_WHOLE || !walk->natives.count)
        return;
    native = MIN(native, walk->natives.count - 1);
    if (walk->placed.count)
        native = MAX(native, vec_last(&walk->placed)->native);
    if (walk->placed.count + native + 1 < WALK_FRAMES_MAX)
        vec_push(&walk->placed, (struct placed_frame){native, frame});
    else
        end_with(walk, WALK_TOO_DEEP, native);
}

void runtime_add(struct runtime_walk *walk, u32 frame)
{
    runtime_splice(walk, SIZE_MAX, frame);
}

enum runtime_step runtime_step_to(struct runtime_walk *walk, u64 return_address, u64 sp, u64 fp)
{
    struct machine *machine = walk->machine;
    const struct arch *arch = machine->arch;
    machine->pc = return_address & machine->address_mask;
    machine->registers[arch->sp] = sp;
    machine->registers[arch->fp] = fp;
    machine->known = UINT64_C(1) << arch->sp | UINT64_C(1) << arch->fp;
    return STEP_TAKEN;
}

size_t runtime_native_at(const struct runtime_walk *walk, u64 stack_address)
{
    size_t after = vec_upper_bound(&walk->natives, sp, stack_address);
    return after ? after - 1 : 0;
}

void runtime_drop_natives(struct runtime_walk *walk)
{
    walk->drops_natives = true;
}

static size_t innermost_in_runtime(const struct runtime_walk *walk)
{
    vec_each (native, &walk->natives)
        if (native->image == walk->process->image)
            return native - walk->natives.items;
    return SIZE_MAX;
}

enum runtime_step runtime_cut(struct runtime_walk *walk, enum runtime_cut why)
{
    static const struct {
        enum walk_end end;
        const char *label; // besides the one that every truncated stack has
    } cuts[] = {
        [CUT_COPY_ENDED] = {WALK_COPY_ENDED},
        [CUT_UNREADABLE] = {WALK_UNREADABLE, "[frames unreadable]"},
        [CUT_CHANGED] = {WALK_CHANGED, "[frames changed]"},
        [CUT_TOO_DEEP] = {WALK_TOO_DEEP},
    };
    // With no frame to follow, the label takes the place of them all, among natives that stay.
    bool keeps_natives = walk->machine || !walk->placed.count;
    size_t native = walk->machine        ? SIZE_MAX
                    : walk->placed.count ? vec_last(&walk->placed)->native
                                         : innermost_in_runtime(walk);
    const struct runtime_process *process = walk->process;
    struct language_frame label = {process->reader->language, cuts[why].label};
    if (label.function)
        runtime_splice(walk, native, language_table_add(process->all->table, &label, true));
    end_with(walk, cuts[why].end, keeps_natives ? SIZE_MAX : native);
    return STEP_CUT;
}

// ---- For the native walk

static void start_afresh(struct runtimes *runtimes)
{
    struct runtime_walk *walk = &runtimes->walk;
    walk->natives.count = walk->placed.count = runtimes->step_by_native.count = 0;
    walk->end = WALK_WHOLE;
    walk->last_native = SIZE_MAX;
    walk->drops_natives = false;
    walk->machine = NULL;
}

static void begin_attempt(struct walk_guide *guide, size_t first_step)
{
    struct runtimes *runtimes = container_of(guide, struct runtimes, guide);
    start_afresh(runtimes);
    runtimes->first_step = first_step;
    if (runtimes->walk.process->reader->begin)
        runtimes->walk.process->reader->begin(&runtimes->walk);
}

static enum guidance guide_step(struct walk_guide *guide, struct machine *machine,
                                const struct mapping *mapping, bool interrupted, size_t step)
{
    struct runtimes *runtimes = container_of(guide, struct runtimes, guide);
    struct runtime_walk *walk = &runtimes->walk;
    vec_push(&runtimes->step_by_native, step);
    vec_push(&walk->natives,
             (struct native_frame){machine->pc, machine->registers[machine->arch->sp],
                                   mapping ? mapping->image : NULL});
    if (!walk->process->reader->step)
        return GUIDE_PASSES;
    walk->machine = machine;
    walk->mapping = mapping;
    walk->interrupted = interrupted;
    enum runtime_step result = walk->process->reader->step(walk);
    guide->end = walk->end;
    if (result == STEP_ROOT || walk->end != WALK_WHOLE)
        return GUIDE_ENDS;
    assert(result != STEP_CUT);
    return result == STEP_TAKEN ? GUIDE_STEPPED : GUIDE_PASSES;
}

// ---- For the stream

bool runtimes_begin_walk(struct runtime_process *process, struct walker *walker,
                         const struct sample *sample, const struct stack_copy *copy,
                         const char *thread_name)
{
    if (!process_meets_sample(process, sample))
        return false;
    struct runtimes *runtimes = process->all;
    struct runtime_walk *walk = &runtimes->walk;
    start_afresh(runtimes);
    walk->process = process;
    walk->sample = sample;
    walk->copy = copy;
    walk->thread_name = thread_name;
    walk->round = runtimes->round;
    walk->was_found_waiting = !sample->time;
    runtimes->guide = (struct walk_guide){begin_attempt, guide_step};
    walker->guide = &runtimes->guide;
    return true;
}

static void add_frame(struct runtimes *runtimes, step_vec *steps, u32 number)
{
    u64 address = LANGUAGE_BASE + number;
    frame_id frame =
        language_table_locate(runtimes->table, runtimes->frames, runtimes->images, address);
    assert(frame != NO_ID);
    vec_push(steps, (struct step){address, frame});
}

static void interleave(struct runtimes *runtimes, step_vec *steps)
{
    const struct runtime_walk *walk = &runtimes->walk;
    const u32 *step_of = runtimes->step_by_native.items;
    size_t first = runtimes->first_step, next = 0;
    size_t end = walk->last_native == SIZE_MAX ? steps->count : step_of[walk->last_native] + 1;
    vec_reserve(&runtimes->natives, end - first);
    memcpy(runtimes->natives.items, steps->items + first, (end - first) * sizeof *steps->items);
    steps->count = first;
    for (size_t at = first; at < end; at++) {
        vec_push(steps, runtimes->natives.items[at - first]);
        for (; next < walk->placed.count && step_of[walk->placed.items[next].native] == at; next++)
            add_frame(runtimes, steps, walk->placed.items[next].frame);
    }
}

static void append_apart(struct runtimes *runtimes, step_vec *steps)
{
    const struct runtime_walk *walk = &runtimes->walk;
    struct language_frame divider = {walk->process->reader->language, "[read apart]",
                                     .is_machinery = true};
    steps->count = MIN(steps->count, runtimes->first_step + WALK_FRAMES_MAX - walk->placed.count);
    add_frame(runtimes, steps, language_table_add(runtimes->table, &divider, true));
    vec_each (placed, &walk->placed)
        add_frame(runtimes, steps, placed->frame);
}

enum walk_end runtimes_end_walk(struct runtime_process *process, struct walker *walker,
                                step_vec *steps, enum walk_end end)
{
    struct runtimes *runtimes = process->all;
    struct runtime_walk *walk = &runtimes->walk;
    walker->guide = NULL;
    if (!walk->natives.count || steps->count <= runtimes->first_step)
        return end;
    walk->machine = NULL;
    walk->is_whole = end == WALK_WHOLE;
    if (process->reader->splice)
        process->reader->splice(walk);
    if (walk->placed.count && walk->drops_natives) {
        append_apart(runtimes, steps);
        return walk->end;
    }
    if (walk->placed.count)
        interleave(runtimes, steps);
    return walk->end != WALK_WHOLE ? walk->end : end;
}

#include "runtimes/python/reader.h"

#include "base/clock.h"
#include "capture/pieces.h"
#include "runtimes/python/enlist.h"
#include "runtimes/python/layouts.h"
#include "runtimes/python/notes.h"
#include "runtimes/python/snapshots.h"

#include <stdio.h>

// For all processes.
struct pythons {
    struct python_codes codes;
    struct python_snapshots *snapshots; // without BPF
    struct python_memo memo;            // for threads that were found waiting
    struct map family_sizes;            // by key
    python_frame_vec frames;            // of the sample in hand
    u32_vec loops;                      // the indices of its native frames that run bytecode
};

struct python {
    struct python_build build; // with the process's addresses
    u64 family;                // its key for BPF, or 0
    u64 loop_frame_size;       // or 0 until one is seen
    struct bytes given_notes;  // see python_give_notes()
};

// ---- Processes

static struct pythons *pythons_of(struct runtime_process *process)
{
    return *process->shared ?: (*process->shared = xcalloc(1, sizeof(struct pythons)));
}

static bool has_copier(const struct sampler *sampler)
{
    return sampler && sampler->copies_stacks;
}

static void count_in_family(struct runtime_process *process, int change)
{
    u64 family = ((struct python *)process->state)->family;
    struct map *sizes = &pythons_of(process)->family_sizes;
    if (!family)
        return;
    u32 size = map_intern(sizes, family, 0) + change;
    map_set(sizes, family, size);
    if (!size) {
        map_remove(sizes, family);
        python_discharge(process->sampler, family);
    }
}

static void expect(struct sampler *sampler, const struct binary *file, i32 pid, u64 load_bias)
{
    struct python_build build;
    if (!has_copier(sampler) || python_recognise(file, &build) != PYTHON_READABLE ||
        python_enlist_program(sampler, file, &build.target) || !pid)
        return;
    python_move(&build.target, load_bias);
    python_enlist_family(sampler, pid, &build.target); // which attach() takes over
}

static enum attach_result recognise(struct runtime_process *process)
{
    struct python python = {0};
    struct python_build *build = &python.build;
    enum python_verdict verdict = python_recognise(process->binary, build);
    snprintf(process->version, sizeof process->version, "%s", build->version);
    if (verdict != PYTHON_READABLE)
        return verdict == PYTHON_ABSENT ? ATTACH_NOT_MINE : ATTACH_UNSUPPORTED;
    bool is_enlisted = has_copier(process->sampler) &&
                       python_enlist_program(process->sampler, process->binary, &build->target);
    python_move(&build->target, process->load_bias);
    build->loop_start += process->load_bias;
    if (has_copier(process->sampler) && !is_enlisted)
        python.family = python_enlist_family(process->sampler, process->pid, &build->target);
    process->state = xmemdup(&python, sizeof python);
    count_in_family(process, 1);
    return ATTACHED;
}

static enum attach_result attach(struct runtime_process *process)
{
    enum attach_result result = process->state ? ATTACHED : recognise(process);
    if (result != ATTACHED || has_copier(process->sampler) || !process->rings)
        return result;
    struct pythons *all = pythons_of(process);
    const struct python *python = process->state;
    all->snapshots = all->snapshots ?: python_snapshots_start(process->rings, process->counters);
    python_snapshots_add_process(all->snapshots, process->pid, &python->build.target);
    return ATTACHED;
}

static void inherit(struct runtime_process *child, const struct runtime_process *parent)
{
    const struct python *python = parent->state;
    child->state = xmemdup(python, sizeof *python);
    snprintf(child->version, sizeof child->version, "%s", python->build.version);
    count_in_family(child, 1);
}

static void detach(struct runtime_process *process)
{
    if (!process->state)
        return;
    count_in_family(process, -1);
    if (pythons_of(process)->snapshots)
        python_snapshots_remove_process(pythons_of(process)->snapshots, process->pid);
    free(take(process->state));
}

static void finish(void *shared)
{
    struct pythons *all = shared;
    if (all->snapshots)
        python_snapshots_stop(all->snapshots);
    python_codes_deinit(&all->codes);
    map_deinit(&all->family_sizes);
    vec_free(&all->frames);
    vec_free(&all->loops);
    free(all);
}

static struct python *python_of(const struct runtime_process *process)
{
    return process && process->reader == &python_reader ? process->state : NULL;
}

const struct python_target *python_target_of(const struct runtime_process *process)
{
    return python_of(process) ? &python_of(process)->build.target : NULL;
}

void python_give_notes(struct runtime_process *process, struct bytes notes)
{
    if (python_of(process))
        python_of(process)->given_notes = notes;
}

// ---- Placing frames

static u64 frame_size(const struct runtime_walk *walk, size_t index)
{
    const struct native_frame *frame = &walk->natives.items[index];
    return index + 1 < walk->natives.count ? frame[1].sp - frame->sp : 0;
}

// The compiler moves the loop's rare paths far from the rest, where a stripped file does not name
// them. They have the loop's frame, though.
static void list_loops(struct runtime_walk *walk, u32_vec *loops, bool with_rare_paths)
{
    struct python *python = walk->process->state;
    loops->count = 0;
    for (size_t i = 0; i < walk->natives.count; i++) {
        const struct native_frame *frame = &walk->natives.items[i];
        bool is_loop = frame->pc - python->build.loop_start < python->build.loop_size;
        if (is_loop && i > 0)
            python->loop_frame_size = frame_size(walk, i) ?: python->loop_frame_size;
        if (is_loop || (with_rare_paths && frame->image == walk->process->image &&
                        python->loop_frame_size && frame_size(walk, i) == python->loop_frame_size))
            vec_push(loops, i);
    }
}

// Up to 3.10 each frame has a call of the loop to itself, so they are paired off.
static void place_by_loops(struct runtime_walk *walk, struct pythons *all, bool has_all_frames)
{
    u32_vec *loops = &all->loops;
    size_t count = all->frames.count;
    list_loops(walk, loops, false);
    if (loops->count < count && walk->is_whole)
        list_loops(walk, loops, true);
    // The innermost call may not have made its frame current yet.
    ptrdiff_t surplus = (ptrdiff_t)loops->count - (ptrdiff_t)count;
    ptrdiff_t first = has_all_frames && walk->is_whole && surplus <= 1 ? surplus : 0;
    for (size_t i = 0; i < count; i++) {
        ptrdiff_t loop = first + (ptrdiff_t)i;
        size_t native = loop < 0                      ? 0
                        : (size_t)loop < loops->count ? loops->items[loop]
                                                      : walk->natives.count - 1;
        runtime_splice(walk, native, all->frames.items[i].frame);
    }
}

// Frames of a stack that was cut before their entry stay with the frames that they called.
static void place_by_entries(struct runtime_walk *walk, const struct pythons *all)
{
    size_t native = 0;
    u64 entry = 0;
    vec_each (frame, &all->frames) {
        if (frame->entry && frame->entry != entry)
            native = runtime_native_at(walk, entry = frame->entry);
        runtime_splice(walk, native, frame->frame);
    }
}

static struct bytes notes_in_copy(const struct stack_copy *copy)
{
    struct bytes links = stack_copy_links(copy);
    struct linked_stack part;
    for (const u8 *bytes; (bytes = get_linked_stack(&links, &part));)
        if (part.from == PYTHON_NOTES)
            return bytes_of(bytes, part.size);
    return (struct bytes){0};
}

static u32 number(void *process, const struct language_frame *frame)
{
    return runtime_frame(process, frame);
}

static void splice(struct runtime_walk *walk)
{
    struct runtime_process *process = walk->process;
    struct pythons *all = pythons_of(process);
    const struct python *python = process->state;
    const struct python_target *target = &python->build.target;
    const struct sample *sample = walk->sample;
    struct python_naming naming = {
        &all->codes, {target, &process->memory, &all->memo, process->pid}, number, process};

    autobuffer struct buffer scanned = {0};
    struct bytes notes = {0};
    bool is_late = false;
    if (python->given_notes.left) {
        notes = python->given_notes;
    } else if (walk->copy) {
        notes = notes_in_copy(walk->copy);
    } else if (walk->was_found_waiting) {
        python_scan_thread(&naming.remote, sample->tid, python_thread_descriptor(sample->tid),
                           &scanned);
        notes = bytes_of(scanned.data, scanned.size);
    } else if ((is_late = all->snapshots && attr_suits_followups(&sample->event->attr))) {
        notes = python_snapshot_at(all->snapshots, sample->tid, sample->time);
    }
    if (!notes.left || !walk->natives.count)
        return;

    all->frames.count = 0;
    enum python_end end = python_name_frames(&naming, notes, &all->frames);
    if (is_late && all->frames.count) {
        runtime_drop_natives(walk);
        vec_each (frame, &all->frames)
            runtime_splice(walk, 0, frame->frame);
    } else if (target->minor <= 10) {
        place_by_loops(walk, all, end == PYTHON_WHOLE);
    } else {
        place_by_entries(walk, all);
    }
    if (end != PYTHON_WHOLE)
        runtime_cut(walk, end == PYTHON_TOO_DEEP ? CUT_TOO_DEEP
                          : end == PYTHON_TORN   ? CUT_CHANGED
                                                 : CUT_UNREADABLE);
}

// A program that has the interpreter linked in keeps its own functions.
static bool is_machinery(const char *file, bool is_runtime_file, const char *function)
{
    return is_runtime_file || starts_with(file, "_asyncio.") ||
           (function && (starts_with(function, "_Py") ||
                         (starts_with(function, "Py") && strchr(function, '_'))));
}

const struct runtime_reader python_reader = {
    .name = "Python",
    .language = LANGUAGE_PYTHON,
    .files = {"python", "python[0-9]*", "libpython[0-9]*.so*", "platform-python*"},
    .symbol = "PyEval_EvalCode",
    .lag_max = 40 * MILLISECOND, // a new process may have no frames until we have seen it
    .expect = expect,
    .attach = attach,
    .fork = inherit,
    .detach = detach,
    .finish = finish,
    .splice = splice,
    .is_machinery = is_machinery,
};

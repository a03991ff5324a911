// From a sampler's report of a call to an entry in the books.
#include "record/heap/recorder.h"

#include "base/clock.h"
#include "runtimes/python/reader.h"

#include <math.h>

enum {
    OWN_FRAMES_MAX = 12, // with those of an operator new between two of the sampler's
    WALKS_FOR_A_SHORTCUT = 16,
    CALLS_BETWEEN_LOOKS = 256, // at the clock
};

#define SIZE_MAX_SANE (UINT64_C(1) << 56)
// Of the CPU: at first, and once a round has taken that.
#define ROUND_TIME_MAX (10 * SECOND)
#define SWAMPED_ROUND_TIME_MAX (SECOND / 2)

// ---- Stacks

// The walk starts inside the sampler, whose frames are left out.
static u32 intern_callers(struct heap_recorder *recorder, struct heap_process *process)
{
    struct callchain callers = recorder->callchain;
    const struct frame *frames = recorder->session.stream.frames.list.items;
    const struct step *steps = callers.steps.items;
    size_t own = MIN(callers.steps.count - 1, OWN_FRAMES_MAX);
    while (own && frames[steps[own - 1].frame].image != frames[steps->frame].image)
        own--;
    callers.steps.items += own;
    callers.steps.count -= own;
    return heap_writer_intern(&recorder->writer, process, &callers);
}

static struct stack_view view_of(const struct heap_process *process, const struct lane_call *read,
                                 const struct registers *registers)
{
    struct stack_view view = {walk_first_sp(arch_native(), registers), read->stack};
    get_bytes(&view.words, view.sp - read->registers->stack_start);
    view.circumstances =
        hash_u64(pair_key(process->serial, process->generation)) + read->call.caller;
    if (read->python_notes.left)
        view.circumstances ^= hash_bytes(read->python_notes.at, read->python_notes.left);
    return view;
}

static u32 find_lane_stack(struct heap_recorder *recorder, struct heap_process *process,
                           const struct moment *moment, const struct lane_call *read)
{
    struct stream *stream = &recorder->session.stream;
    struct registers registers = {
        PERF_SAMPLE_REGS_ABI_64, LANE_REGISTER_MASK,
        bytes_of(read->registers->values, sizeof read->registers->values)};
    struct stack_view view = view_of(process, read, &registers);
    u32 stack = shortcuts_find(&recorder->shortcuts, &view);
    if (stack < process->stack_facts.count)
        return stack;
    struct moment whole = *moment;
    whole.sample.event = &recorder->walked;
    whole.sample.user = registers;
    whole.sample.stack = view.words;
    python_give_notes(moment->thread->process->runtime, read->python_notes);
    stream_callchain(stream, &whole, &recorder->callchain);
    stack = intern_callers(recorder, process);
    if (++process->stack_facts.items[stack].walks % WALKS_FOR_A_SHORTCUT == 0 &&
        !recorder->callchain.truncated && !stream->walker.latest.inferred)
        shortcuts_learn(&recorder->shortcuts, &view, &stream->frames, &recorder->callchain.steps,
                        stack);
    return stack;
}

// A probe at a return is taken after the call, and callers are named by an address within theirs.
static u32 find_probed_stack(struct heap_recorder *recorder, struct heap_process *process,
                             const struct moment *moment)
{
    struct stream *stream = &recorder->session.stream;
    stream_callchain(stream, moment, &recorder->callchain);
    struct step *leaf = recorder->callchain.steps.items;
    leaf->address--;
    leaf->frame =
        stream_locate(stream, moment->thread, PERF_RECORD_MISC_USER, leaf->address, false);
    return heap_writer_intern(&recorder->writer, process, &recorder->callchain);
}

// ---- Weights

static double chance_of(const struct heap_recorder *recorder, const struct heap_call *call)
{
    if (!call->interval)
        return 1;
    double points = ((double)call->size + 1) / call->interval; // that are expected in it
    return ldexp(recorder->request->uses_probes ? MIN(points, 1) : -expm1(-points),
                 -call->thinning);
}

static void take_allocation(struct heap_recorder *recorder, struct heap_process *process,
                            const struct moment *moment, const struct lane_call *read)
{
    const struct heap_call *call = &read->call;
    u32 stack = recorder->request->uses_probes ? find_probed_stack(recorder, process, moment)
                                               : find_lane_stack(recorder, process, moment, read);
    const struct heap_stack *facts = &process->stack_facts.items[stack];
    double chance = chance_of(recorder, call);
    struct held_block block = {
        call->address,
        .bytes = (u64)MIN((double)call->size / chance + 0.5, SIZE_MAX_SANE),
        .requested = call->size,
        .owner = facts->site,
        .stack = stack,
        .tid = moment->sample.tid,
        .time = recorder->books.now,
        .chance = (float)chance,
        .thinning = call->thinning,
    };
    recorder->quality.samples++;
    recorder->quality.stacks++;
    recorder->quality.truncated += facts->is_truncated;
    heap_writer_add(&recorder->writer, process, &block);
    (call->kind == HEAP_ALLOCATE ? books_allocate : books_map)(&recorder->books, process, &block);
}

// ---- Calls

static void take_hello(struct heap_recorder *recorder, struct heap_process *process,
                       const struct moment *moment, const struct heap_call *call)
{
    struct process *task = moment->thread->process;
    if (process->is_sampled) // so the record of an exec was lost
        recorder->unknown_bytes +=
            books_doubt(&recorder->books, process, recorder->books.now, NULL);
    coverage_see_hello(&recorder->coverage, process, call->size);
    if (!call->address)
        return;
    if (task->program)
        runtimes_see_program(&recorder->runtimes, &task->runtime, process->pid, &task->space,
                             task->program);
    lanes_describe_python(&recorder->lanes, call->address, python_target_of(task->runtime));
}

static bool is_sane(const struct heap_call *call)
{
    if (call->kind > HEAP_REMAP)
        return call->kind <= HEAP_MORE;
    bool is_whole = call->size && !call->interval;
    return call->address < UINT64_MAX - 2 * SIZE_MAX_SANE && call->size < SIZE_MAX_SANE &&
           call->thinning <= (call->interval ? HEAP_THINNING_MAX : 0) &&
           (call->kind == HEAP_ALLOCATE || is_whole);
}

static bool read_call(struct heap_recorder *recorder, struct bytes raw, struct lane_call *read)
{
    if (!recorder->request->uses_probes)
        return lanes_read(&recorder->lanes, raw, read) && is_sane(&read->call);
    const void *call = get_bytes(&raw, sizeof read->call);
    if (!call)
        return false;
    memcpy(&read->call, call, sizeof read->call);
    if (read->call.interval)
        pacer_count(recorder->pacer, &read->call, 1, recorder->books.now);
    return is_sane(&read->call);
}

// A program can forge calls that each take long, and so many that the recording would never end.
static bool is_swamped(struct heap_recorder *recorder)
{
    if (++recorder->round_calls % CALLS_BETWEEN_LOOKS == 0 &&
        clock_read(CLOCK_THREAD_CPUTIME_ID) - recorder->round_began >
            (recorder->was_swamped ? SWAMPED_ROUND_TIME_MAX : ROUND_TIME_MAX))
        recorder->is_swamped = recorder->was_swamped = true;
    return recorder->is_swamped;
}

void heap_take_call(struct heap_recorder *recorder, const struct moment *moment)
{
    struct heap_books *books = &recorder->books;
    struct lane_call read;
    if (!read_call(recorder, moment->sample.raw, &read)) {
        recorder->quality.damaged_records++;
        return;
    }
    if (unlikely(is_swamped(recorder))) {
        __atomic_fetch_add(&recorder->losses->lost, 1, __ATOMIC_RELAXED);
        recorder->records_lost_at = books->now;
        return;
    }
    // One in another PID namespace goes by an id that the kernel's records do not have.
    struct heap_process *process = books_find(books, moment->sample.pid);
    const struct heap_call *call = &read.call;
    i32 tid = moment->sample.tid;
    if (!process || (call->kind == HEAP_REMAP && !books_is_resizing(process, tid)))
        return;
    switch (call->kind) {
    case HEAP_ALLOCATE:
    case HEAP_MAP:
    case HEAP_REMAP:
        take_allocation(recorder, process, moment, &read);
        break;
    case HEAP_FREE:
    case HEAP_RESIZE:
        books_free(books, process, call->address, call->kind == HEAP_RESIZE ? tid : 0);
        break;
    case HEAP_UNMAP:
    case HEAP_RESIZE_MAP:
        books_unmap(books, process, call->address, call->size,
                    call->kind == HEAP_RESIZE_MAP ? tid : 0);
        break;
    case HEAP_KEEP:
        books_keep(books, process, tid);
        break;
    case HEAP_HELLO:
        take_hello(recorder, process, moment, call);
    }
}

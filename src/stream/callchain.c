// From a sample to its call chain.
#include "stream/stream.h"

#include "capture/copier.h"
#include "capture/drain.h"
#include "runtimes/runtimes.h"
#include "stream/early_walks.h"
#include "stream/filter.h"
#include "stream/shaping.h"
#include "stream/wakers.h"
#include "unwind/skid.h"

#include <assert.h>

struct chain_builder {
    struct stream *stream;
    const struct moment *moment;
    struct callchain *callchain;
    const struct stack_copy *copy; // or NULL
};

static inline void add_step(const struct chain_builder *chain_builder, u16 cpumode, u64 address,
                            bool is_return)
{
    frame_id frame = stream_locate(chain_builder->stream, chain_builder->moment->thread, cpumode,
                                   address, is_return);
    vec_push(&chain_builder->callchain->steps,
             (struct step){address, frame, cpumode == PERF_RECORD_MISC_KERNEL});
}

static u16 mode_after(u64 marker)
{
    switch (marker) {
    case PERF_CONTEXT_HV:
        return PERF_RECORD_MISC_HYPERVISOR;
    case PERF_CONTEXT_KERNEL:
        return PERF_RECORD_MISC_KERNEL;
    case PERF_CONTEXT_USER:
        return PERF_RECORD_MISC_USER;
    case PERF_CONTEXT_GUEST_KERNEL:
        return PERF_RECORD_MISC_GUEST_KERNEL;
    case PERF_CONTEXT_GUEST_USER:
        return PERF_RECORD_MISC_GUEST_USER;
    default:
        return PERF_RECORD_MISC_CPUMODE_UNKNOWN;
    }
}

static void blame_last_frame(const struct chain_builder *chain_builder)
{
    struct stream *stream = chain_builder->stream;
    const step_vec *steps = &chain_builder->callchain->steps;
    if (steps->count)
        stream_count_cuts(stream, stream->frames.list.items[vec_last(steps)->frame].image, 1);
}

// The bulk of a chain is callers whose frames are known, mostly in the binary of the one before.
static void add_known_callers(const struct chain_builder *chain_builder, struct bytes *chain,
                              bool is_return)
{
    struct space *space = &chain_builder->moment->thread->process->space;
    const struct frames *frames = &chain_builder->stream->frames;
    step_vec *steps = &chain_builder->callchain->steps;
    size_t room = chain->swap ? 0 : chain->left / sizeof(u64), count = 0;
    vec_reserve(steps, steps->count + room);
    struct step *added = steps->items + steps->count;
    struct map by_offset = {0};
    for (u64 start = 0, size = 0, bias = 0; count < room; count++) {
        u64 address = load_u64(chain->at + count * sizeof address);
        if (address - start >= size) {
            const struct mapping *mapping =
                address < LANGUAGE_BASE ? space_find(space, address) : NULL;
            if (!mapping || mapping->end > LANGUAGE_BASE || mapping->image->jit ||
                mapping->image->id >= frames->by_image.count)
                break;
            start = mapping->start;
            size = mapping->end - start;
            bias = mapping->bias;
            by_offset = frames->by_image.items[mapping->image->id].frames[is_return];
        }
        frame_id frame = map_get(&by_offset, address - bias);
        if (frame == NO_ID)
            break;
        added[count] = (struct step){address, frame};
    }
    steps->count += count;
    get_bytes(chain, count * sizeof(u64));
}

// Returns whether the chain has a user part.
static bool add_chain(const struct chain_builder *chain_builder, bool with_user, bool unwound)
{
    u16 mode = PERF_RECORD_MISC_USER;
    bool has_user = false, first = true;
    for (struct bytes chain = chain_builder->moment->sample.chain; chain.left;) {
        u64 address = get_u64(&chain);
        if (address >= (u64)PERF_CONTEXT_MAX) {
            mode = mode_after(address);
            first = true;
            continue;
        }
        bool is_user = mode == PERF_RECORD_MISC_USER;
        has_user |= is_user;
        if (is_user && !with_user)
            break;
        // Kernel addresses are taken as they are, since an interrupted one looks like any other.
        add_step(chain_builder, mode, address, is_user && !first && !unwound);
        if (is_user)
            add_known_callers(chain_builder, &chain, !unwound);
        first = false;
    }
    // Our recorder ends a chain that it could not finish with a second, empty user part.
    chain_builder->callchain->truncated = unwound && has_user && first;
    if (unlikely(chain_builder->callchain->truncated))
        blame_last_frame(chain_builder);
    return has_user;
}

// In call stack mode the branch records are the calls that have not returned, innermost first.
static void add_branch_calls(const struct chain_builder *chain_builder)
{
    struct bytes branches = chain_builder->moment->sample.branches;
    struct branch call;
    for (bool innermost = true; get_branch(&branches, &call); innermost = false) {
        if (innermost)
            add_step(chain_builder, PERF_RECORD_MISC_USER, call.to, false);
        add_step(chain_builder, PERF_RECORD_MISC_USER, call.from, false);
    }
}

// The runtime whose reader takes part in the walk that follows, or NULL.
static struct runtime_process *involve_runtime(const struct chain_builder *chain_builder,
                                               const struct arch *arch)
{
    struct stream *stream = chain_builder->stream;
    const struct moment *moment = chain_builder->moment;
    struct process *process = moment->thread->process;
    if (unlikely(!process->sought_runtime) && process->program && !moment->thread->exited) {
        process->sought_runtime = true;
        runtimes_see_program(stream->tasks.runtimes, &process->runtime, moment->thread->pid,
                             &process->space, process->program);
    }
    return unlikely(process->runtime) && arch == process->runtime->arch &&
                   runtimes_begin_walk(process->runtime, &stream->walker, &moment->sample,
                                       drain_stack_copy(&moment->record), moment->thread->comm)
               ? process->runtime
               : NULL;
}

// Also drafts a plan for its thread's later copies, of the words that the walk has read.
static enum walk_end walk_and_plan(const struct chain_builder *chain_builder,
                                   const struct arch *arch)
{
    struct stream *stream = chain_builder->stream;
    const struct moment *moment = chain_builder->moment;
    step_vec *steps = &chain_builder->callchain->steps;
    read_tracer_begin(&stream->tracer, &stream->walker);
    enum walk_end end =
        walk_stack(&stream->walker, arch, &moment->thread->process->space, &moment->sample, steps);
    read_tracer_end(&stream->tracer, &stream->walker, arch, steps);
    vec_each (read, &stream->tracer.reads)
        copier_plan_word(stream->copier, read->address, read->value, read->is_return_address);
    return end;
}

static enum walk_end walk_natively(const struct chain_builder *chain_builder,
                                   const struct arch *arch)
{
    struct stream *stream = chain_builder->stream;
    const struct sample *sample = &chain_builder->moment->sample;
    const struct stack_copy *copy = chain_builder->copy;
    struct process *process = chain_builder->moment->thread->process;
    step_vec *steps = &chain_builder->callchain->steps;
    if (unlikely(sample_may_skid(arch, sample)))
        return walk_skidded(&stream->walker, arch, &process->space, sample,
                            copy ? &(struct interruption){copy->pc, copy->sp, copy->fp} : NULL,
                            steps);
    if (unlikely(copy) && stack_copy_is_large(copy) && copy->size == copy->own_size &&
        !process->runtime)
        return walk_and_plan(chain_builder, arch);
    return walk_stack(&stream->walker, arch, &process->space, sample, steps);
}

// Whether pages that were not in memory, and not the stack's size, are why its copy ended.
static bool lacks_pages(const struct chain_builder *chain_builder, enum walk_end end)
{
    const struct stack_copy *copy = chain_builder->copy;
    if (copy && copy->is_walked)
        return false;
    return !chain_builder->moment->sample.stack.left ||
           (end == WALK_COPY_ENDED && copy && copy->own_size < copy->wanted);
}

static void add_walk(const struct chain_builder *chain_builder, const struct arch *arch)
{
    const struct sample *sample = &chain_builder->moment->sample;
    struct stream *stream = chain_builder->stream;
    struct thread *thread = chain_builder->moment->thread;
    step_vec *steps = &chain_builder->callchain->steps;
    enum walk_end end;
    bool outgrew = false;
    if (chain_builder->copy && chain_builder->copy->is_walked) {
        end = early_walks_take(stream->early_walks, thread, sample, chain_builder->copy, steps);
    } else {
        struct runtime_process *runtime =
            stream->tasks.runtimes ? involve_runtime(chain_builder, arch) : NULL;
        end = walk_natively(chain_builder, arch);
        outgrew = end == WALK_COPY_ENDED;
        if (unlikely(runtime))
            end = runtimes_end_walk(runtime, &stream->walker, steps, end);
        else if (stream->early_walks)
            early_walks_learn(stream->early_walks, thread, sample, steps,
                              chain_builder->callchain->first_walked);
    }
    stream->quality
        .walk_ends[end != WALK_WHOLE && lacks_pages(chain_builder, end) ? WALK_NO_COPY : end]++;
    stream->quality.inferred += stream->walker.latest.inferred;
    if (end != WALK_WHOLE && end != WALK_COPY_ENDED && sample->stack.left)
        blame_last_frame(chain_builder);
    chain_builder->callchain->truncated = end != WALK_WHOLE;
    chain_builder->callchain->outgrew = outgrew;
}

static inline bool is_walked_by_recorder(const struct stream *stream,
                                         const struct recorded_event *event)
{
    return event->index < stream->unwound.count && stream->unwound.items[event->index];
}

static inline void build_callchain(struct stream *stream, const struct moment *moment,
                                   const struct stack_copy *copy, struct callchain *callchain)
{
    const struct chain_builder chain_builder = {stream, moment, callchain, copy};
    const struct sample *sample = &moment->sample;
    const struct recorded_event *event = sample->event;
    const struct arch *arch = NULL;
    if (event->attr.sample_type & PERF_SAMPLE_STACK_USER && !stream->header->swap)
        arch = stream_arch(stream, &sample->user);
    bool by_branches =
        sample->branches.left && event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK;
    bool unwound = is_walked_by_recorder(stream, event);

    callchain->steps.count = 0;
    callchain->outgrew = false;
    bool has_user = add_chain(&chain_builder, !arch && !by_branches, unwound);
    callchain->first_walked = callchain->steps.count;
    if (arch)
        add_walk(&chain_builder, arch);
    else if (by_branches && has_user)
        add_branch_calls(&chain_builder);
    if (callchain->steps.count == 0) {
        frame_id frame =
            moment->frame != NO_ID
                ? moment->frame
                : stream_locate(stream, moment->thread, sample_cpumode(sample), sample->ip, false);
        vec_push(
            &callchain->steps,
            (struct step){sample->ip, frame, sample_cpumode(sample) == PERF_RECORD_MISC_KERNEL});
        callchain->first_walked = 1;
    }
    callchain->was_walked = arch || unwound;
}

// ---- While recording

static void teach_copier(struct copier *copier, const struct stack_copy *copy,
                         const struct walker *walker, const struct callchain *callchain)
{
    enum stack_link link = walker->latest.link;
    if (link == LINK_SIGNAL || link == LINK_CGO || link == LINK_SEGMENT)
        copier_learn_link(copier, copy,
                          link == LINK_SIGNAL ? MARKER_SIGNAL
                          : link == LINK_CGO  ? MARKER_CGO
                                              : MARKER_SEGMENT,
                          walker->latest.link_marker);
    if (walker->latest.linked_sp)
        copier_learn_linked_root(copier, copy, callchain->truncated ? 0 : walker->latest.linked_sp);
    if (callchain->outgrew && !walker->latest.linked_sp)
        copier_learn(copier, copy, 0);
    else if (!callchain->truncated || link)
        copier_learn(copier, copy, walker->last_sp);
}

static void build_live_callchain(struct stream *stream, const struct moment *moment,
                                 struct callchain *callchain)
{
    struct copier *copier = stream->copier;
    const struct stack_copy *copy = drain_stack_copy(&moment->record);
    if (copy && copy->is_walked) {
        stream->quality.facts.skipped += copy->stands_for - 1;
        build_callchain(stream, moment, copy, callchain);
        if (copy->own_size) // and so BPF made it
            teach_copier(copier, copy, &stream->walker, callchain);
        return;
    }
    const struct arch *arch = stream_arch(stream, &moment->sample.user);
    u64 sp = arch ? walk_first_sp(arch, &moment->sample.user) : 0;
    if (!copy || !arch) {
        const struct sample *sample = &moment->sample;
        build_callchain(stream, moment, NULL, callchain);
        if (callchain->outgrew)
            copier_bridge_gap(copier, sample->tid, sp + sample->stack.left,
                              sp + sample->event->attr.sample_stack_user);
        return;
    }
    struct moment whole = *moment;
    struct sample *sample = &whole.sample;
    sample->stack = stack_copy_from(copy, sample_may_skid(arch, sample) ? copy->sp : sp);
    if (copy->size == 0 && sample_cpumode(sample) == PERF_RECORD_MISC_KERNEL) {
        sample->user.abi = PERF_SAMPLE_REGS_ABI_NONE; // they are of a program that is gone
        sample->chain = chain_kernel_part(sample->chain);
    }
    stream->quality.facts.skipped += copy->stands_for - 1;
    struct stack_parts *more = &stream->walker.more;
    stack_copy_offer_parts(copy, sample_may_skid(arch, sample) ? copy->sp : sp, more);
    build_callchain(stream, &whole, copy, callchain);
    more->count = more->word_count = more->red_zone.size = 0;
    if (stack_copy_is_large(copy))
        copier_finish_plan(copier, copy);
    if (sample->user.abi)
        teach_copier(copier, copy, &stream->walker, callchain);
}

// ---- With the frames of languages

static void find_chain(struct stream *stream, const struct moment *moment,
                       struct callchain *callchain)
{
    stream->tasks.jits.now = moment->sample.time; // which may be before the end of its batch
    if (stream->copier)
        build_live_callchain(stream, moment, callchain);
    else
        build_callchain(stream, moment, NULL, callchain);
    callchain->language = unlikely(stream->languages.places.entries.count)
                              ? steps_language(&stream->frames, &callchain->steps)
                              : LANGUAGE_NONE;
    if (unlikely(callchain->language) && moment->thread->process->jit)
        moment->thread->process->jit->is_read = true;
}

// A recorder's quality is that of what its file will show by default.
void stream_trace_ahead(struct stream *stream, struct moment *moment)
{
    const struct stream_options *options = &stream->options;
    struct callchain *callchain = &stream->ahead;
    if (!event_has_stacks(moment->sample.event))
        return;
    find_chain(stream, moment, callchain);
    stream->ahead_of = moment->record.data;
    if (!callchain->language || (!options->shown_frames && !stream->images.live))
        return;
    u32 leaf = steps_leaf(&stream->frames, &callchain->steps, callchain->language,
                          options->shown_frames ?: FRAMES_LANGUAGE, options->hides_inlined,
                          sample_cpumode(&moment->sample) == PERF_RECORD_MISC_KERNEL);
    moment->frame = leaf == NO_ID ? moment->frame : leaf;
}

void stream_waker_callchain(struct stream *stream, const struct waker *waker,
                            struct callchain *callchain)
{
    // Only a thread has a user part, and one that has been forgotten has no names for it.
    struct moment moment = {
        .thread = waker->kind == WAKER_THREAD ? tasks_find(&stream->tasks, waker->tid) : NULL,
        .sample.chain = waker->chain,
    };
    const struct chain_builder chain_builder = {stream, &moment, callchain};
    *callchain = (struct callchain){.steps = callchain->steps};
    callchain->steps.count = 0;
    add_chain(&chain_builder, moment.thread, is_walked_by_recorder(stream, waker->event));
    callchain->first_walked = callchain->steps.count;
    if (unlikely(stream->languages.places.entries.count))
        callchain->language = steps_language(&stream->frames, &callchain->steps);
    if (unlikely(callchain->language) && stream->options.shown_frames)
        steps_choose(&stream->frames, &callchain->steps, callchain->language,
                     stream->options.shown_frames, stream->options.hides_inlined);
}

static void copy_chain(struct callchain *to, const struct callchain *from)
{
    step_vec steps = to->steps;
    vec_reserve(&steps, from->steps.count);
    steps.count = from->steps.count;
    memcpy(steps.items, from->steps.items, steps.count * sizeof *steps.items);
    *to = *from;
    to->steps = steps;
}

void stream_callchain(struct stream *stream, const struct moment *moment,
                      struct callchain *callchain)
{
    const struct recorded_event *event = moment->sample.event;
    if (unlikely(stream->shaping) && stream->shaping->callchain_of &&
        stream->shaping->callchain_of == moment->record.data) {
        copy_chain(callchain, &stream->shaping->callchain);
        return;
    }
    if (unlikely(stream->ahead_of) && stream->ahead_of == moment->record.data)
        copy_chain(callchain, &stream->ahead);
    else
        find_chain(stream, moment, callchain);
    if (event != stream->header->events.items[event->index])
        return; // a thread's stop, which counts when it has become a wait
    struct shown_event *shown = shown_event(&stream->shown, event->index);
    shown->stacks += callchain->was_walked && !moment_is_stand_in(moment);
    shown->truncated += callchain->truncated;
    if (unlikely(callchain->language) && stream->options.shown_frames)
        steps_choose(&stream->frames, &callchain->steps, callchain->language,
                     stream->options.shown_frames, stream->options.hides_inlined);
    if (unlikely(stream->filter) && filter_shows_wakers(stream->filter))
        callchain_add_waker(stream, moment, callchain);
}

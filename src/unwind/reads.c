#include "unwind/reads.h"

#include "unwind/step.h"

#include <assert.h>

static void begin_attempt(struct walk_guide *guide, size_t first_step)
{
    container_of(guide, struct read_tracer, guide)->frames.count = 0;
}

static enum guidance note_frame(struct walk_guide *guide, struct machine *machine,
                                const struct mapping *mapping, bool interrupted, size_t step)
{
    const struct arch *arch = machine->arch;
    vec_push(&container_of(guide, struct read_tracer, guide)->frames,
             (struct traced_frame){machine->pc, machine->registers[arch->sp],
                                   machine->registers[arch->fp], step});
    return GUIDE_PASSES;
}

void read_tracer_begin(struct read_tracer *tracer, struct walker *walker)
{
    assert(!walker->guide);
    tracer->frames.count = 0;
    tracer->guide = (struct walk_guide){begin_attempt, note_frame};
    walker->guide = &tracer->guide;
}

static bool add_read(struct read_tracer *tracer, u64 address, u64 value, bool is_return_address)
{
    if (tracer->reads.count && address >= vec_last(&tracer->reads)->address)
        return false;
    vec_push(&tracer->reads, (struct stack_read){address, (u32)value, is_return_address});
    return true;
}

void read_tracer_end(struct read_tracer *tracer, struct walker *walker, const struct arch *arch,
                     const step_vec *steps)
{
    walker->guide = NULL;
    tracer->reads.count = 0;
    bool needs_fp = false; // a frame further out is found by the frame pointer
    for (size_t i = tracer->frames.count; i-- > 0;) {
        const struct traced_frame *frame = &tracer->frames.items[i], *caller = frame + 1;
        struct rule rule = rules_find(&walker->rules, arch, steps->items[frame->step].frame);
        bool is_outermost = i + 1 == tracer->frames.count;
        if (!rule_is_plain(rule) || is_outermost != (rule.kind == RULE_ROOT))
            return;
        if (is_outermost)
            continue;
        if (!rule.return_offset ||
            !add_read(tracer, caller->sp + rule.return_offset, caller->pc, true) ||
            (needs_fp && rule.fp_offset &&
             !add_read(tracer, caller->sp + rule.fp_offset, caller->fp, false)))
            return;
        needs_fp = rule.kind == RULE_FROM_FP || (needs_fp && !rule.fp_offset);
    }
}

void read_tracer_deinit(struct read_tracer *tracer)
{
    vec_free(&tracer->reads);
    vec_free(&tracer->frames);
}

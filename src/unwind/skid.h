// Walks the stacks of precise events.
//
// With Intel's PEBS and AMD's IBS the hardware notes an instruction, and the interrupt comes some
// way later. The kernel puts that instruction into the interrupt's registers (perf_ibs_handle_irq,
// setup_pebs_fixed_sample_data). For PEBS, some kernels replace the other registers too. The stack
// is always the later one. A walk from that mixture fails, or finds callers that never were.
//
// So a recorder walks from the interrupt's own registers, or not at all. A file may have nothing
// but the mixture: its walk is kept only if the first caller's call leads to the sampled function.
#pragma once

#include "unwind/walk.h"

// Where the interrupt found a thread in its own code.
struct interruption {
    u64 pc, sp, fp;
};

// Whether the sample's instruction may be of another instant than its stack. That is never so for a
// sample in the kernel, since the user registers have not changed since the thread entered it.
static inline bool sample_may_skid(const struct arch *arch, const struct sample *sample)
{
    return (sample->event->attr.precise_ip || sample->misc & PERF_RECORD_MISC_EXACT_IP) &&
           sample_cpumode(sample) == PERF_RECORD_MISC_USER && !arch->has_link_register;
}

// Like walk_stack(), for such a sample. `interruption` is NULL if it is not known, and else the
// sample's stack starts at its `sp`. A stack that is refused has one frame, and is a bad one.
enum walk_end walk_skidded(struct walker *walker, const struct arch *arch, struct space *space,
                           const struct sample *sample, const struct interruption *interruption,
                           step_vec *steps);
void skid_destroy(struct skid *skid);

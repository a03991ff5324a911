// Finds the words of a stack on which a walk depended. There are one or two for each frame, however
// large that is.
//
//     read_tracer_begin(&tracer, walker);
//     walk_stack(walker, …, steps);
//     read_tracer_end(&tracer, walker, arch, steps);
#pragma once

#include "unwind/walk.h"

struct stack_read {
    process_addr address;
    u32 value; // its low half
    bool is_return_address;
};

struct traced_frame {
    u64 pc, sp, fp;
    size_t step;
};

// Zero-initialise it.
struct read_tracer {
    // From the root inwards, as far as the frames are plain. None unless the walk reached a root.
    VEC(struct stack_read) reads;

    // The rest is private.
    struct walk_guide guide;
    VEC(struct traced_frame) frames;
};

// The walker must have no other guide.
void read_tracer_begin(struct read_tracer *tracer, struct walker *walker);
void read_tracer_end(struct read_tracer *tracer, struct walker *walker, const struct arch *arch,
                     const step_vec *steps);
void read_tracer_deinit(struct read_tracer *tracer);

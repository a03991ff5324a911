// Walks a copy of a user stack, by unwind data where there is some and frame pointers elsewhere.
#pragma once

#include "perfdata/sample.h"
#include "symbols/space.h"
#include "unwind/rules.h"

// What still fits in a record beside the kernel's part of the chain and a tracepoint's fields.
enum {
    WALK_FRAMES_MOST = 7000
};

// A caller's address is its return address less one, which lies within the call.
struct step {
    u64 address;
    u32 frame;
    bool in_kernel;
};

typedef VEC(struct step) step_vec;

enum walk_end {
    WALK_WHOLE, // it reached the thread's entry point
    WALK_COPY_ENDED,
    WALK_NO_RULE,
    WALK_BAD_FRAME,
    WALK_TOO_DEEP,
    WALK_NO_COPY, // how any of those is counted if the kernel could copy no stack at all
    WALK_END_COUNT,
};

struct walker {
    struct rules rules;
    struct image *unknown; // for an address that is not mapped
    u64 last_sp;           // of the outermost frame that the latest walk reached
    bool thorough;         // take every step by libdw's full rows: slow, and a check on the rules
};

// A sample's stack pointer, or 0.
u64 walk_first_sp(const struct arch *arch, const struct registers *registers);

// Appends the frames from the sampled instruction outwards. If the sample's chain has a user part,
// which the kernel found by frame pointers, that carries on where the copy of the stack cannot.
enum walk_end walk_stack(struct walker *walker, const struct arch *arch, struct space *space,
                         const struct sample *sample, step_vec *steps);

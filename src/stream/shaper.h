// Applies a shape to call chains. Where only some of a frame's inlined calls stay, it adds a frame
// that has just those, so that no view needs to know about shaping.
#pragma once

#include "perfdata/states.h"
#include "stream/shape.h"
#include "unwind/walk.h"

struct site_verdict {
    u64 matches;
    function_id function; // that it was named as, since compiled code may be renamed
    bool is_known;
};

// Fill in the first two, and zero the rest.
struct shaper {
    const struct shape *shape;
    struct frames *frames;
    const char *parent; // of the last chain: the function that SHAPE_PARENT found, or NULL

    // The rest is private.
    VEC(struct site_verdict) by_site;
    u64 marks[STATE_COUNT];
    bool knows_marks;
    struct shaped_stack stack;
    step_vec steps;
    u32_vec key, partial_frames;
    struct interner partial_keys; // a frame and the sites of it that stay
};

// Reshapes the chain of a sample taken in `state`, and moves `leaf`, the frame that it is charged
// to, outwards to one that stays. False if the sample is left out.
bool shaper_apply(struct shaper *shaper, step_vec *steps, enum thread_state state, frame_id *leaf);
// It can be used again, as it must be once its frames have been replaced.
void shaper_deinit(struct shaper *shaper);

// Chooses what to show of a call chain that has a language's frames among its native ones.
#pragma once

#include "unwind/walk.h"

enum frame_choice {
    FRAMES_RECORDED, // the chain as it is, for those who write or copy a recording
    FRAMES_LANGUAGE, // without the runtime's machinery
    FRAMES_ALL,      // without the compiled code that a language's frame names better
    FRAMES_NATIVE,   // without the language's frames
    FRAMES_AS_PERF,  // as NATIVE where a perf map or a jitdump names a step, and otherwise as ALL
};

// The language of a chain's innermost such frame, or LANGUAGE_NONE.
enum language steps_language(const struct frames *frames, const step_vec *steps);

// Removes what is not to be shown of a chain of that language. A language's frames that stay get
// the address of the native frame that runs them. At least one step stays.
void steps_choose(struct frames *frames, step_vec *steps, enum language language,
                  enum frame_choice choice, bool hides_inlined);

// The frame that a sample is charged to, if the chain is shown so; NO_ID if that is the one of its
// instruction.
u32 steps_leaf(struct frames *frames, const step_vec *steps, enum language language,
               enum frame_choice choice, bool hides_inlined, bool in_kernel);

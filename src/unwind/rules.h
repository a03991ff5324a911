// How to get from a frame to its caller's.
//
// libdw is asked once for each frame. Nearly every answer boils down to "the frame ends so far
// above the stack or frame pointer, and holds the return address and the old frame pointer there
// and there", which is all that a rule keeps. The rest refer to libdw's full row.
#pragma once

#include "symbols/frames.h"
#include "unwind/eh_frame.h"

#include <elfutils/libdw.h>

enum rule_kind {
    RULE_UNASKED,
    RULE_FROM_SP,
    RULE_FROM_FP,
    RULE_ROOT,       // a thread's entry point
    RULE_GENERAL,    // only the row can tell
    RULE_SIGCONTEXT, // a signal trampoline that has no row
    RULE_NONE,       // no unwind data
};

// How a frame leads to a caller on another stack.
enum stack_link {
    LINK_NONE,
    LINK_SIGNAL,        // a handler may run on a stack of its own
    LINK_CGO,           // Go calls C on the thread's stack
    LINK_SEGMENT,       // a split stack has grown by another segment
    LINK_FRAME_POINTER, // Go's runtime runs on the thread's stack, and keeps frame pointers
};

struct rule {
    u8 kind;
    u8 link; // enum stack_link
    bool has_row : 1;
    bool has_code : 1;     // its instructions are at hand
    bool is_signal : 1;    // the kernel has a handler return to it, and its caller was interrupted
    bool is_injected : 1;  // a runtime made its caller, which was interrupted, seem to call it
    bool links_frames : 1; // the frame pointer leads to its return address and its caller's pointer
    bool hides_caller : 1; // it leaves the frame pointer as its caller set it
    // A caller's frame is at the last byte of a call. These are for one that is not.
    bool is_uncalled : 1;
    bool precedes_function : 1;
    i32 frame_size;    // from the pointer up to the canonical frame address (CFA)
    i32 return_offset; // from the CFA; 0 if still in the link register
    i32 fp_offset;     // from the CFA; 0 if unchanged
};

static inline struct rule frame_pointer_rule(const struct arch *arch)
{
    i32 word = arch->word_size;
    return (struct rule){RULE_FROM_FP, .links_frames = true, .frame_size = 2 * word,
                         .return_offset = -word, .fp_offset = -2 * word};
}

struct image_cfi {
    bool opened_eh, opened_debug, tried_mending, is_go;
    struct indexed_eh_frame indexed;
    struct mended_eh_frame mended;
    Dwarf_CFI *eh, *debug;
    Dwarf *dwarf;
};

// Zero-initialise all but `frames`.
struct rules {
    struct frames *frames;
    VEC(struct rule) by_frame;
    VEC(struct image_cfi) by_image;
    struct map row_by_frame;
    VEC(Dwarf_Frame *) rows;

    // Those of the frames that were last forgotten, which will mostly come again.
    VEC(struct rule) former;
    struct map former_by_place;
};

void rules_deinit(struct rules *rules);
// Call it before the frames are replaced, and sweep while they still hold their images.
void rules_forget_frames(struct rules *rules);
// Call it for an image that is about to go.
void rules_forget_image(struct rules *rules, const struct image *image);

struct rule rules_derive(struct rules *rules, const struct arch *arch, frame_id frame);

static inline struct rule rules_find(struct rules *rules, const struct arch *arch, frame_id frame)
{
    if (likely(frame < rules->by_frame.count && rules->by_frame.items[frame].kind != RULE_UNASKED))
        return rules->by_frame.items[frame];
    return rules_derive(rules, arch, frame);
}

// The full row of a frame whose rule has one.
Dwarf_Frame *rules_row(struct rules *rules, u32 id);

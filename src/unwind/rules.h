// How to get from a frame to its caller's.
//
// libdw is asked once for each frame. Nearly every answer boils down to "the frame ends so far
// above the stack or frame pointer, and holds the return address and the old frame pointer there
// and there", which is all that a rule keeps. The rest refer to libdw's full row.
#pragma once

#include "symbols/frames.h"

#include <elfutils/libdw.h>

enum rule_kind {
    RULE_UNASKED,
    RULE_FROM_SP,
    RULE_FROM_FP,
    RULE_ROOT,       // a thread's entry point
    RULE_GENERAL,    // only the row can tell
    RULE_SIGCONTEXT, // a signal trampoline that has no row
    RULE_UNCALLED,   // the padding before a function that is returned to without having called
    RULE_NONE,       // no unwind data
};

struct rule {
    u8 kind;
    bool has_row;
    bool is_signal;    // its caller was interrupted, not calling
    bool links_frames; // the frame pointer leads to its return address and its caller's pointer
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
    bool opened_eh, opened_debug, is_go;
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
};

void rules_deinit(struct rules *rules);

struct rule rules_derive(struct rules *rules, const struct arch *arch, u32 frame);

static inline struct rule rules_find(struct rules *rules, const struct arch *arch, u32 frame)
{
    if (likely(frame < rules->by_frame.count && rules->by_frame.items[frame].kind != RULE_UNASKED))
        return rules->by_frame.items[frame];
    return rules_derive(rules, arch, frame);
}

// The full row of a frame whose rule has one.
Dwarf_Frame *rules_row(struct rules *rules, u32 id);

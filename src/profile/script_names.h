// What the frames of `perf script` text are called in folded stacks. Each distinct line is read
// once.
#pragma once

#include "profile/folded.h"
#include "profile/script_text.h"

// A line stands for one call, or for several if some were inlined.
struct named_line {
    u32 first, count; // in `calls`, outermost first; no calls if the line is not a frame
    bool is_inlined;  // it says so itself
};

struct known_line {
    struct named_line named;
    u32 follower; // the line that last came after it, which is its likely caller
};

struct script_image {
    u64 bias;     // an address in the text, less its offset in the file
    u32 searches; // for that, in vain
};

struct script_names {
    struct folded *folded;
    struct images *images; // to find inlined calls in the binaries, or NULL
    VEC(struct folded_call) calls;

    // The rest is private.
    struct interner texts;
    VEC(struct known_line) lines;
    u32 last_line;
    VEC(struct script_image) by_image;
    struct buffer name;
};

void script_names_deinit(struct script_names *names);
struct named_line script_name_line(struct script_names *names, struct slice line);
// The call with ":FILE:LINE" after its name, from the line that -F +srcline puts under a frame.
struct folded_call script_add_source(struct script_names *names, struct folded_call call,
                                     struct slice source);

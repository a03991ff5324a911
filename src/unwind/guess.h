// Steps out of a frame without the help of unwind tables.
#pragma once

#include "symbols/space.h"
#include "unwind/infer.h"
#include "unwind/machine.h"
#include "unwind/rules.h"

struct inference {
    enum inferred how;
    struct inferred_row row;
};

// Zero-initialise it.
struct guesser {
    struct inferrer inferrer;
    VEC(struct inference) inferences;
    struct map by_frame;  // and by whether it was interrupted
    struct map by_callee; // by frame, and the function that a call on the stack went to
};

// The frame that a machine is in.
struct guess {
    struct guesser *guesser;
    struct rules *rules;
    struct space *space;
    const struct mapping *mapping; // or NULL
    frame_id frame;
    bool interrupted;
    bool trusts_slot; // so a function's address there was planted, and is not just a variable
};

enum guessed {
    GUESSED_NOTHING, // the machine is as it was
    GUESSED_CALLER,
    GUESSED_ROOT,
};

// Steps out of the frame by following the instructions around its address.
enum guessed step_by_code(const struct guess *guess, struct machine *machine);
// Steps out by searching the stack for the nearest return address whose call leads to this frame.
MUST_CHECK bool step_by_scan(const struct guess *guess, struct machine *machine);
// When all else fails: how compiled code and system calls' wrappers usually keep their frames.
struct rule customary_rule(const struct guess *guess, struct machine *machine);

// The eight bytes before an address in a binary, if they end with a call; or NULL.
const u8 *call_before(const struct arch *arch, struct space *space, u64 address);

// Whether an address is plausible as a return address: it follows a call, or is in compiled code
// whose bytes are not known, or is one that the kernel or a coroutine library puts on the stack.
bool can_be_returned_to(const struct guess *guess, const struct arch *arch, u64 pc);

void guesser_deinit(struct guesser *guesser);

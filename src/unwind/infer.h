// Works out the frame of code that has no unwind tables from its instructions.
//
// The code is executed symbolically, with each register standing for its unknown first value.
// Running on from an instruction to a return shows where the return address and the saved registers
// are taken from. For code that never returns, running from the function's start shows where they
// were put.
#pragma once

#include "base/map.h"
#include "symbols/image.h"
#include "unwind/decoders.h"
#include "unwind/value.h"

// The caller's registers in terms of the frame's.
struct inferred_row {
    struct value cfa, pc;
    struct value registers[DWARF_REGISTER_COUNT];
};

enum inferred {
    INFERRED_NOTHING,
    INFERRED_FROM_RETURN,
    INFERRED_FROM_START,
    INFERRED_ROOT, // it has given up its return address, as a new thread's first function does
};

// Zero-initialise it.
struct inferrer {
    struct decoders decoders;
    struct map returns; // by image and offset: whether that function was seen to return
};

// Where a thread is in a binary.
struct position {
    struct image *image;
    u64 offset;
    bool interrupted; // or else it is about to be returned to
};

enum inferred infer_row(struct inferrer *inferrer, struct position position,
                        struct inferred_row *row);

// Whether a call to the code at offset `start` leads to the position, without returning. The row's
// `cfa` is unknown if the stack pointer has been aligned on the way.
MUST_CHECK bool infer_row_after_call(struct inferrer *inferrer, struct position position, u64 start,
                                     struct inferred_row *row);

void inferrer_deinit(struct inferrer *inferrer);

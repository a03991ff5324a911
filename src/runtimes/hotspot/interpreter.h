// The frames of HotSpot's template interpreter.
#pragma once

#include "runtimes/hotspot/exits.h"
#include "runtimes/hotspot/methods.h"

// A run of the interpreter's instructions in which a frame is being built or taken down, so that
// the frame pointer does not describe it.
struct transition {
    u64 start, end;
    struct way_out way;
    bool is_entry; // a register holds the method
};

// The transition that holds an address, or NULL.
const struct transition *interpreter_transition(struct hotspot *vm, u64 pc);
// The method that is being entered in a transition, or NULL.
struct java_method *interpreter_entered_method(struct hotspot *vm, struct machine *machine);

struct interpreted_frame {
    struct java_method *method;
    i64 bytecode;
};

// Reads the whole frame at `fp`. False if it is none, or the copy of the stack lacks it.
MUST_CHECK bool interpreter_read_frame(struct hotspot *vm, struct machine *machine, u64 fp,
                                       struct interpreted_frame *frame);
// A frame's bytecode is as of its latest call. For one that was interrupted, a register has better.
void interpreter_update_bytecode(struct machine *machine, struct interpreted_frame *frame);
// The way out of a whole frame.
struct way_out interpreter_way_out(const struct arch *arch);

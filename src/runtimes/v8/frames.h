// Steps through the frames of V8's builtins and compiled code, and says what they run.
//
// Each has a frame pointer. Only the sampled one may be without it, because it is being entered or
// left, or is a builtin that needs no frame.
#pragma once

#include "runtimes/reader.h"
#include "runtimes/v8/code.h"
#include "runtimes/v8/collector.h"

// The main thread and each worker have one.
struct v8_isolate {
    struct v8_collector collector;
    u64 script_list; // or 0
    u64 sought_in;   // the round in which that was last looked for
};

// The `state` of a process.
struct v8_process {
    struct v8_layout layout;
    struct v8_codes codes;
    VEC(struct v8_isolate) isolates;
    struct map isolate_of; // a thread
    struct map dispatches; // whether a return address in a builtin is the interpreter's

    // What the sampled handler of a bytecode had in its registers. The frame's offset is older.
    u64 live_bytecode, live_offset;
};

struct v8_process *v8_process_create(const struct v8_layout *layout, struct remote_memory *memory);
void v8_process_destroy(struct v8_process *v8);

void v8_begin(struct runtime_walk *walk);
enum runtime_step v8_step(struct runtime_walk *walk);

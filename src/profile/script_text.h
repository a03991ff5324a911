// The lines that `perf script` prints, with whichever fields it was asked for.
//
//     pool 12  4321/4325 [002] 6544.708352:     250000 cpu-clock:          a heading
//             7f1e2162ad6f Task::run(int)+0x1f (/usr/lib/libjvm.so)        a frame
#pragma once

#include "base/slice.h"

// What a line does not have is empty, or -1.
struct script_heading {
    struct slice comm, event;
    struct slice rest; // a tracepoint's fields, or the one frame of a sample without a chain
    i32 pid, tid, cpu;
    i64 time;
    u64 period; // 1 if there is none
};

struct script_frame {
    struct slice address, symbol, module;
    i64 offset; // in the symbol, or -1
};

// `bare` also takes a heading with neither time nor event, which much other text would pass for.
MUST_CHECK bool parse_script_heading(struct slice line, bool bare, struct script_heading *heading);
MUST_CHECK bool parse_script_frame(struct slice line, struct script_frame *frame);
// Whether it has an address, and a binary or an offset too, and so needs no indentation to show it.
bool is_surely_frame(struct slice text);
// The part of a heading's `rest` that is a frame, or nothing.
struct slice script_trailing_frame(struct slice rest);

// Whether lines from the start of a text are more like these than like folded stacks.
bool looks_like_script(const struct slice *lines, size_t count);

// A function's name without its parameters: "f<void (int)>::operator()(int) const" loses only
// "(int) const".
struct slice without_parameters(struct slice name);

// The names and lines of Java methods.
#pragma once

#include "runtimes/hotspot/vm.h"

// For a method that is being entered, or whose bytecode is not known.
enum {
    BYTECODE_NONE = -1
};

struct line_start {
    u32 bytecode, line;
    u32 frames[2]; // by whether it is inlined; NO_ID until asked for
};

struct java_method {
    u64 address, bytecodes; // of its Method, and of its code
    u32 bytecode_count;     // 0 if it is native
    struct sightings seen;
    u64 alive_at; // the time of the sample that it was last read for
    char *name, *file;
    bool is_machinery;
    struct line_start entry; // its first line, or line 0
    VEC(struct line_start) lines;
};

// The method that had this address at the sample, or NULL. It lasts until the next call.
struct java_method *hotspot_method(struct hotspot *vm, u64 address);
// The frame of a method at the bytecode of that index.
u32 hotspot_method_frame(struct hotspot *vm, struct java_method *method, i64 bytecode,
                         bool inlined);
void hotspot_forget_methods(struct hotspot *vm);

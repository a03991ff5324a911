// Recognises a build of CPython from its file, and says where its structures keep their fields.
#pragma once

#include "capture/sampler/python/shared.h"
#include "symbols/elf/binary.h"

enum python_verdict {
    PYTHON_READABLE,
    PYTHON_ABSENT,  // the file has no interpreter
    PYTHON_UNKNOWN, // it has one whose layout we do not know
};

// Its addresses are link addresses.
struct python_build {
    struct python_target target;
    u64 loop_start, loop_size; // of the function that runs bytecode
    char version[32];          // as far as it is known: "3.8", "3.14.2t"
};

enum python_verdict python_recognise(const struct binary *binary, struct python_build *build);
// The part of that which needs no file. `version` is as in PY_VERSION_HEX, and `runtime` holds the
// first bytes of `_PyRuntime`. It leaves the addresses alone.
enum python_verdict python_choose_layout(u32 version, struct bytes runtime,
                                         struct python_build *build);

// A piece of compiled code as a small ELF file, for tools that take names, lines and unwind data
// only from one.
#pragma once

#include "arch/arch.h"
#include "base/buffer.h"
#include "base/build_id.h"
#include "symbols/jit/table.h"

// How the names of such files start.
#define JIT_ELF_PREFIX "jitted-"

// Where the code is in the file, and its link address too.
enum {
    JIT_ELF_TEXT = 128
};

// Fills an empty buffer, and returns the file's build id. `instructions` may be empty.
struct build_id jit_put_elf(struct buffer *out, const struct arch *arch,
                            const struct jit_code *code, const struct buffer *instructions);

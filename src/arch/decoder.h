// Machine code as text, by Capstone, which is loaded only when there is something to decode.
#pragma once

#include "arch/arch.h"
#include "base/buffer.h"
#include "base/error.h"

enum flow {
    FLOW_ONWARD,
    FLOW_JUMP,
    FLOW_BRANCH, // a jump on a condition
    FLOW_CALL,
    FLOW_RETURN,
};

struct decoded {
    const char *mnemonic, *operands; // valid until the next one is decoded
    u8 size;
    enum flow flow;
    u64 target;    // where it jumps or calls to, if it says so; else 0
    u64 reference; // what it addresses relative to itself; else 0
};

struct decoder;

bool decoder_available(void);
MUST_CHECK struct error *decoder_create(const struct arch *arch, bool intel_syntax,
                                        struct decoder **decoder);
void decoder_destroy(struct decoder *decoder);

// The instruction at the start of `code`, which has at least one byte. One that Capstone does not
// know is shown as bytes, all of its own and no more.
struct decoded decode(struct decoder *decoder, const u8 *code, size_t size, u64 address);

// For decoder.c, from x86_length.c: the length of an instruction in the opcode maps that are still
// growing, whatever it does; 0 for any other.
size_t x86_escaped_length(const u8 *start, size_t size, bool wide);

// Machine code as text, or as what it does to registers. Zydis decodes x86 and Capstone decodes
// aarch64. Each is loaded only when there is something to decode.
#pragma once

#include "arch/arch.h"
#include "base/error.h"

#include <assert.h>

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

// One of the word-sized copies that frames are built with. Registers have DWARF's numbers.
struct move {
    enum {
        MOVE_ADD,   // reg = base + offset
        MOVE_LOAD,  // reg = *(base + offset)
        MOVE_STORE, // *(base + offset) = reg
        MOVE_SET,   // reg = offset
        MOVE_SCALE, // reg += base * offset
    } kind;
    u8 reg, base;
    i32 offset;
};

// What an instruction does, apart from pushing or popping a return address.
struct effects {
    u8 size;
    enum flow flow;
    u64 target;           // as in struct decoded
    bool jumps_by_slot;   // to an address that is loaded from a fixed place, as a PLT stub does
    bool traps;           // the program does not go on from here; also for what is no instruction
    struct move moves[3]; // in order
    u8 move_count;
    u64 clobbered; // a bit for each register that it changes in some other way
};

struct decoder {
    struct decoded (*decode)(struct decoder *, const u8 *code, size_t size, u64 address);
    struct effects (*effects)(struct decoder *, const u8 *code, size_t size, u64 address);
    void (*destroy)(struct decoder *);
};

bool zydis_available(void);
bool capstone_available(void);
MUST_CHECK struct error *zydis_create(const struct arch *arch, bool intel_syntax,
                                      struct decoder **decoder);
MUST_CHECK struct error *capstone_create(struct decoder **decoder);

MUST_CHECK struct error *decoder_create(const struct arch *arch, bool intel_syntax,
                                        struct decoder **decoder);
void decoder_destroy(struct decoder *decoder);

// The instruction at the start of `code`, which has at least one byte. What is no instruction is
// shown as data: one byte of x86 code, or one word of aarch64's.
static inline struct decoded decode(struct decoder *decoder, const u8 *code, size_t size,
                                    u64 address)
{
    return decoder->decode(decoder, code, size, address);
}

static inline struct effects decode_effects(struct decoder *decoder, const u8 *code, size_t size,
                                            u64 address)
{
    return decoder->effects(decoder, code, size, address);
}

static inline void effects_add(struct effects *effects, struct move move)
{
    assert(effects->move_count < ARRAY_SIZE(effects->moves));
    effects->moves[effects->move_count++] = move;
}

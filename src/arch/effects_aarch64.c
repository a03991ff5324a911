// The groups and the names of fields are those of the A64 index by encoding, in Arm's manual.
#include "arch/effects_aarch64.h"

// Register 31 is the stack pointer where an address is expected, and elsewhere reads as zero.
enum {
    ZERO = 31
};

static u32 field(u32 word, int lowest, int width)
{
    return word >> lowest & ((1U << width) - 1);
}

static i32 signed_field(u32 word, int lowest, int width)
{
    return (i32)(word << (32 - lowest - width)) >> (32 - width);
}

static bool matches(u32 word, u32 mask, u32 pattern)
{
    return (word & mask) == pattern;
}

static void clobber_any(struct effects *effects, u8 reg)
{
    effects->clobbered |= UINT64_C(1) << reg;
}

static void clobber(struct effects *effects, u8 reg)
{
    if (reg != ZERO)
        clobber_any(effects, reg);
}

// ---- Branches, exceptions and the system

static void add_branch(struct effects *effects, enum flow flow, u64 address, i64 instructions)
{
    effects->flow = flow;
    effects->target = address + instructions * AARCH64_INSTRUCTION_SIZE;
}

static void add_control(struct effects *effects, u32 word, u64 address)
{
    if (matches(word, 0x7c000000, 0x14000000)) { // b, bl
        add_branch(effects, word >> 31 ? FLOW_CALL : FLOW_JUMP, address, signed_field(word, 0, 26));
    } else if (word >> 24 == 0x54 || matches(word, 0x7e000000, 0x34000000)) { // b.cond, cbz
        add_branch(effects, FLOW_BRANCH, address, signed_field(word, 5, 19));
    } else if (matches(word, 0x7e000000, 0x36000000)) { // tbz
        add_branch(effects, FLOW_BRANCH, address, signed_field(word, 5, 14));
    } else if (matches(word, 0xfe000000, 0xd6000000)) { // br, blr, ret, also with authentication
        u32 opc = field(word, 21, 3), through = field(word, 5, 5);
        effects->flow = opc == 0 ? FLOW_JUMP : opc == 1 ? FLOW_CALL : FLOW_RETURN;
        // The ABI keeps these two registers for stubs and tail calls.
        effects->jumps_by_slot = opc == 0 && (through == 16 || through == 17);
    } else if (matches(word, 0xfff00000, 0xd5300000)) { // mrs
        clobber(effects, field(word, 0, 5));
    } else { // brk, hlt
        effects->traps =
            matches(word, 0xffe0001f, 0xd4200000) || matches(word, 0xffe0001f, 0xd4400000);
    }
}

// ---- Loads and stores

// As a field of two bits has it. With the other two values, the base stays as it is.
enum indexing {
    NOT_INDEXED = 0,
    POST_INDEXED = 1,
    PRE_INDEXED = 3,
};

struct transfer {
    u8 registers[2], count; // the general ones
    bool loads, is_whole;
    enum indexing indexing;
    i32 offset;
};

static void add_transfer(struct effects *effects, u8 base, struct transfer transfer)
{
    i32 offset = transfer.indexing == POST_INDEXED ? 0 : transfer.offset;
    for (size_t i = 0; i < transfer.count; i++, offset += sizeof(u64)) {
        u8 reg = transfer.registers[i];
        if (transfer.is_whole && reg != ZERO && reg != base)
            effects_add(effects,
                        (struct move){transfer.loads ? MOVE_LOAD : MOVE_STORE, reg, base, offset});
        else if (transfer.loads)
            clobber(effects, reg);
    }
    if (transfer.indexing == POST_INDEXED || transfer.indexing == PRE_INDEXED)
        effects_add(effects, (struct move){MOVE_ADD, base, base, transfer.offset});
}

static struct transfer pair_transfer(u32 word)
{
    bool is_vector = field(word, 26, 1), loads = field(word, 22, 1);
    u32 opc = word >> 30;
    i32 size = is_vector ? 4 << opc : opc == 2 ? 8 : opc == 1 && !loads ? 16 : 4; // 16 is stgp's
    return (struct transfer){{field(word, 0, 5), field(word, 10, 5)},
                             .count = is_vector ? 0 : 2,
                             .loads = loads,
                             .is_whole = opc == 2,
                             .indexing = field(word, 23, 2),
                             .offset = signed_field(word, 15, 7) * size};
}

static struct transfer single_transfer(u32 word)
{
    u32 size = word >> 30, opc = field(word, 22, 2);
    bool is_scaled = field(word, 24, 1), has_register = !is_scaled && field(word, 21, 1);
    bool is_atomic = has_register && field(word, 10, 2) != 2;
    bool prefetches = size == 3 && opc == 2 && !is_atomic;
    return (struct transfer){
        {field(word, 0, 5)},
        .count = !field(word, 26, 1) && !prefetches,
        .loads = opc || is_atomic,
        .is_whole = size == 3 && !has_register,
        .indexing = is_scaled || has_register ? NOT_INDEXED : field(word, 10, 2),
        .offset = is_scaled ? (i32)(field(word, 10, 12) << size) : signed_field(word, 12, 9),
    };
}

// ld1, st4 and the like, which then advance their base.
static void add_vectors(struct effects *effects, u32 word, u8 base)
{
    static const u8 counts[16] = {[0] = 4, [2] = 4, [4] = 3, [6] = 3, [7] = 1, [8] = 2, [10] = 2};
    i32 size = counts[field(word, 12, 4)] * (field(word, 30, 1) ? 16 : 8);
    if (!field(word, 24, 1) && field(word, 16, 5) == ZERO)
        effects_add(effects, (struct move){MOVE_ADD, base, base, size});
    else
        clobber_any(effects, base);
}

static void add_access(struct effects *effects, u32 word)
{
    u8 rt = field(word, 0, 5), rn = field(word, 5, 5);
    if (matches(word, 0x38000000, 0x28000000)) {
        add_transfer(effects, rn, pair_transfer(word));
    } else if (matches(word, 0x38000000, 0x38000000)) {
        add_transfer(effects, rn, single_transfer(word));
    } else if (matches(word, 0xbe800000, 0x0c800000)) {
        add_vectors(effects, word, rn);
    } else if (matches(word, 0x3f000000, 0x18000000) && word >> 30 != 3) { // of a literal
        clobber(effects, rt);
    } else if (matches(word, 0x3f200c00, 0x19000000) && field(word, 22, 2)) { // ldapur
        clobber(effects, rt);
    } else if (matches(word, 0x3f000000, 0x08000000)) { // exclusive or ordered, and cas
        clobber(effects, field(word, 16, 5));
        if (field(word, 22, 1) && field(word, 16, 5) == ZERO) {
            clobber(effects, rt);
            clobber(effects, field(word, 10, 5));
        }
    }
}

// ---- Calculations

static void add_immediate(struct effects *effects, u32 word)
{
    u8 rd = field(word, 0, 5);
    bool is_wide = word >> 31, is_sum = matches(word, 0x1f800000, 0x11000000);
    bool is_logical = matches(word, 0x1f800000, 0x12000000);
    bool sets_flags = is_sum ? field(word, 29, 1) : field(word, 29, 2) == 3;
    if (rd == ZERO && (sets_flags || !(is_sum || is_logical)))
        return;
    i32 amount = (i32)(field(word, 10, 12) << 12 * field(word, 22, 1));
    u64 constant = (u64)field(word, 5, 16) << 16 * field(word, 21, 2);
    if (is_sum && is_wide)
        effects_add(effects, (struct move){MOVE_ADD, rd, field(word, 5, 5),
                                           field(word, 30, 1) ? -amount : amount});
    else if (matches(word, 0xff800000, 0xd2800000) && constant <= INT32_MAX) // movz
        effects_add(effects, (struct move){MOVE_SET, rd, rd, (i32)constant});
    else
        clobber_any(effects, rd);
}

static void add_registers(struct effects *effects, u32 word)
{
    u8 rd = field(word, 0, 5), rn = field(word, 5, 5), rm = field(word, 16, 5);
    bool may_be_sp = matches(word, 0x3fe00000, 0x0b200000);     // add or sub, extended
    bool compares = matches(word, 0x1fe00000, 0x1a400000);      // ccmp
    bool authenticates = matches(word, 0xffff8000, 0xdac10000); // which leaves the address as it is
    if ((rd == ZERO && !may_be_sp) || compares || authenticates)
        return;
    // A frame's size is put in a register first if it is too large for an instruction.
    bool is_plain_sum =
        matches(word, 0x9f20fc00, 0x8b000000) || matches(word, 0x9fe07c00, 0x8b206000);
    if (is_plain_sum && rd == rn && rm != ZERO)
        effects_add(effects, (struct move){MOVE_SCALE, rd, rm, field(word, 30, 1) ? -1 : 1});
    else if (matches(word, 0xffe0ffe0, 0xaa0003e0) && rm != ZERO) // mov
        effects_add(effects, (struct move){MOVE_ADD, rd, rm});
    else
        clobber_any(effects, rd);
}

// Whether a floating-point or vector instruction puts its result in a general register.
static bool leaves_vectors(u32 word)
{
    u32 opcode = field(word, 16, 3);
    bool converts = matches(word, 0x5f20fc00, 0x1e200000) || matches(word, 0x5f200000, 0x1e000000);
    return converts ? opcode != 2 && opcode != 3 && opcode != 7 // scvtf, ucvtf, fmov to a vector
                    : matches(word, 0xbfe0ec00, 0x0e002c00);    // smov, umov
}

struct effects aarch64_effects(u32 word, u64 address)
{
    struct effects effects = {AARCH64_INSTRUCTION_SIZE, .traps = word >> 16 == 0}; // udf
    if (matches(word, 0x1c000000, 0x14000000))
        add_control(&effects, word, address);
    else if (matches(word, 0x0a000000, 0x08000000))
        add_access(&effects, word);
    else if (matches(word, 0x1c000000, 0x10000000))
        add_immediate(&effects, word);
    else if (matches(word, 0x0e000000, 0x0a000000))
        add_registers(&effects, word);
    else if (matches(word, 0xffa0f800, 0x04205000)) // SVE's addvl, which makes room for vectors
        clobber_any(&effects, field(word, 0, 5));
    else if (leaves_vectors(word))
        clobber(&effects, field(word, 0, 5));
    return effects;
}

u64 aarch64_reference(u32 word, u64 address)
{
    i64 distance = signed_field(word, 5, 19) * INT64_C(4) + field(word, 29, 2);
    return matches(word, 0x9f000000, 0x10000000) ? address + distance : 0;
}

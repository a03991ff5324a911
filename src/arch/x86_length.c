// New x86 instructions all follow one pattern: prefixes, an escape to an opcode map, the opcode, a
// ModRM byte with what that implies, and perhaps one immediate byte. So their length can be told
// without knowing them. See the Intel SDM, volume 2, chapter 2.
#include "arch/decoder.h"
#include "base/bytes.h"

enum {
    MAP_0F = 1,
    MAP_0F38,
    MAP_0F3A,
    LONGEST = 15,
};

static bool is_prefix(u8 byte, bool wide)
{
    static const u8 legacy[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3};
    return memchr(legacy, byte, sizeof legacy) || (wide && byte >> 4 == 4);
}

// Of the old two-byte opcodes, those whose ModRM byte or prefix selects among many instructions.
static bool is_growing_group(u8 opcode)
{
    static const u8 groups[] = {0x01, 0x0d, 0x18, 0x1a, 0x1b, 0x1c, 0x1e, 0xae, 0xb9, 0xc7};
    return memchr(groups, opcode, sizeof groups);
}

// Reads on to the opcode and returns its map, or 0.
static unsigned get_map(struct bytes *code, u8 lead, bool wide)
{
    u8 next = code->left ? *code->at : 0;
    if (lead == 0x0f && (next == 0x38 || next == 0x3a))
        return get_u8(code) == 0x38 ? MAP_0F38 : MAP_0F3A;
    if (lead == 0x0f)
        return is_growing_group(next) ? MAP_0F : 0;
    if (!wide && next >> 6 != 3) // LDS, LES and BOUND
        return 0;
    switch (lead) {
    case 0xc5: // VEX
        get_bytes(code, 1);
        return MAP_0F;
    case 0xc4:
        get_bytes(code, 2);
        return next & 0x1f;
    case 0x62: // EVEX
        get_bytes(code, 3);
        return next & 0x07;
    default:
        return 0;
    }
}

static void skip_operand(struct bytes *code)
{
    u8 modrm = get_u8(code), mode = modrm >> 6, base = modrm & 7;
    if (mode == 3)
        return;
    if (base == 4)
        base = get_u8(code) & 7;
    get_bytes(code, mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

size_t x86_escaped_length(const u8 *start, size_t size, bool wide)
{
    static const u8 with_immediate[] = {0x70, 0x71, 0x72, 0x73, 0xc2, 0xc4, 0xc5, 0xc6};
    struct bytes code = bytes_of(start, MIN(size, LONGEST));
    u8 lead = get_u8(&code);
    while (is_prefix(lead, wide))
        lead = get_u8(&code);
    unsigned map = get_map(&code, lead, wide);
    if (!map)
        return 0;
    u8 opcode = get_u8(&code);
    if (map != MAP_0F || opcode != 0x77) // VZEROUPPER
        skip_operand(&code);
    if (map == MAP_0F3A || (map == MAP_0F && memchr(with_immediate, opcode, sizeof with_immediate)))
        get_u8(&code);
    return code.overrun ? 0 : code.at - start;
}

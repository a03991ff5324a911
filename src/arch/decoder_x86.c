// x86 instructions, by Zydis.
#include "arch/decoder.h"
#include "base/buffer.h"
#include "base/library.h"

#include <Zydis/Zydis.h>

// Each minor version has a library of its own.
#define VERSION (int)ZYDIS_VERSION_MAJOR(ZYDIS_VERSION), (int)ZYDIS_VERSION_MINOR(ZYDIS_VERSION)
#define LIBRARY "libZydis.so.%d.%d"

// clang-format off
#define FUNCTIONS(each) \
    each(ZydisDecoderInit) each(ZydisDecoderDecodeFull) each(ZydisCalcAbsoluteAddress) \
    each(ZydisFormatterInit) each(ZydisFormatterSetProperty) each(ZydisFormatterFormatInstruction) \
    each(ZydisMnemonicGetString) each(ZydisRegisterGetLargestEnclosing)
// clang-format on

FUNCTIONS(LIBRARY_IMPORT)

enum {
    NO_REGISTER = 63
};

struct zydis {
    struct decoder decoder;
    FUNCTIONS(LIBRARY_MEMBER)
    const struct arch *arch;
    bool intel_syntax;
    ZydisDecoder reader;
    ZydisFormatter formatter;

    // The latest instruction.
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct buffer mnemonic_text, operand_text;
};

static bool read_instruction(struct zydis *zydis, const u8 *code, size_t size)
{
    return ZYAN_SUCCESS(zydis->ZydisDecoderDecodeFull(&zydis->reader, code, size,
                                                      &zydis->instruction, zydis->operands));
}

static enum flow flow_of(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->meta.category) {
    case ZYDIS_CATEGORY_CALL:
        return FLOW_CALL;
    case ZYDIS_CATEGORY_RET:
        return FLOW_RETURN;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return instruction->mnemonic == ZYDIS_MNEMONIC_JMP ? FLOW_JUMP : FLOW_ONWARD;
    case ZYDIS_CATEGORY_COND_BR:
        return instruction->attributes & ZYDIS_ATTRIB_IS_RELATIVE ? FLOW_BRANCH : FLOW_ONWARD;
    default:
        return FLOW_ONWARD;
    }
}

// The address in its operand of that type that is relative to the instruction, or 0.
static u64 relative_address(const struct zydis *zydis, ZydisOperandType type, u64 address)
{
    for (size_t i = 0; i < zydis->instruction.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &zydis->operands[i];
        ZyanU64 result;
        if (operand->type == type &&
            (type == ZYDIS_OPERAND_TYPE_MEMORY ? operand->mem.base == ZYDIS_REGISTER_RIP
                                               : operand->imm.is_relative) &&
            ZYAN_SUCCESS(
                zydis->ZydisCalcAbsoluteAddress(&zydis->instruction, operand, address, &result)))
            return result;
    }
    return 0;
}

// ---- Text

// Of a condition's two names, compilers and objdump write the second.
static bool put_conditional(struct buffer *text, const char *name)
{
    static const char *const stems[] = {"j", "set", "cmov"};
    static const char *const conditions[][2] = {{"z", "e"},   {"nz", "ne"}, {"nb", "ae"},
                                                {"nbe", "a"}, {"nl", "ge"}, {"nle", "g"}};
    for (size_t i = 0; i < ARRAY_SIZE(stems); i++)
        for (size_t j = 0; starts_with(name, stems[i]) && j < ARRAY_SIZE(conditions); j++)
            if (streq(name + strlen(stems[i]), conditions[j][0])) {
                put_format(text, "%s%s", stems[i], conditions[j][1]);
                return true;
            }
    return false;
}

static char size_letter(const ZydisDecodedOperand *operand)
{
    return "bwlq"[__builtin_ctz(operand->size / 8 | 8)];
}

// Whether it works on an integer in memory whose size no other operand gives away.
static bool needs_size(const struct zydis *zydis)
{
    const ZydisDecodedInstruction *instruction = &zydis->instruction;
    ZydisInstructionCategory category = instruction->meta.category;
    const ZydisDecodedOperand *operands = zydis->operands;
    bool shifts = category == ZYDIS_CATEGORY_SHIFT || category == ZYDIS_CATEGORY_ROTATE;
    return instruction->operand_count_visible && operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
           (instruction->operand_count_visible == 1 ||
            operands[1].type != ZYDIS_OPERAND_TYPE_REGISTER ||
            (shifts && instruction->operand_count_visible == 2)) &&
           (shifts || category == ZYDIS_CATEGORY_BINARY || category == ZYDIS_CATEGORY_LOGICAL ||
            category == ZYDIS_CATEGORY_DATAXFER || category == ZYDIS_CATEGORY_BITBYTE ||
            category == ZYDIS_CATEGORY_WIDENOP);
}

// Zydis's own suffixes are no assembler's: it writes "movqq" and "movzxb".
static void put_att_mnemonic(struct zydis *zydis, const char *name)
{
    static const char *const renamed[][2] = {{"cbw", "cbtw"}, {"cwde", "cwtl"}, {"cdqe", "cltq"},
                                             {"cwd", "cwtd"}, {"cdq", "cltd"},  {"cqo", "cqto"}};
    const ZydisDecodedOperand *to = &zydis->operands[0], *from = &zydis->operands[1];
    struct buffer *text = &zydis->mnemonic_text;
    if (streq(name, "movzx") || starts_with(name, "movsx")) {
        put_format(text, "%.4s%c%c", name, size_letter(from), size_letter(to));
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(renamed); i++)
        name = streq(name, renamed[i][0]) ? renamed[i][1] : name;
    put_text(text, name);
    if (needs_size(zydis))
        put_char(text, size_letter(to));
}

// Splits Zydis's line after the mnemonic, which keeps its prefixes.
static void split_text(struct zydis *zydis, const char *line, bool is_indirect)
{
    const char *name = zydis->ZydisMnemonicGetString(zydis->instruction.mnemonic);
    const char *start = strstr(line, name) ?: line, *end = strchrnul(start, ' ');
    zydis->mnemonic_text.size = zydis->operand_text.size = 0;
    put_bytes(&zydis->mnemonic_text, line, start - line);
    if (!put_conditional(&zydis->mnemonic_text, name)) {
        if (zydis->intel_syntax || zydis->instruction.meta.category == ZYDIS_CATEGORY_X87_ALU)
            put_bytes(&zydis->mnemonic_text, start, end - start);
        else
            put_att_mnemonic(zydis, name);
    }
    end += *end == ' ';
    if (is_indirect && !zydis->intel_syntax && *end != '*')
        put_char(&zydis->operand_text, '*');
    put_text(&zydis->operand_text, end);
}

static struct decoded decode_text(struct decoder *decoder, const u8 *code, size_t size, u64 address)
{
    struct zydis *zydis = (struct zydis *)decoder;
    const ZydisDecodedInstruction *instruction = &zydis->instruction;
    char line[256];
    if (!read_instruction(zydis, code, size) ||
        !ZYAN_SUCCESS(zydis->ZydisFormatterFormatInstruction(
            &zydis->formatter, instruction, zydis->operands, instruction->operand_count_visible,
            line, sizeof line, address, NULL))) {
        zydis->operand_text.size = 0;
        put_format(&zydis->operand_text, "0x%02x", *code);
        return (struct decoded){".byte", buffer_string(&zydis->operand_text), 1};
    }
    enum flow flow = flow_of(instruction);
    split_text(zydis, line,
               (flow == FLOW_JUMP || flow == FLOW_CALL) &&
                   zydis->operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE);
    return (struct decoded){
        buffer_string(&zydis->mnemonic_text),
        buffer_string(&zydis->operand_text),
        instruction->length,
        flow,
        .target = relative_address(zydis, ZYDIS_OPERAND_TYPE_IMMEDIATE, address),
        .reference = relative_address(zydis, ZYDIS_OPERAND_TYPE_MEMORY, address),
    };
}

// ---- Effects

// DWARF's number for a whole general register.
static u8 number_of(const struct zydis *zydis, ZydisRegister reg)
{
    static const u8 wide[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    if (zydis->arch->word_size == sizeof(u32))
        return reg >= ZYDIS_REGISTER_EAX && reg <= ZYDIS_REGISTER_EDI ? reg - ZYDIS_REGISTER_EAX
                                                                      : NO_REGISTER;
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15 ? wide[reg - ZYDIS_REGISTER_RAX]
                                                                  : NO_REGISTER;
}

static u8 whole_register(const struct zydis *zydis, const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_of(zydis, operand->reg.value)
                                                        : NO_REGISTER;
}

// The register of an operand that is a fixed distance from one.
static u8 base_register(const struct zydis *zydis, const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE
               ? number_of(zydis, operand->mem.base)
               : NO_REGISTER;
}

static bool add_move(struct effects *effects, int kind, u8 reg, u8 base, i64 offset)
{
    if (reg == NO_REGISTER || base == NO_REGISTER)
        return false;
    effects_add(effects, (struct move){kind, reg, base, (i32)offset});
    return true;
}

// False if moves cannot describe it.
static bool add_moves(const struct zydis *zydis, struct effects *effects)
{
    const ZydisDecodedOperand *to = &zydis->operands[0], *from = &zydis->operands[1];
    u8 sp = zydis->arch->sp, fp = zydis->arch->fp, reg = whole_register(zydis, to);
    i64 word = zydis->arch->word_size;
    switch (zydis->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        add_move(effects, MOVE_STORE, reg, sp, -word);
        // fall through
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
        return add_move(effects, MOVE_ADD, sp, sp, -word);
    case ZYDIS_MNEMONIC_POP:
        if (add_move(effects, MOVE_LOAD, reg, sp, 0) && reg == sp)
            return true;
        // fall through
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
        return add_move(effects, MOVE_ADD, sp, sp, word);
    case ZYDIS_MNEMONIC_LEAVE:
        add_move(effects, MOVE_ADD, sp, fp, word);
        return add_move(effects, MOVE_LOAD, fp, fp, 0);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        return from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               add_move(effects, MOVE_ADD, reg, reg,
                        zydis->instruction.mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s
                                                                          : -from->imm.value.s);
    case ZYDIS_MNEMONIC_LEA:
        return add_move(effects, MOVE_ADD, reg, base_register(zydis, from), from->mem.disp.value);
    case ZYDIS_MNEMONIC_MOV:
        return add_move(effects, MOVE_ADD, reg, whole_register(zydis, from), 0) ||
               add_move(effects, MOVE_LOAD, reg, base_register(zydis, from),
                        from->mem.disp.value) ||
               add_move(effects, MOVE_STORE, whole_register(zydis, from), base_register(zydis, to),
                        to->mem.disp.value);
    default:
        return false;
    }
}

static u64 written_registers(const struct zydis *zydis)
{
    u64 written = 0;
    for (size_t i = 0; i < zydis->instruction.operand_count; i++) {
        const ZydisDecodedOperand *operand = &zydis->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            written |= UINT64_C(1) << number_of(
                           zydis, zydis->ZydisRegisterGetLargestEnclosing(
                                      zydis->instruction.machine_mode, operand->reg.value));
    }
    return written & ~(UINT64_C(1) << NO_REGISTER);
}

static struct effects decode_moves(struct decoder *decoder, const u8 *code, size_t size,
                                   u64 address)
{
    struct zydis *zydis = (struct zydis *)decoder;
    if (!read_instruction(zydis, code, size))
        return (struct effects){1, .traps = true};
    ZydisMnemonic id = zydis->instruction.mnemonic;
    const ZydisDecodedOperand *first = &zydis->operands[0];
    struct effects effects = {
        zydis->instruction.length,
        flow_of(&zydis->instruction),
        relative_address(zydis, ZYDIS_OPERAND_TYPE_IMMEDIATE, address),
        .jumps_by_slot =
            id == ZYDIS_MNEMONIC_JMP && first->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            first->mem.index == ZYDIS_REGISTER_NONE &&
            (first->mem.base == ZYDIS_REGISTER_RIP || first->mem.base == ZYDIS_REGISTER_EBX ||
             first->mem.base == ZYDIS_REGISTER_NONE),
        .traps = id == ZYDIS_MNEMONIC_HLT || id == ZYDIS_MNEMONIC_INT3 ||
                 id == ZYDIS_MNEMONIC_UD1 || id == ZYDIS_MNEMONIC_UD2,
    };
    if (effects.flow == FLOW_ONWARD && !add_moves(zydis, &effects))
        effects.clobbered = written_registers(zydis);
    return effects;
}

// ---- Life cycle

static void destroy(struct decoder *decoder)
{
    struct zydis *zydis = (struct zydis *)decoder;
    buffer_free(&zydis->mnemonic_text);
    buffer_free(&zydis->operand_text);
    free(zydis);
}

static bool load(struct zydis *zydis)
{
    autofree char *name = xasprintf(LIBRARY, VERSION);
    return LIBRARY_LOAD(zydis, name, FUNCTIONS);
}

bool zydis_available(void)
{
    struct zydis zydis;
    return load(&zydis);
}

struct error *zydis_create(const struct arch *arch, bool intel_syntax, struct decoder **decoder)
{
    static const struct {
        ZydisFormatterProperty name;
        ZyanUPointer value;
    } properties[] = {
        {ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE},
        {ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED},
    };
    struct zydis zydis = {
        {decode_text, decode_moves, destroy}, .arch = arch, .intel_syntax = intel_syntax};
    if (!load(&zydis))
        return error_remedy(error_new("cannot disassemble x86 code without " LIBRARY, VERSION),
                            "Install Zydis: on Debian, the package libzydis%d.%d.", VERSION);
    bool wide = arch->word_size == sizeof(u64);
    zydis.ZydisDecoderInit(&zydis.reader,
                           wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
                           wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    zydis.ZydisFormatterInit(&zydis.formatter, intel_syntax ? ZYDIS_FORMATTER_STYLE_INTEL
                                                            : ZYDIS_FORMATTER_STYLE_ATT);
    for (size_t i = 0; i < ARRAY_SIZE(properties); i++)
        zydis.ZydisFormatterSetProperty(&zydis.formatter, properties[i].name, properties[i].value);
    zydis.ZydisFormatterSetProperty(&zydis.formatter, ZYDIS_FORMATTER_PROP_FORCE_SIZE,
                                    intel_syntax);
    *decoder = xmemdup(&zydis, sizeof zydis);
    return NULL;
}

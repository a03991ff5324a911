// aarch64 instructions, by Capstone.
#include "arch/decoder.h"
#include "base/bytes.h"
#include "base/library.h"
#include "base/memory.h"

#define CAPSTONE_AARCH64_COMPAT_HEADER // Capstone 6 then keeps the names with ARM64
#include <capstone/capstone.h>

#define QUOTED(text) #text
#define LIBRARY_OF(version) "libcapstone.so." QUOTED(version)
#define LIBRARY LIBRARY_OF(CS_API_MAJOR)

#define FUNCTIONS(each) \
    each(cs_open) each(cs_option) each(cs_malloc) each(cs_disasm_iter) each(cs_free) each(cs_close)

FUNCTIONS(LIBRARY_IMPORT)

enum {
    INSTRUCTION_SIZE = 4,
    NO_REGISTER = 63,
};

struct capstone {
    struct decoder decoder;
    FUNCTIONS(LIBRARY_MEMBER)
    csh handle;
    cs_insn *instruction;
    char data[sizeof "0x12345678"];
};

static const cs_insn *read_instruction(struct capstone *capstone, const u8 *code, size_t size,
                                       u64 address)
{
    return capstone->cs_disasm_iter(capstone->handle, &code, &size, &address, capstone->instruction)
               ? capstone->instruction
               : NULL;
}

static enum flow flow_of(const cs_insn *instruction)
{
    unsigned id = instruction->id;
    if (id == ARM64_INS_BL || id == ARM64_INS_BLR)
        return FLOW_CALL;
    if (id == ARM64_INS_RET || id == ARM64_INS_ERET)
        return FLOW_RETURN;
    if (id == ARM64_INS_BR || streq(instruction->mnemonic, "b"))
        return FLOW_JUMP;
    const cs_detail *detail = instruction->detail;
    return memchr(detail->groups, CS_GRP_JUMP, detail->groups_count) ? FLOW_BRANCH : FLOW_ONWARD;
}

// Its last operand if that is a number, or else 0.
static i64 last_number(const cs_insn *instruction)
{
    const cs_arm64 *detail = &instruction->detail->arm64;
    const cs_arm64_op *last = &detail->operands[MAX(detail->op_count, 1) - 1];
    return detail->op_count && last->type == ARM64_OP_IMM ? last->imm : 0;
}

static struct decoded decode_text(struct decoder *decoder, const u8 *code, size_t size, u64 address)
{
    struct capstone *capstone = (struct capstone *)decoder;
    const cs_insn *instruction = read_instruction(capstone, code, size, address);
    if (!instruction) {
        bool is_word = size >= INSTRUCTION_SIZE;
        snprintf(capstone->data, sizeof capstone->data, is_word ? "0x%08x" : "0x%02x",
                 is_word ? load_u32(code) : *code);
        return (struct decoded){is_word ? ".inst" : ".byte", capstone->data,
                                is_word ? INSTRUCTION_SIZE : 1};
    }
    enum flow flow = flow_of(instruction);
    return (struct decoded){
        instruction->mnemonic,
        instruction->op_str,
        INSTRUCTION_SIZE,
        flow,
        .target = flow != FLOW_ONWARD ? last_number(instruction) : 0,
        .reference = instruction->id == ARM64_INS_ADR ? last_number(instruction) : 0,
    };
}

// ---- Effects

// DWARF's number for a whole general register.
static u8 number_of(arm64_reg reg)
{
    if (reg >= ARM64_REG_X0 && reg <= ARM64_REG_X28)
        return reg - ARM64_REG_X0;
    return reg == ARM64_REG_X29   ? 29
           : reg == ARM64_REG_X30 ? 30
           : reg == ARM64_REG_SP  ? 31
                                  : NO_REGISTER;
}

static u8 whole_register(const cs_arm64_op *operand)
{
    return operand->type == ARM64_OP_REG ? number_of(operand->reg) : NO_REGISTER;
}

static void clobber(struct effects *effects, const cs_arm64_op *operand)
{
    bool is_half = operand->type == ARM64_OP_REG && operand->reg >= ARM64_REG_W0 &&
                   operand->reg <= ARM64_REG_W30;
    u8 number = is_half ? operand->reg - ARM64_REG_W0 : whole_register(operand);
    if (number != NO_REGISTER)
        effects->clobbered |= UINT64_C(1) << number;
}

// A load or store of the registers before `memory`, which may also move its base.
static void add_transfer(struct effects *effects, const cs_insn *instruction,
                         const cs_arm64_op *memory)
{
    const cs_arm64 *detail = &instruction->detail->arm64;
    unsigned id = instruction->id;
    bool loads = starts_with(instruction->mnemonic, "ld");
    bool is_plain =
        !memory->mem.index && (id == ARM64_INS_LDP || id == ARM64_INS_LDR || id == ARM64_INS_LDUR ||
                               id == ARM64_INS_STP || id == ARM64_INS_STR || id == ARM64_INS_STUR);
    u8 base = number_of(memory->mem.base);
    i32 offset = memory->mem.disp;
    for (const cs_arm64_op *each = detail->operands; each < memory; each++, offset += sizeof(u64)) {
        u8 reg = whole_register(each);
        if (is_plain && reg != NO_REGISTER && reg != base && base != NO_REGISTER)
            effects_add(effects, (struct move){loads ? MOVE_LOAD : MOVE_STORE, reg, base, offset});
        else if (loads)
            clobber(effects, each);
    }
    if (detail->writeback && base != NO_REGISTER)
        effects_add(effects, (struct move){MOVE_ADD, base, base,
                                           memory->mem.disp + (i32)last_number(instruction)});
}

static void add_calculation(struct effects *effects, const cs_insn *instruction)
{
    const cs_arm64_op *operands = instruction->detail->arm64.operands;
    unsigned id = instruction->id;
    bool adds = (id == ARM64_INS_ADD || id == ARM64_INS_SUB) && operands[2].type == ARM64_OP_IMM;
    bool compares = id == ARM64_INS_CMP || id == ARM64_INS_CMN || id == ARM64_INS_TST ||
                    id == ARM64_INS_CCMP || id == ARM64_INS_CCMN;
    u8 reg = whole_register(&operands[0]), base = whole_register(&operands[1]);
    i32 amount = adds ? (i32)(operands[2].imm << operands[2].shift.value) : 0;
    // A frame's size is put in a register first if it is too large for an instruction.
    u8 by = (id == ARM64_INS_ADD || id == ARM64_INS_SUB) && !operands[2].shift.value
                ? whole_register(&operands[2])
                : NO_REGISTER;
    if (reg != NO_REGISTER && by != NO_REGISTER && reg == base)
        effects_add(effects, (struct move){MOVE_SCALE, reg, by, id == ARM64_INS_SUB ? -1 : 1});
    else if (reg != NO_REGISTER && (id == ARM64_INS_MOV || id == ARM64_INS_MOVZ) &&
             operands[1].type == ARM64_OP_IMM && !operands[1].shift.value)
        effects_add(effects, (struct move){MOVE_SET, reg, reg, (i32)operands[1].imm});
    else if ((adds || id == ARM64_INS_MOV) && reg != NO_REGISTER && base != NO_REGISTER)
        effects_add(effects,
                    (struct move){MOVE_ADD, reg, base, id == ARM64_INS_SUB ? -amount : amount});
    else if (!compares)
        clobber(effects, &operands[0]);
}

static struct effects decode_moves(struct decoder *decoder, const u8 *code, size_t size,
                                   u64 address)
{
    const cs_insn *instruction = read_instruction((struct capstone *)decoder, code, size, address);
    struct effects effects = {INSTRUCTION_SIZE};
    // The instructions that Capstone lacks, atomics and SVE, build no frames.
    if (!instruction) {
        effects.traps = size < INSTRUCTION_SIZE || load_u32(code) >> 16 == 0;
        return effects;
    }
    const cs_arm64 *detail = &instruction->detail->arm64;
    effects.traps = instruction->id == ARM64_INS_BRK || instruction->id == ARM64_INS_HLT;
    if ((effects.flow = flow_of(instruction)) != FLOW_ONWARD) {
        effects.target = last_number(instruction);
        // The ABI keeps these two registers for stubs and tail calls.
        u8 through = instruction->id == ARM64_INS_BR ? whole_register(detail->operands) : 0;
        effects.jumps_by_slot = through == 16 || through == 17;
        return effects;
    }
    for (size_t i = 0; i < detail->op_count; i++)
        if (detail->operands[i].type == ARM64_OP_MEM) {
            add_transfer(&effects, instruction, &detail->operands[i]);
            return effects;
        }
    if (detail->op_count)
        add_calculation(&effects, instruction);
    return effects;
}

// ---- Life cycle

static void destroy(struct decoder *decoder)
{
    struct capstone *capstone = (struct capstone *)decoder;
    capstone->cs_free(capstone->instruction, 1);
    capstone->cs_close(&capstone->handle);
    free(capstone);
}

bool capstone_available(void)
{
    struct capstone capstone;
    return LIBRARY_LOAD(&capstone, LIBRARY, FUNCTIONS);
}

struct error *capstone_create(struct decoder **decoder)
{
    struct capstone capstone = {{decode_text, decode_moves, destroy}};
    if (!LIBRARY_LOAD(&capstone, LIBRARY, FUNCTIONS))
        return error_remedy(error_new("cannot disassemble aarch64 code without " LIBRARY),
                            "Install Capstone: on Debian, the package libcapstone%d.",
                            CS_API_MAJOR);
    if (capstone.cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &capstone.handle) != CS_ERR_OK)
        return error_new(LIBRARY " was built without aarch64");
    capstone.cs_option(capstone.handle, CS_OPT_DETAIL, CS_OPT_ON);
    if (!(capstone.instruction = capstone.cs_malloc(capstone.handle)))
        out_of_memory();
    *decoder = xmemdup(&capstone, sizeof capstone);
    return NULL;
}

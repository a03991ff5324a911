#include "arch/decoder.h"

#include "base/bytes.h"
#include "base/library.h"

#include <capstone/capstone.h>
#include <elf.h>

#define QUOTED(text) #text
#define LIBRARY_OF(version) "libcapstone.so." QUOTED(version)
#define LIBRARY LIBRARY_OF(CS_API_MAJOR)

#define FUNCTIONS(each) \
    each(cs_open) each(cs_option) each(cs_malloc) each(cs_disasm_iter) each(cs_free) each(cs_close)

FUNCTIONS(LIBRARY_IMPORT)

struct decoder {
    FUNCTIONS(LIBRARY_MEMBER)
    csh handle;
    cs_insn *instruction;
    bool is_x86, wide;
    struct buffer text;
};

bool decoder_available(void)
{
    struct decoder decoder;
    return LIBRARY_LOAD(&decoder, LIBRARY, FUNCTIONS);
}

struct error *decoder_create(const struct arch *arch, bool intel_syntax, struct decoder **made)
{
    struct decoder decoder = {.is_x86 = arch->elf_machine != EM_AARCH64,
                              .wide = arch->word_size == 8};
    if (!LIBRARY_LOAD(&decoder, LIBRARY, FUNCTIONS))
        return error_remedy(error_new("cannot disassemble without " LIBRARY),
                            "Install Capstone: on Debian, the package libcapstone%d.",
                            CS_API_MAJOR);
    cs_mode x86_mode = decoder.wide ? CS_MODE_64 : CS_MODE_32;
    if (decoder.cs_open(decoder.is_x86 ? CS_ARCH_X86 : CS_ARCH_ARM64,
                        decoder.is_x86 ? x86_mode : CS_MODE_ARM, &decoder.handle) != CS_ERR_OK)
        return error_new(LIBRARY " was built without %s", arch->name);
    decoder.cs_option(decoder.handle, CS_OPT_DETAIL, CS_OPT_ON);
    if (decoder.is_x86 && !intel_syntax)
        decoder.cs_option(decoder.handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
    if (!(decoder.instruction = decoder.cs_malloc(decoder.handle)))
        out_of_memory();
    *made = xmemdup(&decoder, sizeof decoder);
    return NULL;
}

void decoder_destroy(struct decoder *decoder)
{
    if (!decoder)
        return;
    decoder->cs_free(decoder->instruction, 1);
    decoder->cs_close(&decoder->handle);
    buffer_free(&decoder->text);
    free(decoder);
}

static bool is_in_group(const cs_insn *instruction, u8 group)
{
    return memchr(instruction->detail->groups, group, instruction->detail->groups_count);
}

static void follow_x86(const cs_insn *instruction, struct decoded *decoded)
{
    if (is_in_group(instruction, CS_GRP_CALL))
        decoded->flow = FLOW_CALL;
    else if (is_in_group(instruction, CS_GRP_RET) || is_in_group(instruction, CS_GRP_IRET))
        decoded->flow = FLOW_RETURN;
    else if (instruction->id == X86_INS_JMP || instruction->id == X86_INS_LJMP)
        decoded->flow = FLOW_JUMP;
    else if (is_in_group(instruction, CS_GRP_BRANCH_RELATIVE))
        decoded->flow = FLOW_BRANCH;
    const cs_x86 *detail = &instruction->detail->x86;
    for (const cs_x86_op *each = detail->operands; each < detail->operands + detail->op_count;
         each++) {
        if (each->type == X86_OP_IMM && is_in_group(instruction, CS_GRP_BRANCH_RELATIVE))
            decoded->target = each->imm;
        if (each->type == X86_OP_MEM && each->mem.base == X86_REG_RIP)
            decoded->reference = instruction->address + instruction->size + each->mem.disp;
    }
}

static void follow_aarch64(const cs_insn *instruction, struct decoded *decoded)
{
    const cs_arm64 *detail = &instruction->detail->arm64;
    unsigned id = instruction->id;
    if (id == ARM64_INS_BL || id == ARM64_INS_BLR)
        decoded->flow = FLOW_CALL;
    else if (id == ARM64_INS_RET || id == ARM64_INS_ERET)
        decoded->flow = FLOW_RETURN;
    else if (id == ARM64_INS_BR || streq(instruction->mnemonic, "b"))
        decoded->flow = FLOW_JUMP;
    else if (is_in_group(instruction, CS_GRP_JUMP))
        decoded->flow = FLOW_BRANCH;
    const cs_arm64_op *last = &detail->operands[MAX(detail->op_count, 1) - 1];
    if (detail->op_count && last->type == ARM64_OP_IMM) {
        decoded->target = decoded->flow != FLOW_ONWARD ? last->imm : 0;
        decoded->reference = id == ARM64_INS_ADR ? last->imm : 0;
    }
}

// Capstone 4 takes the index of some AVX-512 instructions for a vector, as only a gather's is.
static bool is_misread(const cs_insn *instruction)
{
    const cs_x86 *detail = &instruction->detail->x86;
    for (size_t i = 0; i < detail->op_count; i++) {
        const cs_x86_op *operand = &detail->operands[i];
        if (operand->type == X86_OP_MEM && operand->mem.index >= X86_REG_XMM0 &&
            operand->mem.index <= X86_REG_ZMM31)
            return !strstr(instruction->mnemonic, "gather") &&
                   !strstr(instruction->mnemonic, "scatter");
    }
    return false;
}

static struct decoded as_bytes(struct decoder *decoder, const u8 *code, size_t size)
{
    bool is_word = !decoder->is_x86 && size == sizeof(u32);
    decoder->text.size = 0;
    if (is_word)
        put_format(&decoder->text, "0x%08x", load_u32(code));
    for (size_t i = 0; !is_word && i < size; i++)
        put_format(&decoder->text, "%s0x%02x", i ? ", " : "", code[i]);
    return (struct decoded){is_word ? ".inst" : ".byte", buffer_string(&decoder->text), size};
}

struct decoded decode(struct decoder *decoder, const u8 *code, size_t size, u64 address)
{
    size_t length =
        decoder->is_x86 ? x86_escaped_length(code, size, decoder->wide) : MIN(size, sizeof(u32));
    const u8 *cursor = code;
    cs_insn *instruction = decoder->instruction;
    if (!decoder->cs_disasm_iter(decoder->handle, &cursor, &size, &address, instruction) ||
        (length && length != instruction->size) || (decoder->is_x86 && is_misread(instruction)))
        return as_bytes(decoder, code, length ?: 1);
    struct decoded decoded = {instruction->mnemonic, instruction->op_str, instruction->size};
    (decoder->is_x86 ? follow_x86 : follow_aarch64)(instruction, &decoded);
    return decoded;
}

// aarch64 instructions as text, by Capstone. What they do comes from arch/effects_aarch64.h,
// because each version of Capstone describes operands in another way.
#include "arch/decoder.h"
#include "arch/effects_aarch64.h"
#include "base/bytes.h"
#include "base/library.h"
#include "base/memory.h"

#include <capstone/capstone.h>

#if CS_API_MAJOR >= 6
#define ARCHITECTURE CS_ARCH_AARCH64
#else
#define ARCHITECTURE CS_ARCH_ARM64
#endif

#define QUOTED(text) #text
#define LIBRARY_OF(version) "libcapstone.so." QUOTED(version)
#define LIBRARY LIBRARY_OF(CS_API_MAJOR)

#define FUNCTIONS(each) \
    each(cs_open) each(cs_malloc) each(cs_disasm_iter) each(cs_free) each(cs_close)

FUNCTIONS(LIBRARY_IMPORT)

struct capstone {
    struct decoder decoder;
    FUNCTIONS(LIBRARY_MEMBER)
    csh handle;
    cs_insn *instruction;
    char data[sizeof "0x12345678"];
};

static struct decoded decode_text(struct decoder *decoder, const u8 *code, size_t size, u64 address)
{
    struct capstone *capstone = (struct capstone *)decoder;
    cs_insn *instruction = capstone->instruction;
    bool is_word = size >= AARCH64_INSTRUCTION_SIZE;
    u32 word = is_word ? load_u32(code) : *code;
    if (!capstone->cs_disasm_iter(capstone->handle, &code, &size, &(u64){address}, instruction)) {
        snprintf(capstone->data, sizeof capstone->data, is_word ? "0x%08x" : "0x%02x", word);
        return (struct decoded){is_word ? ".inst" : ".byte", capstone->data,
                                is_word ? AARCH64_INSTRUCTION_SIZE : 1};
    }
    struct effects effects = aarch64_effects(word, address);
    return (struct decoded){instruction->mnemonic, instruction->op_str,
                            effects.size,          effects.flow,
                            effects.target,        aarch64_reference(word, address)};
}

static struct effects decode_moves(struct decoder *decoder, const u8 *code, size_t size,
                                   u64 address)
{
    return aarch64_effects(size < AARCH64_INSTRUCTION_SIZE ? 0 : load_u32(code), address);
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
    if (capstone.cs_open(ARCHITECTURE, CS_MODE_ARM, &capstone.handle) != CS_ERR_OK)
        return error_new(LIBRARY " was built without aarch64");
    if (!(capstone.instruction = capstone.cs_malloc(capstone.handle)))
        out_of_memory();
    *decoder = xmemdup(&capstone, sizeof capstone);
    return NULL;
}

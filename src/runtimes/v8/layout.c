#include "runtimes/v8/layout.h"

#include "symbols/elf/ranges.h"
#include "symbols/elf/table.h"

// What the symbols do not tell. Each line has been checked against that version's heap.
static const struct v8_layout versions[] = {
    // node 20
    {11, 3, .bytecode_positions = 32, .code_data = 16, .code_positions = 24, .code_flags = 48,
     .code_size = 56, .regexp_kind = 3},
    // node 22
    {12, 4, .bytecode_positions = 24, .code_data = 8, .code_positions = 16, .regexp_kind = 3},
    // node 24
    {13, 6, .bytecode_positions = 24, .code_data = 8, .code_positions = 16, .regexp_kind = 3,
     .scope_starts_with_positions = true},
    // node 25
    {14, 1, .bytecode_positions = 24, .code_data = 8, .code_positions = 16, .regexp_kind = 3,
     .scope_starts_with_positions = true, .positions_have_two_flags = true},
    // node 26
    {14, 6, .bytecode_positions = 24, .code_data = 8, .code_positions = 16, .regexp_kind = 4,
     .scope_starts_with_positions = true, .positions_have_two_flags = true},
};

#define FIELD(name) offsetof(struct v8_layout, name)

// Symbols by how they go on after "v8dbg_". They end with a type, which varies. No field is 0,
// and of two symbols for one field the later counts.
static const struct {
    const char *prefix;
    size_t field;
} told[] = {
    {"class_JSFunction__shared__", FIELD(function_shared)},
    {"class_SharedFunctionInfo__name_or_scope_info__", FIELD(shared_scope)},
    {"class_SharedFunctionInfo__script_", FIELD(shared_script)},
    {"class_BytecodeArray__data__", FIELD(bytecode_data)},
    {"class_Code__flags__", FIELD(code_flags)},
    {"class_Code__instruction_size__", FIELD(code_size)},
    {"DeoptimizationDataLiteralArrayIndex", FIELD(deopt_literals)},
    {"DeoptimizationDataOptimizationIdIndex", FIELD(deopt_id)},
    {"DeoptimizationDataSharedFunctionInfo", FIELD(deopt_shared)},
    {"DeoptimizationDataWrappedSharedFunctionInfo", FIELD(deopt_shared)},
    {"DeoptimizationDataInliningPositionsIndex", FIELD(deopt_inlinings)},
    {"CodeKindBaseline", FIELD(baseline_kind)},
    {"frametype_EntryFrame", FIELD(entry_frame)},
    {"frametype_ConstructEntryFrame", FIELD(construct_entry_frame)},
    {"frametype_WasmFrame", FIELD(wasm_frame)},
    {"type_SharedFunctionInfo__", FIELD(shared_type)},
    {"type_Script__", FIELD(script_type)},
    {"type_ScopeInfo__", FIELD(scope_type)},
    {"type_DebugInfo__", FIELD(debug_info_type)},
    {"type_DescriptorArray__", FIELD(descriptors_type)},
    {"type_WeakArrayList__", FIELD(list_type)},
    {"type_ByteArray__", FIELD(table_type)},
    {"type_TrustedByteArray__", FIELD(table_type)},
    {"type_BytecodeArray__", FIELD(bytecode_type)},
    {"type_InterpreterData__", FIELD(interpreter_data_type)},
    {"type_Code__", FIELD(code_type)},
    {"type_InstructionStream__", FIELD(stream_type)},
};

enum {
    TOLD_MAX = 4096,
    PROBE_STEP = 4 * KIB,
    BUILTIN_ALIGNMENT = 32,
    BUILTINS_MIN = 512 * KIB,
};

struct symbols {
    int major, minor, tagged_size;
    int values[ARRAY_SIZE(told)];
    struct bytes bytecode_sizes;
};

static int *field_of(struct v8_layout *layout, size_t index)
{
    return (int *)((char *)layout + told[index].field);
}

static void note_symbol(const struct binary *binary, const char *name, const GElf_Sym *symbol,
                        struct symbols *symbols)
{
    int *number = NULL;
    if (starts_with(name, "v8dbg_")) {
        name += strlen("v8dbg_");
        if (streq(name, "TaggedSize"))
            number = &symbols->tagged_size;
        for (size_t i = 0; i < ARRAY_SIZE(told); i++)
            if (starts_with(name, told[i].prefix))
                number = &symbols->values[i];
    } else if (streq(name, "_ZN2v88internal7Version6major_E")) {
        number = &symbols->major;
    } else if (streq(name, "_ZN2v88internal7Version6minor_E")) {
        number = &symbols->minor;
    } else if (streq(name, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE")) {
        symbols->bytecode_sizes =
            bytes_range(binary_bytes_at(binary, symbol->st_value), 0, symbol->st_size);
    }
    if (number) {
        struct bytes value = binary_bytes_at(binary, symbol->st_value); // none for a 0 in .bss
        *number = (int)get_u32(&value);
    }
}

static void read_symbols(const struct binary *binary, const char *section, struct symbols *symbols)
{
    struct elf_table table = elf_table_named(binary, section);
    GElf_Sym symbol;
    const char *name;
    for (size_t i = 1; (name = elf_table_get(&table, i, &symbol)); i++)
        if (GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF)
            note_symbol(binary, name, &symbol, symbols);
}

static bool has_unwind_table(struct binary *binary, u64 link_address)
{
    struct unwind_range range;
    return binary_unwind_range(binary, link_address, &range);
}

// The builtins are megabytes of code with no unwind tables, which shows even in a stripped file.
static bool find_builtins(struct binary *binary, struct v8_layout *layout)
{
    GElf_Shdr text;
    if (!binary_section(binary, ".text", &text))
        return false;
    u64 end = text.sh_addr + MIN(text.sh_size, binary_bytes_at(binary, text.sh_addr).left);
    u64 start = 0, size = 0;
    for (u64 at = ALIGN_UP(text.sh_addr, PROBE_STEP), gap = at; at < end; at += PROBE_STEP) {
        if (has_unwind_table(binary, at)) {
            gap = at + PROBE_STEP;
        } else if (at - gap > size) {
            start = gap;
            size = at - gap;
        }
    }
    if (size < BUILTINS_MIN)
        return false;
    while (start + size < end && !has_unwind_table(binary, start + size))
        size += BUILTIN_ALIGNMENT;
    layout->builtins_offset = binary->base + text.sh_offset + (start - text.sh_addr);
    layout->builtins_size = size;
    return true;
}

static bool fill_in(struct v8_layout *layout, const struct symbols *symbols)
{
    for (size_t i = 0; i < ARRAY_SIZE(told); i++)
        if (symbols->values[i])
            *field_of(layout, i) = symbols->values[i];
    for (size_t i = 0; i < ARRAY_SIZE(told); i++)
        if (*field_of(layout, i) <= 0 || *field_of(layout, i) > TOLD_MAX)
            return false;
    struct bytes sizes = symbols->bytecode_sizes;
    if (sizes.left && sizes.left <= sizeof layout->bytecode_sizes) {
        memcpy(layout->bytecode_sizes, sizes.at, sizes.left);
        layout->bytecode_count = sizes.left / 3;
    }
    return true;
}

enum v8_build v8_read_layout(struct binary *binary, struct v8_layout *layout)
{
    struct symbols symbols = {0};
    read_symbols(binary, ".dynsym", &symbols);
    if (!symbols.bytecode_sizes.left)
        read_symbols(binary, ".symtab", &symbols);
    if (!symbols.major)
        return V8_ABSENT;
    *layout = (struct v8_layout){symbols.major, symbols.minor};
    for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
        if (versions[i].major != symbols.major || versions[i].minor != symbols.minor)
            continue;
        *layout = versions[i];
        // A build with compressed pointers has another layout altogether.
        if (symbols.tagged_size == sizeof(u64) && fill_in(layout, &symbols) &&
            find_builtins(binary, layout))
            return V8_KNOWN;
    }
    return V8_UNKNOWN;
}

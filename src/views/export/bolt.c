// Writes BOLT's .fdata. A place is "1 FUNCTION OFFSET". With branch records each line is a jump
// between two places, its mispredictions and its count; without, a place and its samples.
#include "views/escape.h"
#include "views/export/formats.h"

// A function as the binary's own table has it.
struct table_symbol {
    u64 start, size;
    const char *name;
    u32 index;  // in that table
    u32 number; // of a local one: BOLT counts those of one name from 1, by address. Else 0
};

typedef VEC(struct table_symbol) table_symbol_vec;

static int by_start(const void *left, const void *right)
{
    const struct table_symbol *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->index, b->index);
}

static void read_symbols(table_symbol_vec *symbols, const struct binary *binary)
{
    GElf_Shdr header;
    Elf_Data *table = elf_getdata(binary_section(binary, ".symtab", &header), NULL);
    GElf_Sym entry;
    for (int i = 0; table && gelf_getsym(table, i, &entry); i++) {
        const char *name = elf_strptr(binary->elf, header.sh_link, entry.st_name);
        if (name && *name && GELF_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_size)
            vec_push(symbols, (struct table_symbol){entry.st_value, entry.st_size, name, i,
                                                    GELF_ST_BIND(entry.st_info) == STB_LOCAL});
    }
    vec_sort(symbols, by_start);
    scoped(interner_deinit) struct interner names = {0};
    autovec u32_vec uses = {0};
    vec_each (symbol, symbols) {
        if (!symbol->number)
            continue;
        u32 name = intern(&names, symbol->name);
        vec_extend(&uses, name + 1, 0);
        symbol->number = ++uses.items[name];
    }
}

static const struct table_symbol *symbol_at(const table_symbol_vec *symbols, link_addr address)
{
    size_t after = vec_upper_bound(symbols, start, address);
    const struct table_symbol *symbol = after ? &symbols->items[after - 1] : NULL;
    return symbol && address - symbol->start < symbol->size ? symbol : NULL;
}

static void put_place(struct buffer *text, const table_symbol_vec *symbols, link_addr address)
{
    const struct table_symbol *symbol = symbol_at(symbols, address);
    if (!symbol) {
        put_text(text, "0 [unknown] 0 ");
        return;
    }
    autobuffer struct buffer name = {0};
    put_printable(&name, symbol->name);
    put_text(text, "1 ");
    for (size_t i = 0; i < name.size; i++) {
        if (name.data[i] == ' ' || name.data[i] == '\\')
            put_char(text, '\\');
        put_char(text, name.data[i]);
    }
    if (symbol->number)
        put_format(text, "/%u", symbol->number);
    put_format(text, " %" PRIx64 " ", address - symbol->start);
}

static void put_jump(struct output *out, const table_symbol_vec *symbols, struct jump jump)
{
    if (!symbol_at(symbols, jump.from) && !symbol_at(symbols, jump.to))
        return;
    put_place(&out->text, symbols, jump.from);
    put_place(&out->text, symbols, jump.to);
    put_format(&out->text, "%" PRIu64 " %" PRIu64 "\n", jump.mispredicted, jump.count);
    output_drain(out);
}

// Running on into the next block counts as a jump too.
static void put_jumps(struct output *out, const table_symbol_vec *symbols,
                      const struct execution *execution)
{
    vec_each (jump, &execution->jumps)
        put_jump(out, symbols, *jump);
    vec_each (function, &execution->functions)
        vec_each (each, &function->instructions)
            if (each->starts_block && each->falls_in)
                put_jump(out, symbols,
                         (struct jump){each[-1].address, each->address, each->falls_in});
}

static void put_samples(struct output *out, const table_symbol_vec *symbols,
                        const struct execution *execution)
{
    put_text(&out->text, "no_lbr ");
    put_printable(&out->text, execution->event);
    put_text(&out->text, ":\n");
    vec_each (function, &execution->functions) {
        vec_each (each, &function->instructions) {
            if (!each->samples || !symbol_at(symbols, each->address))
                continue;
            put_place(&out->text, symbols, each->address);
            put_format(&out->text, "%" PRIu64 "\n", each->samples);
            output_drain(out);
        }
    }
}

struct error *export_bolt(struct output *out, const struct execution *execution)
{
    autovec table_symbol_vec symbols = {0};
    read_symbols(&symbols, image_binary(execution->image));
    if (!symbols.count)
        return error_remedy(error_new("%s is stripped", execution->image->name),
                            "Record the binary that BOLT will get: unstripped, and linked with "
                            "-Wl,--emit-relocs.");
    (execution->by_branches ? put_jumps : put_samples)(out, &symbols, execution);
    return NULL;
}

#include "symbols/elf/symbols.h"

#include "base/map.h"
#include "symbols/demangle.h"
#include "symbols/elf/go_table.h"
#include "symbols/elf/table.h"
#include "symbols/elf/unpack.h"

enum {
    RANK_STRONG = 1 << 29
};

// Which of several names for an address people know: the same choice as perf's.
static u32 rank_of(const GElf_Sym *symbol, const char *name)
{
    unsigned binding = GELF_ST_BIND(symbol->st_info);
    size_t underscores = strspn(name, "_"), length = strlen(name);
    return (symbol->st_size ? RANK_SIZED : 0) | (binding != STB_WEAK ? RANK_STRONG : 0) |
           (binding == STB_GLOBAL) << 28 | (15 - MIN(underscores, 15)) << 24 |
           MIN(length, 0xffffff);
}

static bool names_code(const GElf_Sym *symbol, const char *name)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    // "$x" and the like mark kinds of code; mold's "printf$plt" gets a name of ours.
    if (!*name || *name == '$' || starts_with(name, ".L") || ends_with(name, "$plt") ||
        ends_with(name, "$pltgot"))
        return false;
    return type == STT_FUNC || type == STT_GNU_IFUNC ||
           (type == STT_NOTYPE && GELF_ST_VISIBILITY(symbol->st_other) == STV_DEFAULT);
}

// A symbol without a size is given the rest of its section, to be cut down later. Returns whether
// the table was whole and had any.
static bool add_table(struct symtab *table, struct binary *binary, const char *section_name,
                      bool copy_names)
{
    Elf_Scn *stored = binary_section(binary, section_name, NULL);
    struct elf_table symbols = elf_table_of(binary->elf, stored);
    GElf_Ehdr file = {0};
    u64 thumb_bit = gelf_getehdr(binary->elf, &file) && file.e_machine == EM_ARM;
    size_t before = table->symbols.count;
    bool whole = !stored || symbols.data, has_locals = false, is_ada = false;
    GElf_Sym symbol;
    const char *name;
    for (size_t i = 1; (name = elf_table_get(&symbols, i, &symbol)); i++) {
        GElf_Shdr section;
        u64 base = binary_section_base(binary, symbol.st_shndx);
        whole &= *name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_name;
        is_ada |= *name == '_' && starts_with(name, "__gnat_");
        if (!names_code(&symbol, name) || (file.e_type == ET_REL && !base) ||
            !gelf_getshdr(elf_getscn(binary->elf, symbol.st_shndx), &section) ||
            !(section.sh_flags & SHF_EXECINSTR) ||
            symbol.st_value - section.sh_addr >= section.sh_size)
            continue;
        has_locals |= GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
        u64 rest = section.sh_addr + section.sh_size - symbol.st_value;
        symtab_add(table, &(struct symbol){
                              .start = (base + symbol.st_value) & ~thumb_bit,
                              .size = MIN(symbol.st_size ?: rest, rest + thumb_bit),
                              .name = copy_names ? arena_strdup(&table->names, name) : name,
                              .rank = rank_of(&symbol, name),
                              .indirect = GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC,
                              .open_ended = !symbol.st_size,
                          });
    }
    for (size_t i = before; is_ada && i < table->symbols.count; i++)
        table->symbols.items[i].may_be_ada = true;
    table->partial = !has_locals;
    binary->damaged |= !whole;
    return whole && table->symbols.count > before;
}

// Some distributions keep the symbols that stripping removed as an xz-packed ELF file in a section.
static void add_mini_debug_info(struct symtab *table, struct binary *binary)
{
    struct bytes packed = binary_section_bytes(binary, ".gnu_debugdata");
    if (!packed.left)
        return;
    autobuffer struct buffer plain = {0};
    size_t size = unpack(packed, &plain) ? plain.size : 0;
    struct binary *inner = binary_from_memory(buffer_take(&plain), size, binary->path);
    if (inner)
        add_table(table, inner, ".symtab", true);
    binary->damaged |= !inner || inner->damaged;
    binary_destroy(inner);
}

// C++ has several symbols for each constructor and destructor, which differ in one digit.
static bool are_variants(const char *a, const char *b)
{
    size_t same = 0;
    while (a[same] && a[same] == b[same])
        same++;
    return same && strchr("CD", a[same - 1]) && a[same] && b[same] &&
           streq(a + same + 1, b + same + 1);
}

// Whether it is a name that a C library would not give a function as one of several.
static bool is_own_name(const struct symbol *symbol)
{
    bool is_mangled = is_cpp_or_rust(symbol->name);
    return symbol->rank & RANK_SIZED &&
           (is_mangled ||
            (symbol->rank & RANK_STRONG && *symbol->name != '_' && !strchr(symbol->name, '@')));
}

// Tells functions that were folded into one from aliases, whose names may grow from a C library's
// own, as frexpf64 and frexpf32x do from __frexp. A false alarm costs the loading of the debug
// data.
static bool are_folded(const struct symbol *first, const struct symbol *end)
{
    const char *stem = NULL, *name = NULL;
    for (const struct symbol *symbol = first; symbol != end; symbol++) {
        const char *bare = symbol->name + strspn(symbol->name, "_");
        if (*bare && !is_own_name(symbol) && (!stem || strlen(bare) < strlen(stem)))
            stem = bare;
    }
    for (const struct symbol *symbol = first; symbol != end; symbol++) {
        if (!is_own_name(symbol))
            continue;
        name = name ?: symbol->name;
        if (!strstr(name, symbol->name) && !strstr(symbol->name, name) &&
            !(stem && strstr(name, stem) && strstr(symbol->name, stem)) &&
            !are_variants(name, symbol->name))
            return true;
        name = strlen(symbol->name) > strlen(name) ? symbol->name : name;
    }
    return false;
}

static void mark_folded(struct symtab *table)
{
    symtab_order(table);
    struct symbol *end = table->symbols.items + table->symbols.count, *after;
    for (struct symbol *first = table->symbols.items; first != end; first = after) {
        for (after = first + 1; after != end && after->start == first->start;)
            after++;
        if (after - first > 1 && are_folded(first, after))
            while (first != after)
                first++->folded = true;
    }
}

// A label runs to the next symbol, and one inside a function is not a function of its own.
static void settle_labels(struct symtab *table)
{
    symtab_sort(table);
    size_t kept = 0;
    u64 covered = 0;
    vec_each (symbol, &table->symbols) {
        if (symbol->rank & RANK_SIZED)
            covered = symbol->start + symbol->size;
        else if (symbol->start < covered)
            continue;
        else if (symbol != vec_last(&table->symbols))
            symbol->size = MIN(symbol->size, symbol[1].start - symbol->start);
        table->symbols.items[kept++] = *symbol;
    }
    table->sorted = table->symbols.count = kept;
}

// What the dynamic linker will put in each slot of the global offset table.
struct slots {
    struct map index_by_address;
    VEC(const char *) names;
    GElf_Shdr own; // in this section, slots that hold the binary's own functions count too
};

static void slots_deinit(struct slots *slots)
{
    map_deinit(&slots->index_by_address);
    vec_free(&slots->names);
}

static void read_slots(struct slots *slots, struct symtab *table, Elf *elf, Elf_Scn *section,
                       const GElf_Shdr *header)
{
    struct elf_table symbols = elf_table_of(elf, elf_getscn(elf, header->sh_link));
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Rela entry = {0};
    for (int i = 0; header->sh_type == SHT_RELA ? gelf_getrela(data, i, &entry) != NULL
                                                : gelf_getrel(data, i, (GElf_Rel *)&entry) != NULL;
         i++) {
        GElf_Sym symbol;
        size_t index = GELF_R_SYM(entry.r_info); // which is 0 in most
        const char *name = index ? elf_table_get(&symbols, index, &symbol) : NULL;
        unsigned type = GELF_R_TYPE(entry.r_info);
        bool is_own = (type == R_X86_64_RELATIVE || type == R_AARCH64_RELATIVE) &&
                      entry.r_offset - slots->own.sh_addr < slots->own.sh_size;
        if (is_own || type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE) {
            const struct symbol *resolver = symtab_find(table, entry.r_addend);
            name = resolver ? resolver->name : NULL;
        }
        if (name && *name) {
            map_set(&slots->index_by_address, entry.r_offset, slots->names.count);
            vec_push(&slots->names, name);
        }
    }
}

static void add_stubs(struct symtab *table, const struct binary *binary, const struct slots *slots,
                      const char *section_name)
{
    GElf_Shdr header, got = {0};
    struct bytes code = binary_section_bytes(binary, section_name);
    if (!binary_section(binary, section_name, &header))
        return;
    if (!binary_section(binary, ".got.plt", &got))
        binary_section(binary, ".got", &got);
    // Stubs take 8, 16 or 24 bytes, so each is found by trying every eighth byte.
    struct symbol *previous = NULL;
    for (size_t at = 0; at < code.left; at += 8) {
        u64 address = header.sh_addr + at;
        u64 slot = binary->arch->plt_slot(code.at + at, code.left - at, address, got.sh_addr);
        u32 index = slot ? map_get(&slots->index_by_address, slot) : NO_ID;
        if (index == NO_ID)
            continue;
        const char *target = slots->names.items[index];
        autofree char *name = xasprintf("%.*s@plt", (int)strcspn(target, "@"), target);
        if (previous)
            previous->size = address - previous->start;
        symtab_add(table, &(struct symbol){address, code.left - at,
                                           arena_strdup(&table->names, name), UINT32_MAX, false});
        previous = vec_last(&table->symbols);
    }
}

static void read_all_slots(struct slots *slots, struct symtab *table, const struct binary *binary)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_ALLOC &&
            (header.sh_type == SHT_RELA || header.sh_type == SHT_REL))
            read_slots(slots, table, binary->elf, section, &header);
}

static void add_plt(struct symtab *table, const struct binary *binary)
{
    scoped(slots_deinit) struct slots slots = {0};
    read_all_slots(&slots, table, binary);
    for (const char *const *name = plt_section_names; *name; name++)
        add_stubs(table, binary, &slots, *name);
}

void elf_symbols_list(struct symtab *table, struct binary *binary, struct binary *debug)
{
    if (!(debug && add_table(table, debug, ".symtab", false)) && binary &&
        !add_table(table, binary, ".symtab", false)) {
        add_table(table, binary, ".dynsym", false);
        add_mini_debug_info(table, binary);
        if (binary_go_table(binary))
            go_table_add_functions(binary_go_table(binary), table);
    }
}

void elf_symbols_load(struct symtab *table, struct binary *binary, struct binary *debug)
{
    elf_symbols_list(table, binary, debug);
    if (table->symbols.count)
        mark_folded(table);
    settle_labels(table);
    if (binary && binary->arch)
        add_plt(table, binary);
    symtab_sort(table);
}

static bool add_variables(struct symtab *table, const struct binary *binary, const char *section)
{
    struct elf_table symbols = elf_table_named(binary, section);
    GElf_Sym symbol;
    const char *name;
    for (size_t i = 1; (name = elf_table_get(&symbols, i, &symbol)); i++)
        if (*name && GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF)
            symtab_add(table, &(struct symbol){symbol.st_value, symbol.st_size, name,
                                               rank_of(&symbol, name)});
    return symbols.data;
}

void elf_data_load(struct symtab *table, struct symtab *functions, const struct binary *binary,
                   const struct binary *debug)
{
    if (!(debug && add_variables(table, debug, ".symtab")) &&
        !add_variables(table, binary, ".symtab"))
        add_variables(table, binary, ".dynsym");
    scoped(slots_deinit) struct slots slots = {0};
    if (!binary_section(binary, ".got", &slots.own))
        return;
    read_all_slots(&slots, functions, binary);
    for (u64 at = 0; at < MIN(slots.own.sh_size, binary_contents(binary).left); at += 4) {
        u32 index = map_get(&slots.index_by_address, slots.own.sh_addr + at);
        if (index == NO_ID)
            continue;
        const char *target = slots.names.items[index];
        autofree char *name = xasprintf("%.*s@got", (int)strcspn(target, "@"), target);
        symtab_add(table,
                   &(struct symbol){slots.own.sh_addr + at, 1, arena_strdup(&table->names, name)});
    }
}

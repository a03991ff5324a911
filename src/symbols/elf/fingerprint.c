#include "symbols/elf/fingerprint.h"

#include "base/interner.h"
#include "symbols/elf/table.h"

enum {
    SAMPLES_MAX = 32, // of a section, so that a large one is not read from disk for this alone
    SAMPLE_SIZE = 16 * KIB,
};

static u64 mix(u64 hash, u64 more)
{
    return hash_bytes((u64[]){hash, more}, 2 * sizeof hash);
}

static u64 add_part(u64 hash, const struct binary *binary, u64 address, u64 offset, u64 size)
{
    struct bytes part = bytes_range(binary_contents(binary), offset, size);
    bool sampled = binary->build_id.size && part.left > (u64)SAMPLES_MAX * SAMPLE_SIZE;
    u64 stride = sampled ? part.left / SAMPLES_MAX : part.left;
    hash = mix(mix(hash, address), size);
    for (u64 at = 0; at < part.left; at += stride)
        hash = mix(hash,
                   hash_bytes(part.at + at, MIN(sampled ? SAMPLE_SIZE : stride, part.left - at)));
    return hash;
}

u64 binary_fingerprint(const struct binary *binary)
{
    u64 hash = 0, wanted = binary->build_id.size ? SHF_EXECINSTR : SHF_ALLOC;
    u64 left = binary_contents(binary).left; // parts overlap only in a damaged file
    bool has_sections = false, has_code = false;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        has_sections = true;
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
            !(header.sh_flags & wanted) || header.sh_size > left)
            continue;
        left -= header.sh_size;
        has_code |= (header.sh_flags & SHF_EXECINSTR) != 0;
        hash = add_part(hash, binary, header.sh_addr, header.sh_offset, header.sh_size);
    }
    if (has_sections || binary->build_id.size)
        return has_code ? hash : 0;
    return hash_bytes(binary_contents(binary).at, left);
}

struct build_id fingerprint_as_id(u64 fingerprint)
{
    return build_id_of(&fingerprint, fingerprint ? sizeof fingerprint : 0);
}

// A hash of where its sections of code lie, which a debug file also says; or 0.
static u64 layout_of(const struct binary *binary)
{
    u64 hash = 0;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR && header.sh_size)
            hash += mix(header.sh_addr, header.sh_size);
    return hash;
}

// Adds a hash of the name and place of each function in its symbol table.
static void add_functions(struct map *functions, const struct binary *binary)
{
    struct elf_table table = elf_table_named(binary, ".symtab");
    GElf_Sym symbol;
    const char *name;
    for (size_t i = 1; (name = elf_table_get(&table, i, &symbol)); i++)
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_value)
            map_set(functions, mix(symbol.st_value, hash_bytes(name, strlen(name))), 0);
}

static bool has_its_functions(const struct binary *debug, const struct binary *binary)
{
    if (!binary_section(binary, ".symtab", NULL))
        return true;
    scoped(map_deinit) struct map functions = {0};
    add_functions(&functions, debug);
    size_t count = functions.count;
    add_functions(&functions, binary);
    return !count || functions.count == count;
}

static bool agree(u64 a, u64 b)
{
    return !a || !b || a == b;
}

bool binary_is_described_by(const struct binary *binary, const struct binary *debug)
{
    u64 code = binary_fingerprint(debug);
    return agree(layout_of(binary), layout_of(debug)) &&
           (!code || agree(binary_fingerprint(binary), code)) && has_its_functions(debug, binary);
}

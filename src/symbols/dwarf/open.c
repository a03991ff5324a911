#include "symbols/dwarf/open.h"

#include "base/buffer.h"
#include "base/parallel.h"
#include "base/unpacker.h"
#include "symbols/elf/unpack.h"

#include <endian.h>
#include <libdeflate.h>
#include <zstd.h>

enum {
    COMPRESSED_BY_ZSTD = 2,
    WORTH_THREADS = 256 * KIB,
};

// This is also the string table of the files that libdw is shown. The largest sections come first.
static const char section_names[DEBUG_SECTION_COUNT + 1][20] = {
    [DEBUG_INFO] = ".debug_info",         [DEBUG_LINE] = ".debug_line",
    [DEBUG_STR] = ".debug_str",           [DEBUG_ABBREV] = ".debug_abbrev",
    [DEBUG_LINE_STR] = ".debug_line_str", [DEBUG_STR_OFFSETS] = ".debug_str_offsets",
    [DEBUG_ADDR] = ".debug_addr",         [DEBUG_RANGES] = ".debug_ranges",
    [DEBUG_RNGLISTS] = ".debug_rnglists", [DEBUG_FRAME] = ".debug_frame",
    [DEBUG_LOC] = ".debug_loc",           [DEBUG_LOCLISTS] = ".debug_loclists",
    [DEBUG_CU_INDEX] = ".debug_cu_index",
};

// ---- Reading sections

struct stored_section {
    size_t index; // 0 if there is none
    struct bytes bytes;
    u32 method; // of compression, or 0
    u64 plain_size;
    u8 *copy; // inflated or relocated
    bool starved;
};

static struct stored_section describe_section(const struct binary *binary, Elf_Scn *section,
                                              const GElf_Shdr *header, bool is_zdebug)
{
    struct stored_section stored = {
        elf_ndxscn(section),
        bytes_range(binary_contents(binary), header->sh_offset, header->sh_size)};
    if (header->sh_flags & SHF_COMPRESSED) {
        bool wide = gelf_getclass(binary->elf) == ELFCLASS64;
        stored.method = get_u32(&stored.bytes) ?: UINT32_MAX;
        get_bytes(&stored.bytes, wide ? sizeof(u32) : 0);
        stored.plain_size = wide ? get_u64(&stored.bytes) : get_u32(&stored.bytes);
        get_bytes(&stored.bytes, wide ? sizeof(u64) : sizeof(u32));
    } else if (is_zdebug) {
        const u8 *head = get_bytes(&stored.bytes, strlen("ZLIB") + sizeof(u64));
        stored.method = ELFCOMPRESS_ZLIB;
        stored.plain_size = head ? be64toh(load_u64(head + strlen("ZLIB"))) : 0;
    }
    return stored;
}

static void find_sections(const struct binary *binary, u32 wanted, const char *suffix,
                          struct stored_section found[DEBUG_SECTION_COUNT])
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        // Groups hold units of types, which name no code.
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
            header.sh_flags & SHF_GROUP)
            continue;
        const char *name = binary_section_name(binary, &header) ?: "";
        bool is_zdebug = starts_with(name, ".zdebug_");
        for (int kind = 0; *name && kind < DEBUG_SECTION_COUNT; kind++) {
            const char *rest = name + 1 + is_zdebug, *stem = section_names[kind] + 1;
            if (wanted >> kind & 1 && starts_with(rest, stem) &&
                streq(rest + strlen(stem), kind == DEBUG_CU_INDEX ? "" : suffix))
                found[kind] = describe_section(binary, section, &header, is_zdebug);
        }
    }
}

static bool inflate_bytes(unsigned method, struct bytes packed, void *plain, size_t size)
{
    if (method == COMPRESSED_BY_ZSTD)
        return zstd_checked(ZSTD_decompress(plain, size, packed.at, packed.left)) == size;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater)
        out_of_memory();
    bool whole = method == ELFCOMPRESS_ZLIB &&
                 libdeflate_zlib_decompress(inflater, packed.at, packed.left, plain, size, NULL) ==
                     LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return whole;
}

// They are judged together, since a small one may rightly shrink to next to nothing.
static void refuse_bombs(struct stored_section sections[DEBUG_SECTION_COUNT])
{
    u64 packed = 0, plain = 0;
    for (int kind = 0; kind < DEBUG_SECTION_COUNT; kind++)
        packed += sections[kind].bytes.left;
    for (int kind = 0; kind < DEBUG_SECTION_COUNT; kind++) {
        u64 size = sections[kind].plain_size;
        if (is_bomb(packed, size) || is_bomb(packed, plain + size))
            bytes_fail(&sections[kind].bytes);
        else
            plain += size;
    }
}

static void inflate_section(void *sections, size_t index)
{
    struct stored_section *section = (struct stored_section *)sections + index;
    if (!section->method || section->bytes.overrun)
        return;
    section->copy = malloc(section->plain_size + 1); // a recorder can do without it
    section->starved = !section->copy;
    if (section->copy &&
        inflate_bytes(section->method, section->bytes, section->copy, section->plain_size))
        section->bytes = (struct bytes){section->copy, section->plain_size, section->bytes.swap};
    else
        bytes_fail(&section->bytes);
}

static size_t relocation_width(const struct binary *binary, unsigned type)
{
    if (binary->arch && binary->arch->elf_machine == EM_X86_64)
        return type == R_X86_64_64 ? 8 : type == R_X86_64_32 ? 4 : 0;
    return type == R_AARCH64_ABS64 ? 8 : type == R_AARCH64_ABS32 ? 4 : 0;
}

// In a module, what refers to code or to another section has yet to be filled in.
static void relocate(const struct binary *binary, struct stored_section *target, Elf_Scn *section,
                     const GElf_Shdr *header)
{
    Elf_Data *entries = elf_getdata(section, NULL);
    Elf_Data *symbols = elf_getdata(elf_getscn(binary->elf, header->sh_link), NULL);
    if (!target->copy)
        target->bytes.at = target->copy = xmemdup(target->bytes.at, target->bytes.left);
    GElf_Rela entry;
    GElf_Sym symbol;
    for (int i = 0; gelf_getrela(entries, i, &entry); i++) {
        size_t width = relocation_width(binary, GELF_R_TYPE(entry.r_info));
        if (bytes_range(target->bytes, entry.r_offset, width).overrun ||
            !gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol))
            continue;
        u64 value = binary_section_base(binary, symbol.st_shndx) + symbol.st_value + entry.r_addend;
        memcpy(target->copy + entry.r_offset, &value, width);
    }
}

static void relocate_sections(const struct binary *binary,
                              struct stored_section sections[DEBUG_SECTION_COUNT])
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA)
            for (int kind = 0; kind < DEBUG_SECTION_COUNT; kind++)
                if (sections[kind].bytes.left && sections[kind].index == header.sh_info)
                    relocate(binary, &sections[kind], section, &header);
}

// libdw takes the last string's NUL on trust.
static void drop_unended(struct bytes *strings)
{
    while (strings->left && strings->at[strings->left - 1])
        strings->left--;
}

static struct debug_sections read_sections(struct binary *binary, u32 wanted, const char *suffix)
{
    struct stored_section stored[DEBUG_SECTION_COUNT] = {0};
    find_sections(binary, wanted, suffix, stored);
    refuse_bombs(stored);
    if (stored[DEBUG_INFO].method && stored[DEBUG_INFO].plain_size >= WORTH_THREADS)
        parallel_for(DEBUG_SECTION_COUNT, inflate_section, stored);
    else
        for (int kind = 0; kind < DEBUG_SECTION_COUNT; kind++)
            inflate_section(stored, kind);
    if (binary->placed.count)
        relocate_sections(binary, stored);

    struct debug_sections sections;
    for (int kind = 0; kind < DEBUG_SECTION_COUNT; kind++) {
        binary->damaged |= stored[kind].bytes.overrun;
        binary->starved |= stored[kind].starved;
        sections.of[kind] = stored[kind].bytes;
        if (stored[kind].copy)
            vec_push(&binary->buffers, stored[kind].copy);
    }
    drop_unended(&sections.of[DEBUG_STR]);
    drop_unended(&sections.of[DEBUG_LINE_STR]);
    return sections;
}

struct debug_sections debug_sections_read(struct binary *binary, bool split)
{
    u32 unwanted = 1U << DEBUG_FRAME | 1U << DEBUG_LOC | 1U << DEBUG_LOCLISTS;
    return read_sections(binary, ~unwanted, split ? ".dwo" : "");
}

struct debug_sections debug_sections_read_with_variables(struct binary *binary)
{
    return read_sections(binary, ~(1U << DEBUG_FRAME), "");
}

// ---- Showing them to libdw

static void put_field(struct buffer *out, const GElf_Ehdr *like, u64 value, size_t size)
{
    bool is_big = like->e_ident[EI_DATA] == ELFDATA2MSB;
    for (size_t i = 0; i < size; i++)
        put_char(out, (char)(value >> 8 * (is_big ? size - 1 - i : i)));
}

// A file of that kind, with a section for each of those that are there. All hold only the names.
static struct buffer make_view(const GElf_Ehdr *like, const struct debug_sections *sections)
{
    autovec u32_vec names = {0}; // their offsets, after those of the null section and the table
    vec_push(&names, 0);
    vec_push(&names, sizeof section_names - 1);
    for (u32 kind = 0; kind < DEBUG_CU_INDEX; kind++)
        if (sections->of[kind].left)
            vec_push(&names, kind * (u32)sizeof *section_names);
    bool wide = like->e_ident[EI_CLASS] == ELFCLASS64;
    u64 word = wide ? sizeof(u64) : sizeof(u32);
    u64 head = wide ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr);
    u64 entry = wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr), table = head + names.count * entry;
    // clang-format off
    const u64 header[][2] = { // the value and the size of each field
        {like->e_type, 2}, {like->e_machine, 2}, {EV_CURRENT, 4}, {0, word}, {0, word}, {head, word},
        {like->e_flags, 4}, {head, 2}, {0, 2}, {0, 2}, {entry, 2}, {names.count, 2}, {1, 2}};
    // clang-format on
    struct buffer view = {0};
    put_bytes(&view, like->e_ident, EI_NIDENT);
    for (size_t i = 0; i < ARRAY_SIZE(header); i++)
        put_field(&view, like, header[i][0], header[i][1]);
    put_repeated(&view, 0, (ptrdiff_t)entry);
    for (size_t i = 1; i < names.count; i++) {
        put_field(&view, like, names.items[i], 4);
        put_field(&view, like, i == 1 ? SHT_STRTAB : SHT_PROGBITS, 4);
        put_repeated(&view, 0, 2 * (ptrdiff_t)word); // flags and address
        put_field(&view, like, table, word);
        put_field(&view, like, sizeof section_names, word);
        put_repeated(&view, 0, 8 + 2 * (ptrdiff_t)word); // link, info, alignment and entry size
    }
    put_bytes(&view, section_names, sizeof section_names);
    return view;
}

// Older versions of libdw ask for a section's data and newer ones for its raw data, which only a
// section that was read from a file has.
static bool lend_bytes(Elf_Scn *section, struct bytes contents)
{
    Elf_Data *both[] = {elf_getdata(section, NULL), elf_rawdata(section, NULL)};
    for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
        if (!both[i])
            return false;
        both[i]->d_buf = (void *)contents.at;
        both[i]->d_size = contents.left;
    }
    return true;
}

Dwarf *dwarf_over(struct binary *binary, const struct debug_sections *sections)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(binary->elf, &header))
        out_of_memory(); // it has been read before, so nothing else can go wrong
    struct buffer file = make_view(&header, sections);
    vec_push(&binary->buffers, file.data);
    Elf *view = *vec_push(&binary->views, elf_memory(file.data, file.size));
    bool made = view;
    size_t index = 2;
    for (int kind = 0; made && kind < DEBUG_CU_INDEX; kind++)
        if (sections->of[kind].left)
            made = lend_bytes(elf_getscn(view, index++), sections->of[kind]);
    Dwarf *dwarf = made ? dwarf_begin_elf(view, DWARF_C_READ, NULL) : NULL;
    check_elf_memory();
    if (dwarf)
        dwarf_new_oom_handler(dwarf, (Dwarf_OOM)out_of_memory);
    return dwarf;
}

Dwarf *dwarf_open_shared(struct binary *shared)
{
    struct debug_sections sections = debug_sections_read(shared, false);
    // libdw refuses a file that has only strings, as this one may.
    static const u32 no_frames = 0;
    sections.of[DEBUG_FRAME] = bytes_of(&no_frames, sizeof no_frames);
    return dwarf_over(shared, &sections);
}

Dwarf *dwarf_open_frames(struct binary *binary)
{
    struct debug_sections sections = read_sections(binary, 1U << DEBUG_FRAME, "");
    return dwarf_over(binary, &sections);
}

#include "symbols/dwarf_open.h"

#include "base/parallel.h"

#include <libdeflate.h>
#include <zstd.h>

enum {
    COMPRESSED_BY_ZSTD = 2,
    RATIO_MOST = 1100, // a little over what deflate can do, and far over what DWARF allows
};

struct packed_section {
    Elf_Scn *section;
    GElf_Shdr header;
    GElf_Chdr compression;
    Elf_Data *data;
    void *plain; // NULL if it cannot or need not be inflated
};

static bool is_needed(const char *name)
{
    static const char *const unneeded[] = {"loc", "mac", "pub", "gnu_pub", "names", "aranges"};
    for (size_t i = 0; i < ARRAY_SIZE(unneeded); i++)
        if (starts_with(name + strlen(".debug_"), unneeded[i]))
            return false;
    return true;
}

static bool inflate_bytes(unsigned method, const void *packed, size_t size, void *plain,
                          size_t plain_size)
{
    if (method == COMPRESSED_BY_ZSTD)
        return ZSTD_decompress(plain, plain_size, packed, size) == plain_size;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool whole = inflater && method == ELFCOMPRESS_ZLIB &&
                 libdeflate_zlib_decompress(inflater, packed, size, plain, plain_size, NULL) ==
                     LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return whole;
}

struct inflation {
    VEC(struct packed_section) sections;
    size_t header_size;
};

static void inflate_section(void *context, size_t index)
{
    struct inflation *inflation = context;
    struct packed_section *packed = &inflation->sections.items[index];
    if (!packed->data || packed->data->d_size < inflation->header_size)
        return;
    size_t size = packed->data->d_size - inflation->header_size;
    if (packed->compression.ch_size > KIB + RATIO_MOST * size)
        return;
    autofree void *plain = malloc(packed->compression.ch_size + 1);
    if (plain && inflate_bytes(packed->compression.ch_type,
                               (const char *)packed->data->d_buf + inflation->header_size, size,
                               plain, packed->compression.ch_size))
        packed->plain = take(plain);
}

static void replace_section(struct binary *binary, struct packed_section *packed)
{
    packed->header.sh_flags &= ~(u64)SHF_COMPRESSED;
    if (packed->plain) {
        vec_push(&binary->buffers, packed->plain);
        packed->data->d_buf = packed->plain;
        packed->data->d_size = packed->compression.ch_size;
        packed->data->d_type = ELF_T_BYTE;
    } else {
        packed->header.sh_type = SHT_NOBITS;
    }
    gelf_update_shdr(packed->section, &packed->header);
}

static void inflate_sections(struct binary *binary)
{
    struct inflation inflation = {.header_size =
                                      gelf_fsize(binary->elf, ELF_T_CHDR, 1, EV_CURRENT)};
    size_t names = 0;
    elf_getshdrstrndx(binary->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        struct packed_section packed = {.section = section};
        if (!gelf_getshdr(section, &packed.header) || !(packed.header.sh_flags & SHF_COMPRESSED))
            continue;
        const char *name = elf_strptr(binary->elf, names, packed.header.sh_name);
        if (!name || !starts_with(name, ".debug_"))
            continue;
        if (is_needed(name) && gelf_getchdr(section, &packed.compression))
            packed.data = elf_getdata(section, NULL);
        vec_push(&inflation.sections, packed);
    }
    parallel_for(inflation.sections.count, inflate_section, &inflation);
    vec_each (packed, &inflation.sections)
        replace_section(binary, packed);
    vec_free(&inflation.sections);
}

Dwarf *dwarf_open(struct binary *binary)
{
    inflate_sections(binary);
    return dwarf_begin_elf(binary->elf, DWARF_C_READ, NULL);
}

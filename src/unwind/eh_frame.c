#include "unwind/eh_frame.h"

// ---- Terminators

// Returns whether any entry follows a terminator.
static bool cover_terminators(u8 *section, size_t size)
{
    bool has_covered = false, hid_entries = false;
    u8 *previous = NULL;
    for (struct bytes rest = bytes_of(section, size); rest.left >= sizeof(u32);) {
        u8 *entry = section + (size - rest.left);
        u32 length = get_u32(&rest);
        if (length) {
            get_bytes(&rest, length);
            hid_entries |= has_covered;
            previous = entry;
        } else if (previous) {
            length = entry - previous;
            memcpy(previous, &length, sizeof length);
            has_covered = true;
        }
    }
    return hid_entries;
}

void mended_eh_frame_init(struct mended_eh_frame *mended, const struct binary *binary)
{
    Elf_Scn *section = binary_section(binary, ".eh_frame", NULL);
    struct bytes file = binary_contents(binary), stored = binary_section_bytes(binary, ".eh_frame");
    if (!section || !stored.left)
        return;
    mended->bytes = xmemdup(stored.at, stored.left);
    if (!cover_terminators(mended->bytes, stored.left))
        return;
    mended->elf = elf_memory((char *)file.at, file.left);
    Elf_Data *data = elf_rawdata(elf_getscn(mended->elf, elf_ndxscn(section)), NULL);
    if (data && data->d_size == stored.left) {
        data->d_buf = mended->bytes;
        mended->cfi = dwarf_getcfi_elf(mended->elf);
    }
}

void mended_eh_frame_deinit(struct mended_eh_frame *mended)
{
    dwarf_cfi_end(mended->cfi);
    elf_end(mended->elf);
    free(mended->bytes);
}

// ---- A late index

#define SECTION_NAMES "\0.eh_frame_hdr\0.eh_frame"

struct swapped_sections {
    Elf64_Ehdr header;
    Elf64_Shdr none, index, entries, names;
    char text[sizeof SECTION_NAMES];
};

// The made-up sections lie on the names, until they are given their true bytes.
static Elf64_Shdr made_up_section(u32 name, u32 type, u64 address)
{
    return (Elf64_Shdr){.sh_name = name,
                        .sh_type = type,
                        .sh_addr = address,
                        .sh_offset = offsetof(struct swapped_sections, text),
                        .sh_size = sizeof SECTION_NAMES};
}

static bool give_bytes(Elf *elf, size_t section, struct bytes bytes)
{
    Elf_Data *data = elf_rawdata(elf_getscn(elf, section), NULL);
    if (data) {
        data->d_buf = (void *)bytes.at;
        data->d_size = bytes.left;
    }
    return data && bytes.left;
}

Dwarf_CFI *indexed_eh_frame_open(struct indexed_eh_frame *indexed, const struct binary *binary)
{
    GElf_Shdr index, entries;
    Elf_Scn *late = binary_section(binary, ".eh_frame_hdr", &index);
    Elf_Scn *early = binary_section(binary, ".eh_frame", &entries);
    const Elf64_Ehdr *real = elf64_getehdr(binary->elf);
    if (!late || !early || elf_ndxscn(late) < elf_ndxscn(early) || !real ||
        real->e_ident[EI_DATA] != ELFDATA2LSB)
        return NULL;
    struct swapped_sections file = {
        .header = {.e_type = real->e_type,
                   .e_machine = real->e_machine,
                   .e_version = EV_CURRENT,
                   .e_shoff = offsetof(struct swapped_sections, none),
                   .e_ehsize = sizeof(Elf64_Ehdr),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 4,
                   .e_shstrndx = 3},
        .index = made_up_section(1, SHT_PROGBITS, index.sh_addr),
        .entries = made_up_section(1 + sizeof ".eh_frame_hdr", SHT_PROGBITS, entries.sh_addr),
        .names = made_up_section(0, SHT_STRTAB, 0),
        .text = SECTION_NAMES,
    };
    memcpy(file.header.e_ident, real->e_ident, EI_NIDENT);
    indexed->file = xmemdup(&file, sizeof file);
    indexed->elf = elf_memory((char *)indexed->file, sizeof file);
    return give_bytes(indexed->elf, 1, binary_section_bytes(binary, ".eh_frame_hdr")) &&
                   give_bytes(indexed->elf, 2, binary_section_bytes(binary, ".eh_frame"))
               ? dwarf_getcfi_elf(indexed->elf)
               : NULL;
}

void indexed_eh_frame_deinit(struct indexed_eh_frame *indexed)
{
    elf_end(indexed->elf);
    free(indexed->file);
}

#include "symbols/binary.h"

#include "base/file.h"

#include <dwarf.h>

const char *const plt_section_names[] = {".plt", ".plt.sec", ".plt.got", ".iplt", NULL};

static struct bytes whole_file(const struct binary *binary)
{
    size_t size = 0;
    const char *contents = elf_rawfile(binary->elf, &size);
    struct bytes bytes = bytes_of(contents, contents ? size : 0);
    bytes.swap = bytes.left > EI_DATA && contents[EI_DATA] == ELFDATA2MSB;
    return bytes;
}

static void read_segments(struct binary *binary)
{
    size_t count = 0;
    elf_getphdrnum(binary->elf, &count);
    GElf_Phdr header;
    for (size_t i = 0; i < count && gelf_getphdr(binary->elf, (int)i, &header); i++) {
        if (header.p_type == PT_LOAD)
            vec_push(&binary->segments,
                     (struct segment){header.p_offset, header.p_vaddr, header.p_filesz});
        else if (header.p_type == PT_NOTE && !binary->build_id.size)
            binary->build_id = build_id_from_notes(
                bytes_range(whole_file(binary), header.p_offset, header.p_filesz));
    }
}

static struct binary *describe(struct binary *binary)
{
    GElf_Ehdr header;
    if (!binary->elf || elf_kind(binary->elf) != ELF_K_ELF || !gelf_getehdr(binary->elf, &header)) {
        binary_destroy(binary);
        return NULL;
    }
    binary->arch = arch_by_elf_machine(header.e_machine);
    binary->entry = header.e_entry;
    // The section comes first: a debug file's program headers describe the file it was cut from.
    binary->build_id = build_id_from_notes(binary_section_bytes(binary, ".note.gnu.build-id"));
    read_segments(binary);
    return binary;
}

static struct binary *binary_create(int fd, const char *path)
{
    elf_version(EV_CURRENT);
    struct binary binary = {.path = xstrdup(path), .fd = fd};
    return xmemdup(&binary, sizeof binary);
}

struct binary *binary_from_fd(int fd, const char *path)
{
    if (fd < 0)
        return NULL;
    struct binary *binary = binary_create(fd, path);
    // A private mapping, because section headers are rewritten as sections are inflated.
    if (fstat(fd, &binary->status) == 0)
        binary->elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    return describe(binary);
}

struct binary *binary_open(const char *path)
{
    return binary_from_fd(open_regular(path), path);
}

struct binary *binary_from_memory(void *data, size_t size, const char *name)
{
    struct binary *binary = binary_create(-1, name);
    vec_push(&binary->buffers, data);
    binary->elf = elf_memory(data, size);
    return describe(binary);
}

void binary_destroy(struct binary *binary)
{
    if (!binary)
        return;
    elf_end(binary->elf);
    close_fd(&binary->fd);
    vec_each (buffer, &binary->buffers)
        free(*buffer);
    vec_free(&binary->buffers);
    vec_free(&binary->segments);
    free(binary->path);
    free(binary);
}

bool binary_link_address(const struct binary *binary, u64 offset, u64 *link_address)
{
    vec_each (segment, &binary->segments) {
        *link_address = offset - segment->offset + segment->link_address;
        if (offset - segment->offset < segment->size)
            return true;
    }
    return false;
}

struct bytes binary_bytes_at(const struct binary *binary, u64 link_address)
{
    vec_each (segment, &binary->segments) {
        u64 within = link_address - segment->link_address;
        if (within < segment->size)
            return bytes_range(whole_file(binary), segment->offset + within,
                               segment->size - within);
    }
    return (struct bytes){.overrun = true};
}

Elf_Scn *binary_section(const struct binary *binary, const char *name, GElf_Shdr *header)
{
    GElf_Shdr unwanted;
    header = header ?: &unwanted;
    size_t names;
    if (elf_getshdrstrndx(binary->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS)
            continue;
        const char *its_name = elf_strptr(binary->elf, names, header->sh_name);
        if (its_name && streq(its_name, name))
            return section;
    }
    return NULL;
}

struct bytes binary_section_bytes(const struct binary *binary, const char *name)
{
    GElf_Shdr header;
    if (!binary_section(binary, name, &header))
        return (struct bytes){.overrun = true};
    return bytes_range(whole_file(binary), header.sh_offset, header.sh_size);
}

bool binary_has_dwarf(const struct binary *binary)
{
    return binary_section(binary, ".debug_info", NULL) ||
           binary_section(binary, ".zdebug_info", NULL);
}

bool binary_in_plt(const struct binary *binary, u64 link_address)
{
    GElf_Shdr header;
    for (const char *const *name = plt_section_names; *name; name++)
        if (binary_section(binary, *name, &header) &&
            link_address - header.sh_addr < header.sh_size)
            return true;
    return false;
}

// The link address of .eh_frame_hdr, or 0. Its program header outlives the section headers.
static u64 unwind_index_address(const struct binary *binary)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(binary->elf, i, &header); i++)
        if (header.p_type == PT_GNU_EH_FRAME)
            return header.p_vaddr;
    return 0;
}

bool binary_unwind_range(const struct binary *binary, u64 link_address, u64 *start, u64 *size)
{
    // Every linker writes this form: pairs of 32-bit distances to a function and to its FDE.
    static const u8 usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                               DW_EH_PE_datarel | DW_EH_PE_sdata4};
    u64 base = unwind_index_address(binary);
    struct bytes index = binary_bytes_at(binary, base);
    const u8 *form = get_bytes(&index, sizeof usual);
    get_u32(&index);
    struct {
        size_t count;
        const struct __attribute__((packed)) {
            i32 function, fde;
        } * items;
    } table = {.count = get_u32(&index)};
    table.items = get_array(&index, table.count, sizeof *table.items);
    if (!base || index.overrun || index.swap || memcmp(form, usual, sizeof usual) != 0)
        return false;
    size_t after = vec_upper_bound(&table, function, (i64)(link_address - base));
    if (after == 0)
        return false;
    *start = base + table.items[after - 1].function;
    struct bytes fde = binary_bytes_at(binary, base + table.items[after - 1].fde);
    get_bytes(&fde, 3 * sizeof(u32)); // its length, its CIE and its start
    *size = get_u32(&fde);
    return link_address - *start < *size;
}

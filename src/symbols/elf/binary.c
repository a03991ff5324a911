#include "symbols/elf/binary.h"

#include "base/file.h"
#include "symbols/elf/table.h"
#include "symbols/elf/unpack.h"

#include <elfutils/libdw.h>
#include <errno.h>
#include <unistd.h>

const char *const plt_section_names[] = {".plt", ".plt.sec", ".plt.got", ".iplt", NULL};

// Neither library publishes its error numbers. Their texts are never translated here.
void check_elf_memory(void)
{
    if (streq(elf_errmsg(0) ?: "", "out of memory") ||
        streq(dwarf_errmsg(0) ?: "", "out of memory"))
        out_of_memory();
}

struct bytes binary_contents(const struct binary *binary)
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
            vec_push(&binary->segments, (struct segment){header.p_offset, header.p_vaddr,
                                                         header.p_filesz, header.p_flags & PF_X});
        else if (header.p_type == PT_NOTE && !binary->build_id.size)
            binary->build_id = build_id_from_notes(
                bytes_range(binary_contents(binary), header.p_offset, header.p_filesz));
    }
}

// The kernel puts a module's sections of code one after another, apart from those it discards
// once the module has started.
static void lay_out_module(struct binary *binary)
{
    u64 next = MODULE_LINK_ADDRESS;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
            starts_with(binary_section_name(binary, &header) ?: "", ".init"))
            continue;
        u64 alignment = header.sh_addralign ?: 1;
        next = ALIGN_UP(next, alignment);
        vec_extend(&binary->placed, elf_ndxscn(section) + 1, 0);
        *vec_last(&binary->placed) = next;
        vec_push(&binary->segments, (struct segment){header.sh_offset, next, header.sh_size, true});
        next += header.sh_size;
    }
}

static bool has_sound_sections(const struct binary *binary, const GElf_Ehdr *file)
{
    size_t count = 0;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section)); count++)
        if (!gelf_getshdr(section, &header) || !binary_section_name(binary, &header) ||
            (header.sh_type != SHT_NOBITS &&
             bytes_range(binary_contents(binary), header.sh_offset, header.sh_size).overrun))
            return false;
    return count || !file->e_shoff;
}

// libelf inflates a table of strings, whatever its size, as soon as one is asked for.
static bool has_bomb_of_strings(const struct binary *binary)
{
    u64 packed = 0, plain = 0, size = binary_contents(binary).left;
    GElf_Shdr header;
    GElf_Chdr packing;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_STRTAB ||
            !gelf_getchdr(section, &packing))
            continue;
        packed = MIN(packed + header.sh_size, size);
        if (__builtin_add_overflow(plain, packing.ch_size, &plain) || is_bomb(packed, plain))
            return true;
    }
    return false;
}

static struct binary *describe(struct binary *binary)
{
    GElf_Ehdr header;
    if (!binary->elf || elf_kind(binary->elf) != ELF_K_ELF || !gelf_getehdr(binary->elf, &header) ||
        has_bomb_of_strings(binary)) {
        check_elf_memory();
        binary_destroy(binary);
        errno = ENOEXEC;
        return NULL;
    }
    binary->arch = arch_by_elf_machine(header.e_machine);
    binary->entry = header.e_entry;
    binary->damaged = !has_sound_sections(binary, &header);
    // The section comes first: a debug file's program headers describe the file it was cut from.
    binary->build_id = build_id_from_notes(binary_section_bytes(binary, ".note.gnu.build-id"));
    if (header.e_type == ET_REL)
        lay_out_module(binary);
    else
        read_segments(binary);
    check_elf_memory();
    return binary;
}

static struct binary *binary_create(const char *path)
{
    elf_version(EV_CURRENT);
    struct binary binary = {.path = xstrdup(path)};
    return xmemdup(&binary, sizeof binary);
}

struct binary *binary_from_fd(int fd, const char *path)
{
    if (fd < 0)
        return NULL;
    struct binary *binary = binary_create(path);
    errno = 0;
    if (fstat(fd, &binary->status) == 0)
        binary->elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    // libelf carries on silently if it cannot map the file, which must then be read whole.
    bool is_starved = elf_cntl(binary->elf, ELF_C_FDREAD) != 0 && errno == ENOMEM;
    elf_cntl(binary->elf, ELF_C_FDDONE);
    close_fd(&fd);
    if (!is_starved)
        return describe(binary);
    binary_destroy(binary);
    elf_errno(); // which clears it
    errno = ENOMEM;
    return NULL;
}

struct binary *binary_open(const char *path)
{
    return binary_from_fd(open_regular(path), path);
}

struct binary *binary_from_memory(void *data, size_t size, const char *name)
{
    struct binary *binary = binary_create(name);
    vec_push(&binary->buffers, data);
    binary->elf = size >= sizeof(Elf64_Ehdr) ? elf_memory(data, size) : NULL;
    return describe(binary);
}

struct binary *binary_read(const char *path)
{
    autoclose int fd = open_regular(path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return NULL;
    autobuffer struct buffer stored = {0}, plain = {0};
    buffer_reserve(&stored, MIN((size_t)status.st_size, UNPACKED_MAX) + 8 * KIB);
    if ((errno = read_all(fd, &stored, UNPACKED_MAX)))
        return NULL;
    struct buffer *contents = unpack(bytes_of(stored.data, stored.size), &plain) ? &plain : &stored;
    size_t size = contents->size;
    struct binary *binary = binary_from_memory(buffer_take(contents), size, path);
    if (binary)
        binary->status = status;
    return binary;
}

struct omission {
    u64 start, end;
    u64 type_at; // the offset of its header's sh_type
};

typedef VEC(struct omission) omission_vec;

// Lists the sections of debug data in the order of the file. Nothing is mapped, since the file may
// be cut at any moment.
static void find_omissions(int fd, u64 size, omission_vec *omissions)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Ehdr file;
    GElf_Shdr header;
    size_t names;
    bool is_elf = elf && gelf_getehdr(elf, &file) && elf_getshdrstrndx(elf, &names) == 0 &&
                  gelf_getshdr(elf_getscn(elf, names), &header) &&
                  !(header.sh_flags & SHF_COMPRESSED) && file.e_shoff < size;
    for (Elf_Scn *section = NULL; is_elf && (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        u64 type_at =
            file.e_shoff + elf_ndxscn(section) * file.e_shentsize + offsetof(GElf_Shdr, sh_type);
        if (name && starts_with(name, ".debug_") && !streq(name, ".debug_frame") &&
            header.sh_type == SHT_PROGBITS && !(header.sh_flags & SHF_ALLOC) &&
            header.sh_offset >= (omissions->count ? vec_last(omissions)->end : 0) &&
            header.sh_offset <= size && header.sh_size <= size - header.sh_offset &&
            type_at + sizeof header.sh_type <= size)
            vec_push(omissions, (struct omission){header.sh_offset,
                                                  header.sh_offset + header.sh_size, type_at});
    }
    elf_end(elf);
}

struct binary *binary_read_lean(const char *path, size_t *size)
{
    autoclose int fd = open_regular(path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return NULL;
    u64 whole = *size = status.st_size;
    autovec omission_vec omissions = {0};
    find_omissions(fd, whole, &omissions);
    if (!omissions.count)
        return binary_read(path);
    autofree char *contents = xcalloc(whole, 1); // whose pages take no memory until they are used
    for (size_t i = 0, at = 0; i <= omissions.count; i++) {
        struct omission next =
            i < omissions.count ? omissions.items[i] : (struct omission){whole, whole};
        if (pread(fd, contents + at, next.start - at, (off_t)at) != (ssize_t)(next.start - at))
            return binary_read(path);
        *size -= next.end - next.start;
        at = next.end;
    }
    vec_each (omission, &omissions)
        memcpy(contents + omission->type_at, &(GElf_Word){SHT_NOBITS}, sizeof(GElf_Word));
    struct binary *binary = binary_from_memory(take(contents), whole, path);
    if (binary)
        binary->status = status;
    return binary;
}

void binary_destroy(struct binary *binary)
{
    if (!binary)
        return;
    vec_each (view, &binary->views)
        elf_end(*view);
    elf_end(binary->elf);
    vec_each (buffer, &binary->buffers)
        free(*buffer);
    vec_free(&binary->views);
    vec_free(&binary->buffers);
    vec_free(&binary->ranges);
    vec_free(&binary->placed);
    vec_free(&binary->segments);
    free(binary->path);
    free(binary);
}

bool segments_link_address(const segment_vec *segments, file_offset offset, link_addr *link_address)
{
    vec_each (segment, segments) {
        *link_address = offset - segment->offset + segment->link_address;
        if (offset - segment->offset < segment->size)
            return true;
    }
    return false;
}

bool binary_link_address(const struct binary *binary, file_offset offset, link_addr *link_address)
{
    return segments_link_address(&binary->segments, offset - binary->base, link_address);
}

struct bytes binary_bytes_at(const struct binary *binary, link_addr link_address)
{
    vec_each (segment, &binary->segments) {
        u64 within = link_address - segment->link_address;
        if (within < segment->size)
            return bytes_range(binary_contents(binary), segment->offset + within,
                               segment->size - within);
    }
    return (struct bytes){.overrun = true};
}

const char *binary_section_name(const struct binary *binary, const GElf_Shdr *header)
{
    size_t names;
    return elf_getshdrstrndx(binary->elf, &names) == 0
               ? elf_strptr(binary->elf, names, header->sh_name)
               : NULL;
}

Elf_Scn *binary_section(const struct binary *binary, const char *name, GElf_Shdr *header)
{
    GElf_Shdr unwanted;
    header = header ?: &unwanted;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS)
            continue;
        const char *its_name = binary_section_name(binary, header);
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
    return bytes_range(binary_contents(binary), header.sh_offset, header.sh_size);
}

bool binary_has_dwarf(const struct binary *binary)
{
    return binary_section(binary, ".debug_info", NULL) ||
           binary_section(binary, ".zdebug_info", NULL);
}

u64 binary_section_base(const struct binary *binary, size_t section)
{
    return section < binary->placed.count ? binary->placed.items[section] : 0;
}

static GElf_Sym symbol_in(const struct binary *binary, const char *section, const char *wanted)
{
    struct elf_table table = elf_table_named(binary, section);
    GElf_Sym symbol;
    const char *name;
    for (size_t i = 1; (name = elf_table_get(&table, i, &symbol)); i++)
        if (symbol.st_shndx != SHN_UNDEF && streq(name, wanted))
            return symbol;
    return (GElf_Sym){0};
}

GElf_Sym binary_symbol(const struct binary *binary, const char *wanted)
{
    GElf_Sym exported = symbol_in(binary, ".dynsym", wanted);
    return exported.st_shndx != SHN_UNDEF ? exported : symbol_in(binary, ".symtab", wanted);
}

bool binary_exports(const struct binary *binary, const char *wanted)
{
    return symbol_in(binary, ".dynsym", wanted).st_shndx != SHN_UNDEF;
}

u64 binary_symbol_address(const struct binary *binary, const char *wanted)
{
    return binary_symbol(binary, wanted).st_value;
}

bool binary_in_plt(const struct binary *binary, link_addr link_address)
{
    GElf_Shdr header;
    for (const char *const *name = plt_section_names; *name; name++)
        if (binary_section(binary, *name, &header) &&
            link_address - header.sh_addr < header.sh_size)
            return true;
    return false;
}

#include "symbols/jit/elf.h"

#include <dwarf.h>
#include <elf.h>

enum section {
    TEXT = 1,
    NOTE,
    SYMBOLS,
    STRINGS,
    ABBREVIATIONS,
    UNITS,
    LINES,
    FRAMES,
    FRAMES_HEADER,
    SECTION_COUNT
};

enum {
    DWARF_VERSION = 4,
    FRAMED_CODE_MAX = 16 * MIB
};

struct maker {
    struct buffer *out;
    const struct jit_code *code;
    struct buffer strings;
    Elf64_Shdr sections[SECTION_COUNT];
};

static u32 add_string(struct maker *maker, const char *text)
{
    u32 offset = maker->strings.size;
    put_cstring(&maker->strings, text);
    return offset;
}

static Elf64_Shdr *begin_section(struct maker *maker, enum section index, const char *name,
                                 u32 type)
{
    put_alignment(maker->out, 0, sizeof(u64));
    maker->sections[index] = (Elf64_Shdr){.sh_name = add_string(maker, name),
                                          .sh_type = type,
                                          .sh_offset = maker->out->size,
                                          .sh_addralign = type == SHT_NOTE ? 4 : 1};
    return &maker->sections[index];
}

static void end_section(struct maker *maker, Elf64_Shdr *section)
{
    section->sh_size = maker->out->size - section->sh_offset;
}

// Fills in the u32 at `offset` with the number of bytes that follow it.
static void end_length(struct buffer *out, size_t offset)
{
    u32 length = out->size - offset - sizeof length;
    memcpy(out->data + offset, &length, sizeof length);
}

static void put_signed_varint(struct buffer *out, i64 value)
{
    for (; value < -64 || value > 63; value >>= 7)
        put_char(out, (char)(value | 0x80));
    put_char(out, (char)(value & 0x7f));
}

static void put_text_section(struct maker *maker, const struct buffer *instructions)
{
    Elf64_Shdr *text =
        begin_section(maker, TEXT, ".text", instructions->size ? SHT_PROGBITS : SHT_NOBITS);
    text->sh_flags = SHF_ALLOC | SHF_EXECINSTR;
    text->sh_addr = JIT_ELF_TEXT;
    text->sh_size = maker->code->size;
    put_bytes(maker->out, instructions->data, instructions->size);
}

static void put_loaded(struct maker *maker, enum section index, const char *name, const u8 *data,
                       size_t size)
{
    maker->sections[index] = (Elf64_Shdr){.sh_name = add_string(maker, name),
                                          .sh_type = SHT_PROGBITS,
                                          .sh_flags = SHF_ALLOC,
                                          .sh_addr = maker->out->size,
                                          .sh_offset = maker->out->size,
                                          .sh_size = size,
                                          .sh_addralign = 1};
    put_bytes(maker->out, data, size);
}

// The data finds the code by its distance, so the code's room is kept even without its bytes.
static void put_frames(struct maker *maker, const struct jit_unwind *unwind)
{
    size_t size = unwind->size - unwind->header_size;
    put_repeated(maker->out, 0, (ptrdiff_t)(JIT_ELF_TEXT + maker->code->size - maker->out->size));
    put_alignment(maker->out, 0, sizeof(u64));
    put_loaded(maker, FRAMES, ".eh_frame", unwind->data, size);
    put_loaded(maker, FRAMES_HEADER, ".eh_frame_hdr", unwind->data + size, unwind->header_size);
}

static void put_symbol(struct maker *maker)
{
    Elf64_Sym symbols[2] = {[1] = {.st_name = add_string(maker, maker->code->name),
                                   .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                   .st_shndx = TEXT,
                                   .st_value = JIT_ELF_TEXT,
                                   .st_size = maker->code->size}};
    Elf64_Shdr *table = begin_section(maker, SYMBOLS, ".symtab", SHT_SYMTAB);
    table->sh_link = STRINGS;
    table->sh_info = 1;
    table->sh_entsize = sizeof *symbols;
    put_bytes(maker->out, symbols, sizeof symbols);
    end_section(maker, table);
}

static void put_unit(struct maker *maker)
{
    // clang-format off
    static const u8 abbreviation[] = {
        1, DW_TAG_compile_unit, DW_CHILDREN_no,
        DW_AT_stmt_list, DW_FORM_sec_offset,
        DW_AT_low_pc, DW_FORM_addr,
        DW_AT_high_pc, DW_FORM_data4,
        DW_AT_name, DW_FORM_string,
        0, 0, 0,
    };
    // clang-format on
    struct buffer *out = maker->out;
    Elf64_Shdr *section = begin_section(maker, ABBREVIATIONS, ".debug_abbrev", SHT_PROGBITS);
    put_bytes(out, abbreviation, sizeof abbreviation);
    end_section(maker, section);

    section = begin_section(maker, UNITS, ".debug_info", SHT_PROGBITS);
    put_u32(out, 0);
    put_u16(out, DWARF_VERSION);
    put_u32(out, 0); // where its abbreviations start
    put_bytes(out, (u8[]){sizeof(u64), 1}, 2);
    put_u32(out, 0);
    put_u64(out, JIT_ELF_TEXT);
    put_u32(out, maker->code->size);
    put_cstring(out, maker->code->lines[0].file ?: "");
    end_length(out, section->sh_offset);
    end_section(maker, section);
}

static void put_line_header(struct buffer *out, const struct interner *files)
{
    // Instruction sizes, is_stmt, line base and range, and then the operands of each opcode.
    static const u8 parameters[] = {1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1};
    put_u16(out, DWARF_VERSION);
    size_t length_at = out->size;
    put_u32(out, 0);
    put_bytes(out, parameters, sizeof parameters);
    put_char(out, 0); // no directories
    vec_each (file, &files->entries) {
        put_cstring(out, file->data);
        put_repeated(out, 0, 3); // its directory, time and size
    }
    put_char(out, 0);
    end_length(out, length_at);
}

static void put_line_rows(struct buffer *out, const struct jit_code *code, struct interner *files)
{
    put_bytes(out, (u8[]){0, 1 + sizeof(u64), DW_LNE_set_address}, 3);
    put_u64(out, JIT_ELF_TEXT);
    u32 offset = 0, number = 1;
    for (u32 i = 0; i < code->line_count && code->lines[i].offset < code->size; i++) {
        const struct jit_line *line = &code->lines[i];
        u32 step = i ? line->offset - offset : 0;
        put_char(out, DW_LNS_set_file);
        put_varint(out, intern(files, line->file ?: "?") + 1);
        put_char(out, DW_LNS_advance_pc);
        put_varint(out, step);
        put_char(out, DW_LNS_advance_line);
        put_signed_varint(out, (i64)line->line - number);
        put_char(out, DW_LNS_copy);
        offset += step;
        number = line->line;
    }
    put_char(out, DW_LNS_advance_pc);
    put_varint(out, code->size - offset);
    put_bytes(out, (u8[]){0, 1, DW_LNE_end_sequence}, 3);
}

static void put_lines(struct maker *maker)
{
    scoped(interner_deinit) struct interner files = {0};
    autobuffer struct buffer rows = {0};
    put_line_rows(&rows, maker->code, &files);
    Elf64_Shdr *section = begin_section(maker, LINES, ".debug_line", SHT_PROGBITS);
    put_u32(maker->out, 0);
    put_line_header(maker->out, &files);
    put_bytes(maker->out, rows.data, rows.size);
    end_length(maker->out, section->sh_offset);
    end_section(maker, section);
}

// A hash of all that has been put so far.
static struct build_id put_build_id(struct maker *maker)
{
    struct buffer *out = maker->out;
    u64 hashes[3] = {hash_bytes(out->data, out->size),
                     hash_bytes(maker->strings.data, maker->strings.size)};
    hashes[2] = hash_bytes(hashes, sizeof hashes);
    struct build_id id = build_id_of(hashes, sizeof hashes);
    Elf64_Shdr *section = begin_section(maker, NOTE, ".note.gnu.build-id", SHT_NOTE);
    put_bytes(out, &(Elf64_Nhdr){sizeof ELF_NOTE_GNU, id.size, NT_GNU_BUILD_ID},
              sizeof(Elf64_Nhdr));
    put_cstring(out, ELF_NOTE_GNU);
    put_bytes(out, id.bytes, id.size);
    end_section(maker, section);
    return id;
}

static void put_headers(struct maker *maker, const struct arch *arch)
{
    struct buffer *out = maker->out;
    put_alignment(out, 0, sizeof(u64));
    Elf64_Ehdr file = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                    __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB,
                    EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = arch ? arch->elf_machine : EM_NONE,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof file,
        .e_shoff = out->size,
        .e_ehsize = sizeof file,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = 1,
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = STRINGS,
    };
    const Elf64_Shdr *last =
        &maker->sections[maker->sections[FRAMES].sh_type ? FRAMES_HEADER : TEXT];
    u64 size = last->sh_addr + last->sh_size - JIT_ELF_TEXT;
    Elf64_Phdr segment = {.p_type = PT_LOAD,
                          .p_flags = PF_R | PF_X,
                          .p_offset = JIT_ELF_TEXT,
                          .p_vaddr = JIT_ELF_TEXT,
                          .p_filesz = last->sh_type == SHT_NOBITS ? 0 : size,
                          .p_memsz = size,
                          .p_align = 1};
    put_bytes(out, maker->sections, file.e_shnum * sizeof(Elf64_Shdr));
    memcpy(out->data, &file, sizeof file);
    memcpy(out->data + sizeof file, &segment, sizeof segment);
}

struct build_id jit_put_elf(struct buffer *out, const struct arch *arch,
                            const struct jit_code *code, const struct buffer *instructions)
{
    struct maker maker = {out, code};
    add_string(&maker, "");
    put_repeated(out, 0, JIT_ELF_TEXT);
    put_text_section(&maker, instructions);
    if (code->unwind && code->size <= FRAMED_CODE_MAX)
        put_frames(&maker, code->unwind);
    put_symbol(&maker);
    if (code->line_count) {
        put_unit(&maker);
        put_lines(&maker);
    }
    struct build_id id = put_build_id(&maker);
    Elf64_Shdr *strings = begin_section(&maker, STRINGS, ".strtab", SHT_STRTAB);
    put_bytes(out, maker.strings.data, maker.strings.size);
    end_section(&maker, strings);
    buffer_free(&maker.strings);
    put_headers(&maker, arch);
    return id;
}

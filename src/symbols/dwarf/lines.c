// See "Line Number Information" in the DWARF standard, versions 2 to 5.
#include "symbols/dwarf/lines.h"

#include <dwarf.h>

enum {
    OVERLAPS_MAX = 256 // of sequences that are looked at for one address
};

struct line_program {
    struct bytes code;
    u8 instruction_size, line_range, first_special;
    int8_t line_base;
    struct bytes operand_counts;

    struct line_row row;
    u32 first_row; // of the sequence under way
};

static const struct line_row first_row = {.file = 1, .line = 1};

static bool read_header(struct line_program *program, struct bytes section)
{
    u64 size = get_u32(&section);
    bool wide = size == UINT32_MAX;
    struct bytes unit = get_slice(&section, wide ? get_u64(&section) : size);
    u16 version = get_u16(&unit);
    get_bytes(&unit, version >= 5 ? 2 : 0); // the sizes of an address and a segment
    struct bytes header = get_slice(&unit, wide ? get_u64(&unit) : get_u32(&unit));
    program->code = unit;
    program->instruction_size = get_u8(&header);
    get_bytes(&header, version >= 4 ? 2 : 1); // operations in an instruction, and is_stmt
    program->line_base = (int8_t)get_u8(&header);
    program->line_range = get_u8(&header);
    program->first_special = get_u8(&header);
    program->operand_counts = get_slice(&header, program->first_special - UINT64_C(1));
    return !header.overrun && program->line_range;
}

void lines_copy_header(u8 *copy, struct bytes section, u64 offset)
{
    struct line_program program;
    if (!get_bytes(&section, offset) || !read_header(&program, section))
        return;
    size_t size = program.code.at - section.at;
    u8 *length = memcpy(copy + offset, section.at, size);
    if (load_u32(length) == UINT32_MAX) {
        u64 rest = size - sizeof(u32) - sizeof rest;
        memcpy(length + sizeof(u32), &(u64){section.swap ? __builtin_bswap64(rest) : rest},
               sizeof rest);
    } else {
        u32 rest = size - sizeof rest;
        memcpy(length, &(u32){section.swap ? __builtin_bswap32(rest) : rest}, sizeof rest);
    }
}

static u64 get_signed_varint(struct bytes *bytes)
{
    size_t before = bytes->left;
    u64 value = get_varint(bytes), bits = 7 * (before - bytes->left);
    return bits && bits < 64 && value >> (bits - 1) ? value | UINT64_MAX << bits : value;
}

// Linkers leave discarded code at 0, 1 or the top of memory, from where its end wraps around.
static void end_sequence(struct line_program *program, struct lines *lines)
{
    u32 first = program->first_row, count = lines->rows.count - first;
    u64 start = count ? lines->rows.items[first].address : 0, end = program->row.address;
    if (start > 1 && start < end)
        vec_push(&lines->sequences, (struct line_sequence){start, end, first, count});
    else
        lines->rows.count = first;
    program->first_row = lines->rows.count;
    program->row = first_row;
}

static bool has_same_place(const struct line_row *a, const struct line_row *b)
{
    return a->file == b->file && a->line == b->line && a->discriminator == b->discriminator;
}

// Most rows change only the column, or give way to another at their address, and are left out. The
// first of a sequence always stays, since it tells folded functions apart.
static inline void add_row(struct line_program *program, struct lines *lines)
{
    const struct line_row *row = &program->row;
    if (lines->rows.count > program->first_row + 1 &&
        vec_last(&lines->rows)->address == row->address)
        lines->rows.count--;
    if (lines->rows.count == program->first_row || !has_same_place(vec_last(&lines->rows), row))
        vec_push(&lines->rows, *row);
    program->row.discriminator = 0;
}

static void run_extended(struct line_program *program, struct lines *lines)
{
    struct bytes operation = get_slice(&program->code, get_varint(&program->code));
    u8 opcode = get_u8(&operation);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(program, lines);
    else if (opcode == DW_LNE_set_address)
        program->row.address =
            operation.left == sizeof(u64) ? get_u64(&operation) : get_u32(&operation);
    else if (opcode == DW_LNE_set_discriminator)
        program->row.discriminator = get_varint(&operation);
}

static void run_standard(struct line_program *program, struct lines *lines, u8 opcode)
{
    struct bytes *code = &program->code;
    struct line_row *row = &program->row;
    switch (opcode) {
    case DW_LNS_copy:
        add_row(program, lines);
        break;
    case DW_LNS_advance_pc:
        row->address += get_varint(code) * program->instruction_size;
        break;
    case DW_LNS_advance_line:
        row->line += get_signed_varint(code);
        break;
    case DW_LNS_set_file:
        row->file = get_varint(code);
        break;
    case DW_LNS_const_add_pc:
        row->address += (u64)(UINT8_MAX - program->first_special) / program->line_range *
                        program->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += get_u16(code);
        break;
    default:
        for (u8 count = program->operand_counts.at[opcode - 1]; count; count--)
            get_varint(code);
    }
}

static int compare_sequences(const void *left, const void *right)
{
    const struct line_sequence *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->first_row, b->first_row);
}

bool lines_read(struct lines *lines, struct bytes section)
{
    struct line_program program = {.row = first_row};
    if (!read_header(&program, section))
        return false;
    while (program.code.left) {
        u8 opcode = get_u8(&program.code);
        if (opcode >= program.first_special) {
            u8 step = opcode - program.first_special;
            program.row.address += (u64)step / program.line_range * program.instruction_size;
            program.row.line += program.line_base + step % program.line_range;
            add_row(&program, lines);
        } else if (opcode) {
            run_standard(&program, lines, opcode);
        } else {
            run_extended(&program, lines);
        }
    }
    vec_sort(&lines->sequences, compare_sequences);
    return !program.code.overrun;
}

void lines_deinit(struct lines *lines)
{
    vec_free(&lines->rows);
    vec_free(&lines->sequences);
}

static u32 distance_from(const struct lines *lines, const struct line_sequence *sequence,
                         struct line_row declared)
{
    const struct line_row *first = &lines->rows.items[sequence->first_row];
    return first->file == declared.file && first->line >= declared.line
               ? first->line - declared.line
               : UINT32_MAX;
}

const struct line_row *lines_find(const struct lines *lines, u64 address, struct line_row declared)
{
    size_t after = vec_upper_bound(&lines->sequences, start, address);
    const struct line_sequence *best = NULL;
    for (size_t back = 1; back <= MIN(after, OVERLAPS_MAX); back++) {
        const struct line_sequence *each = &lines->sequences.items[after - back];
        if (best && each->start != best->start)
            break;
        if (address < each->end &&
            (!best || distance_from(lines, each, declared) < distance_from(lines, best, declared)))
            best = each;
    }
    if (!best)
        return NULL;
    struct {
        const struct line_row *items;
        size_t count;
    } rows = {lines->rows.items + best->first_row, best->row_count};
    size_t row = vec_upper_bound(&rows, address, address);
    return row ? &rows.items[row - 1] : NULL;
}

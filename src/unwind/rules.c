#include "unwind/rules.h"

#include "symbols/dwarf/open.h"
#include "symbols/elf/go_table.h"
#include "symbols/elf/ranges.h"
#include "symbols/jit/elf.h"
#include "symbols/jit/jit.h"
#include "unwind/go.h"

#include <dwarf.h>

// The dynamic linker starts with a few dozen bytes of assembly that have no unwind data.
enum {
    ENTRY_CODE_MAX = 128
};

static bool has_debug_frame(const struct binary *binary)
{
    return binary && (binary_section(binary, ".debug_frame", NULL) ||
                      binary_section(binary, ".zdebug_frame", NULL));
}

static void open_debug_frame(struct image_cfi *cfi, struct image *image)
{
    struct binary *binary = image_binary(image);
    if (has_debug_frame(binary) || has_debug_frame(binary = image_debug(image)))
        cfi->dwarf = dwarf_open_frames(binary);
    cfi->debug = cfi->dwarf ? dwarf_getcfi(cfi->dwarf) : NULL;
    cfi->opened_debug = true;
}

static struct image_cfi *cfi_of(struct rules *rules, struct image *image)
{
    vec_extend(&rules->by_image, image->id + 1, 0);
    struct image_cfi *cfi = &rules->by_image.items[image->id];
    if (!cfi->opened_eh) {
        const struct binary *binary = image_binary(image);
        cfi->eh = indexed_eh_frame_open(&cfi->indexed, binary) ?: dwarf_getcfi_elf(binary->elf);
        check_elf_memory();
        cfi->is_go = is_go_program(image_binary(image));
    }
    cfi->opened_eh = true;
    return cfi;
}

// The row for the caller to free, or NULL.
static Dwarf_Frame *read_row(struct rules *rules, struct image *image, link_addr link_address)
{
    struct image_cfi *cfi = cfi_of(rules, image);
    Dwarf_Frame *row;
    if (cfi->eh && dwarf_cfi_addrframe(cfi->eh, link_address, &row) == 0)
        return row;
    struct unwind_range range;
    if (!cfi->tried_mending && binary_unwind_range(image_binary(image), link_address, &range)) {
        mended_eh_frame_init(&cfi->mended, image_binary(image));
        cfi->tried_mending = true;
    }
    if (cfi->mended.cfi && dwarf_cfi_addrframe(cfi->mended.cfi, link_address, &row) == 0)
        return row;
    check_elf_memory();
    if (!cfi->opened_debug)
        open_debug_frame(cfi, image);
    return cfi->debug && dwarf_cfi_addrframe(cfi->debug, link_address, &row) == 0 ? row : NULL;
}

enum register_place {
    UNCHANGED,
    UNDEFINED,
    IN_FRAME,
    ELSEWHERE
};

static enum register_place find_register(Dwarf_Frame *row, int number, i32 *offset)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(row, number, room, &ops, &count) != 0)
        return ELSEWHERE;
    if (count == 0)
        return ops ? UNDEFINED : UNCHANGED;
    if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
        return ELSEWHERE;
    *offset = (i32)ops[1].number;
    return *offset == (i64)ops[1].number ? IN_FRAME : ELSEWHERE;
}

static struct rule boil_down(Dwarf_Frame *row, const struct arch *arch)
{
    bool is_signal;
    int return_column = dwarf_frame_info(row, NULL, NULL, &is_signal);
    struct rule rule = {RULE_GENERAL, is_signal ? LINK_SIGNAL : LINK_NONE, .has_row = true,
                        .is_signal = is_signal};
    enum register_place ra = find_register(row, return_column, &rule.return_offset);
    if (ra == UNDEFINED)
        return (struct rule){.kind = RULE_ROOT};

    Dwarf_Op *cfa;
    size_t count;
    if (rule.is_signal || return_column != arch->return_column || ra == ELSEWHERE ||
        (ra == UNCHANGED && !arch->has_link_register) ||
        find_register(row, arch->fp, &rule.fp_offset) == ELSEWHERE ||
        dwarf_frame_cfa(row, &cfa, &count) != 0 || count != 1 || cfa->atom != DW_OP_bregx)
        return rule;
    rule.frame_size = (i32)cfa->number2;
    if (rule.frame_size == (i64)cfa->number2 &&
        (cfa->number == arch->sp || cfa->number == arch->fp))
        rule.kind = cfa->number == arch->sp ? RULE_FROM_SP : RULE_FROM_FP;
    // x86 code that has no frame pointer may save that register in the same place.
    rule.links_frames = rule.fp_offset && rule.return_offset == rule.fp_offset + arch->word_size &&
                        (rule.kind == RULE_FROM_FP || arch->has_link_register);
    return rule;
}

// The frame is a caller's, so its address is one short of the trampoline; or it is in the
// trampoline.
static bool is_sigreturn(const struct binary *binary, const struct arch *arch,
                         link_addr link_address)
{
    const u64 starts[] = {link_address + 1, link_address,
                          link_address - (arch->has_link_register ? 4 : 7)};
    for (size_t i = 0; arch->sigreturn_code && i < ARRAY_SIZE(starts); i++) {
        struct bytes code = binary_bytes_at(binary, starts[i]);
        if (get_u64(&code) == arch->sigreturn_code)
            return true;
    }
    return false;
}

// libdw reads unwind data only from an ELF file. No row is kept, so a rule must say it all.
static struct rule derive_from_jitdump(const struct arch *arch, const struct frame *frame)
{
    struct jit_code code = *frame->code;
    code.line_count = 0;
    autobuffer struct buffer file = {0};
    jit_put_elf(&file, arch, &code, &(struct buffer){0});
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(file.data, file.size);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    autofree Dwarf_Frame *row = NULL;
    struct rule rule = {.kind = RULE_NONE};
    if (cfi && dwarf_cfi_addrframe(cfi, JIT_ELF_TEXT + frame->offset - code.start, &row) == 0)
        rule = boil_down(row, arch);
    dwarf_cfi_end(cfi);
    elf_end(elf);
    rule.has_row = false;
    return rule.kind == RULE_FROM_SP || rule.kind == RULE_FROM_FP ? rule : (struct rule){RULE_NONE};
}

static bool precedes_function(const struct frame *frame, link_addr link_address, struct rule rule)
{
    struct unwind_range range;
    struct symbol function;
    if (binary_unwind_range(image_binary(frame->image), link_address + 1, &range))
        return range.start == link_address + 1;
    return rule.kind == RULE_NONE &&
           image_find_function(frame->image, frame->offset + 1, &function) && !function.nameless &&
           function.start == frame->offset + 1;
}

// libgcc's __morestack calls the rest of its caller, which starts one byte after its own return
// address.
static bool is_morestack(const struct binary *binary, link_addr link_address)
{
    static const u8 call[] = {0x41, 0xff, 0xd2},
                    skip[] = {0x49, 0xff, 0xc2}; // call *%r10; inc %r10
    enum {
        BETWEEN_MAX = 64
    };
    struct bytes code = binary_bytes_at(binary, link_address + 1 - sizeof call - BETWEEN_MAX);
    return code.left >= BETWEEN_MAX + sizeof call &&
           memcmp(code.at + BETWEEN_MAX, call, sizeof call) == 0 &&
           memmem(code.at, BETWEEN_MAX, skip, sizeof skip);
}

static struct rule derive_from_binary(struct rules *rules, struct image *image,
                                      link_addr link_address)
{
    const struct binary *binary = image_binary(image);
    const struct arch *arch = binary->arch;
    if (is_sigreturn(binary, arch, link_address))
        return (struct rule){RULE_SIGCONTEXT, LINK_SIGNAL, .is_signal = true};
    autofree Dwarf_Frame *row = read_row(rules, image, link_address);
    if (row)
        return boil_down(row, arch);
    if (binary->entry && image->key.kind == IMAGE_FILE &&
        link_address - binary->entry < ENTRY_CODE_MAX)
        return (struct rule){.kind = RULE_ROOT};
    if (binary_in_plt(binary, link_address)) {
        i32 pushed = arch->has_link_register ? 0 : arch->word_size;
        return (struct rule){RULE_FROM_SP, .frame_size = pushed, .return_offset = -pushed};
    }
    return (struct rule){.kind = RULE_NONE};
}

static struct rule derive(struct rules *rules, const struct arch *arch, const struct frame *frame)
{
    const struct runtime *runtime = frame->code ? frame->image->jit->runtime : NULL;
    if (frame->code && frame->code->unwind && !(runtime && runtime->known_frames))
        return derive_from_jitdump(arch, frame);
    struct binary *binary = image_binary(frame->image);
    link_addr link_address;
    if (!binary || binary->arch != arch ||
        !binary_link_address(binary, frame->offset, &link_address))
        return (struct rule){.kind = RULE_NONE};
    struct rule rule = derive_from_binary(rules, frame->image, link_address);
    rule.has_code = true;
    if (cfi_of(rules, frame->image)->is_go && go_rule(frame, link_address, &rule))
        return rule;
    struct bytes code = binary_bytes_at(binary, link_address + 1 - sizeof(u64));
    rule.is_uncalled = code.left >= sizeof(u64) && !arch->ends_with_call(code.at);
    rule.precedes_function = rule.is_uncalled && precedes_function(frame, link_address, rule);
    if (rule.kind == RULE_FROM_FP && !rule.is_uncalled && is_morestack(binary, link_address))
        rule.link = LINK_SEGMENT;
    return rule;
}

// A key for a frame in a file that does not depend on its id; or 0.
static u64 place_of(const struct frame *frame)
{
    enum {
        OFFSET_BITS = 39,
        IMAGE_BITS = 24
    };
    u64 image = frame->image->id;
    if (frame->image->key.kind != IMAGE_FILE || frame->offset >> OFFSET_BITS || image >> IMAGE_BITS)
        return 0;
    return (image << OFFSET_BITS | frame->offset) << 1 | frame->is_return;
}

struct rule rules_derive(struct rules *rules, const struct arch *arch, frame_id frame)
{
    const struct frame *place = &rules->frames->list.items[frame];
    u32 former = map_get(&rules->former_by_place, place_of(place));
    vec_extend(&rules->by_frame, frame + 1, RULE_UNASKED);
    return rules->by_frame.items[frame] =
               former == NO_ID ? derive(rules, arch, place) : rules->former.items[former];
}

Dwarf_Frame *rules_row(struct rules *rules, u32 id)
{
    u32 index = map_intern(&rules->row_by_frame, id, rules->rows.count);
    if (index == rules->rows.count) {
        const struct frame *frame = &rules->frames->list.items[id];
        link_addr link_address;
        bool placed = binary_link_address(image_binary(frame->image), frame->offset, &link_address);
        vec_push(&rules->rows, placed ? read_row(rules, frame->image, link_address) : NULL);
    }
    return rules->rows.items[index];
}

static void free_rows(struct rules *rules)
{
    vec_each (row, &rules->rows)
        free(*row);
    vec_free(&rules->rows);
    map_deinit(&rules->row_by_frame);
}

// The frames' images outlast the coming sweep, and the next one follows another call of this. So
// no key is left when its image's id is given to another.
void rules_forget_frames(struct rules *rules)
{
    free_rows(rules);
    map_deinit(&rules->former_by_place);
    vec_free(&rules->former);
    for (size_t id = 0; id < rules->by_frame.count; id++) {
        u64 place = place_of(&rules->frames->list.items[id]);
        if (place && rules->by_frame.items[id].kind != RULE_UNASKED) {
            map_set(&rules->former_by_place, place, rules->former.count);
            vec_push(&rules->former, rules->by_frame.items[id]);
        }
    }
    vec_free(&rules->by_frame);
}

static void close_cfi(struct image_cfi *cfi)
{
    dwarf_cfi_end(cfi->eh);
    indexed_eh_frame_deinit(&cfi->indexed);
    mended_eh_frame_deinit(&cfi->mended);
    dwarf_end(cfi->dwarf);
    *cfi = (struct image_cfi){0};
}

void rules_forget_image(struct rules *rules, const struct image *image)
{
    if (image->id < rules->by_image.count)
        close_cfi(&rules->by_image.items[image->id]);
}

void rules_deinit(struct rules *rules)
{
    free_rows(rules);
    vec_each (cfi, &rules->by_image)
        close_cfi(cfi);
    vec_free(&rules->by_image);
    vec_free(&rules->by_frame);
    vec_free(&rules->former);
    map_deinit(&rules->former_by_place);
}

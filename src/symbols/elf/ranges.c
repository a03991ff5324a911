#include "symbols/elf/ranges.h"

#include <dwarf.h>

// The link address of .eh_frame_hdr, or 0. Its program header outlives the section headers.
static u64 unwind_index_address(const struct binary *binary)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(binary->elf, i, &header); i++)
        if (header.p_type == PT_GNU_EH_FRAME)
            return header.p_vaddr;
    return 0;
}

static bool search_index(const struct binary *binary, u64 base, link_addr link_address,
                         struct unwind_range *range)
{
    // Every linker writes this form: pairs of 32-bit distances to a function and to its FDE.
    static const u8 usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                               DW_EH_PE_datarel | DW_EH_PE_sdata4};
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
    if (index.overrun || index.swap || memcmp(form, usual, sizeof usual) != 0)
        return false;
    size_t after = vec_upper_bound(&table, function, (i64)(link_address - base));
    if (after == 0)
        return false;
    range->start = base + table.items[after - 1].function;
    struct bytes fde = binary_bytes_at(binary, base + table.items[after - 1].fde);
    get_bytes(&fde, 3 * sizeof(u32)); // its length, its CIE and its start
    range->size = get_u32(&fde);
    return link_address - range->start < range->size;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct unwind_range *a = left, *b = right;
    return COMPARE(a->start, b->start);
}

// Static programs have no index, so their entries are listed. Compilers give each one's start as a
// 32-bit distance; any that seems to lie outside the file's code is of another form.
static void list_ranges(struct binary *binary)
{
    GElf_Shdr header;
    struct bytes all = binary_section_bytes(binary, ".eh_frame");
    if (!binary_section(binary, ".eh_frame", &header))
        return;
    for (struct bytes rest = all; rest.left;) {
        struct bytes entry = get_slice(&rest, get_u32(&rest));
        if (get_u32(&entry) == 0) // a CIE, or the end
            continue;
        struct unwind_range range = {header.sh_addr + (entry.at - all.at)};
        range.start += (i32)get_u32(&entry);
        range.size = get_u32(&entry);
        if (range.size && range.size <= binary_bytes_at(binary, range.start).left)
            vec_push(&binary->ranges, range);
    }
    vec_sort(&binary->ranges, compare_ranges);
}

bool binary_unwind_range(struct binary *binary, link_addr link_address, struct unwind_range *range)
{
    u64 index = unwind_index_address(binary);
    if (index)
        return search_index(binary, index, link_address, range);
    if (!binary->listed_ranges)
        list_ranges(binary);
    binary->listed_ranges = true;
    size_t after = vec_upper_bound(&binary->ranges, start, link_address);
    if (after)
        *range = binary->ranges.items[after - 1];
    return after && link_address - range->start < range->size;
}

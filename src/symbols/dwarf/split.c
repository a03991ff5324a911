#include "symbols/dwarf/split.h"

#include "symbols/files/locate.h"

#include <dwarf.h>

enum {
    RNGLISTS_HEADER = 12
};

// Each thing has one attribute in DWARF 5 and another in GNU's extension of DWARF 4.
static Dwarf_Attribute *either(Dwarf_Die *die, unsigned standard, unsigned gnu,
                               Dwarf_Attribute *attribute)
{
    return dwarf_attr(die, standard, attribute) ?: dwarf_attr(die, gnu, attribute);
}

const char *split_name(Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(either(unit, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
}

static u64 unit_id(Dwarf_CU *unit)
{
    u64 id = 0;
    dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

// ---- Packages

// By the numbers that a package's index gives its columns; the rest are of no use here.
static struct bytes *column_section(struct debug_sections *sections, u32 column, bool is_standard)
{
    switch (column) {
    case DW_SECT_INFO:
        return &sections->of[DEBUG_INFO];
    case DW_SECT_ABBREV:
        return &sections->of[DEBUG_ABBREV];
    case DW_SECT_STR_OFFSETS:
        return &sections->of[DEBUG_STR_OFFSETS];
    case DW_SECT_RNGLISTS:
        return is_standard ? &sections->of[DEBUG_RNGLISTS] : NULL;
    default:
        return NULL;
    }
}

static u32 u32_at(struct bytes table, u64 index)
{
    table = bytes_range(table, index * sizeof(u32), sizeof(u32));
    return get_u32(&table);
}

// The index is a hash table from ids to rows, which count from 1.
static u32 find_row(struct bytes ids, struct bytes rows, u64 id)
{
    u64 count = ids.left / sizeof id, step = id >> 32 | 1;
    for (u64 tried = 0; tried < count; tried++) {
        u64 slot = (id + tried * step) & (count - 1);
        struct bytes found = bytes_range(ids, slot * sizeof id, sizeof id);
        if (get_u64(&found) == id || !u32_at(rows, slot))
            return u32_at(rows, slot);
    }
    return 0;
}

// Narrows a package's sections to the parts of one unit.
static bool cut_out(struct debug_sections *sections, u64 id)
{
    struct bytes index = sections->of[DEBUG_CU_INDEX];
    bool is_standard = get_u32(&index) != 2;
    u64 columns = get_u32(&index), units = get_u32(&index), slots = get_u32(&index);
    struct bytes ids = get_slice(&index, slots * sizeof(u64));
    struct bytes rows = get_slice(&index, slots * sizeof(u32));
    u64 row = find_row(ids, rows, id);
    if (!row || row > units || columns > index.left / sizeof(u32))
        return false;
    // A row of section numbers, then a row of offsets for each unit, then a row of sizes for each.
    for (u64 column = 0; column < columns; column++) {
        struct bytes *section = column_section(sections, u32_at(index, column), is_standard);
        if (section)
            *section = bytes_range(*section, u32_at(index, row * columns + column),
                                   u32_at(index, (units + row) * columns + column));
    }
    return true;
}

// ---- Units

static struct bytes skeleton_part(const struct splits *splits, enum debug_section section,
                                  Dwarf_Attribute *start)
{
    Dwarf_Word offset = 0;
    dwarf_formudata(start, &offset);
    struct bytes part = splits->skeletons.of[section];
    get_bytes(&part, offset);
    return part;
}

// A split unit's addresses, and before DWARF 5 its ranges, stay with the skeleton.
static bool join(struct splits *splits, struct binary *file, struct debug_sections sections,
                 Dwarf_Die *skeleton, struct split_unit *unit)
{
    Dwarf_Attribute start;
    sections.of[DEBUG_ADDR] = skeleton_part(
        splits, DEBUG_ADDR, either(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &start));
    sections.of[DEBUG_RANGES] =
        skeleton_part(splits, DEBUG_RANGES, dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &start));
    Dwarf *dwarf = dwarf_over(file, &sections);
    if (!dwarf)
        return false;
    vec_push(&splits->handles, dwarf);
    *unit = (struct split_unit){.lists = sections.of[DEBUG_RNGLISTS]};
    dwarf_lowpc(skeleton, &unit->base);
    for (Dwarf_CU *cu = NULL;
         dwarf_get_units(dwarf, cu, &cu, &unit->version, NULL, &unit->die, NULL) == 0;)
        if (unit->die.addr && unit_id(cu) == unit_id(skeleton->cu))
            return true;
    return false;
}

struct split_attempt {
    struct splits *splits;
    Dwarf_Die *skeleton;
    struct split_unit *unit;
};

static bool holds_the_unit(void *context, struct binary *file)
{
    struct split_attempt *attempt = context;
    size_t handles = attempt->splits->handles.count;
    if (join(attempt->splits, file, debug_sections_read(file, true), attempt->skeleton,
             attempt->unit))
        return true;
    while (attempt->splits->handles.count > handles)
        dwarf_end(vec_pop(&attempt->splits->handles));
    return false;
}

bool splits_open(struct splits *splits, Dwarf_Die *skeleton, struct split_unit *unit)
{
    if (!splits->sought_package && (splits->package = locate_package(splits->image)))
        splits->packaged = debug_sections_read(splits->package, true);
    splits->sought_package = true;
    struct debug_sections sections = splits->packaged;
    if (cut_out(&sections, unit_id(skeleton->cu)) &&
        join(splits, splits->package, sections, skeleton, unit))
        return true;

    Dwarf_Attribute attribute;
    const char *directory = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    struct binary *file =
        locate_split(splits->image, directory ?: ".", split_name(skeleton), holds_the_unit,
                     &(struct split_attempt){splits, skeleton, unit});
    if (file)
        vec_push(&splits->files, file);
    return file;
}

void splits_deinit(struct splits *splits)
{
    vec_each (handle, &splits->handles)
        dwarf_end(*handle);
    vec_each (file, &splits->files)
        binary_destroy(*file);
    binary_destroy(splits->package);
    vec_free(&splits->handles);
    vec_free(&splits->files);
}

// ---- Ranges. libdw does not know the skeleton, and would count them from 0.

static ptrdiff_t list_offset(const struct split_unit *unit, Dwarf_Attribute *list)
{
    Dwarf_Word number;
    if (dwarf_formudata(list, &number) != 0)
        return -1;
    if (dwarf_whatform(list) != DW_FORM_rnglistx)
        return (ptrdiff_t)number;
    return RNGLISTS_HEADER + (ptrdiff_t)u32_at(unit->lists, RNGLISTS_HEADER / sizeof(u32) + number);
}

ptrdiff_t split_ranges(const struct split_unit *unit, Dwarf_Die *die, ptrdiff_t at,
                       Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end)
{
    Dwarf_Attribute list;
    if (!dwarf_attr(die, DW_AT_ranges, &list))
        return dwarf_ranges(die, at, base, start, end);
    if (at == 0 && unit->version >= 5) {
        // Joining a list midway, as it were, is how libdw is told the base.
        *base = unit->base;
        at = list_offset(unit, &list);
        return at < RNGLISTS_HEADER ? -1 : dwarf_ranges(die, at, base, start, end);
    }
    at = dwarf_ranges(die, at, base, start, end);
    if (at > 0 && *base == 0 && unit->version < 5) {
        *base = unit->base;
        *start += unit->base;
        *end += unit->base;
    }
    return at;
}

#include "probes/entries.h"

#include "base/parallel.h"

enum {
    ORIGINS_MAX = 16
};

const char *entry_string(Dwarf_Die *entry, unsigned attribute)
{
    Dwarf_Attribute value;
    return dwarf_formstring(dwarf_attr_integrate(entry, attribute, &value));
}

u64 entry_number(Dwarf_Die *entry, unsigned attribute, u64 otherwise)
{
    Dwarf_Attribute value;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(entry, attribute, &value), &number) ? otherwise
                                                                                    : number;
}

bool entry_follow(Dwarf_Die *entry, unsigned attribute, Dwarf_Die *target)
{
    Dwarf_Attribute value;
    return dwarf_formref_die(dwarf_attr_integrate(entry, attribute, &value), target);
}

u64 entry_address(Dwarf_Die *entry)
{
    Dwarf_Addr base, start, end;
    if (dwarf_entrypc(entry, &start) != 0 && dwarf_ranges(entry, 0, &base, &start, &end) <= 0)
        return 0;
    return start > 1 ? start : 0; // linkers leave discarded code at 0 or 1
}

bool entry_touches(Dwarf_Die *entry, u64 address)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
        if (start <= address && address <= end)
            return true;
    return entry_address(entry) == address;
}

// dwarf_decl_file() takes file 0 for none, though since DWARF 5 it is the unit's own.
const char *entry_file(Dwarf_Die *entry)
{
    Dwarf_Attribute value;
    Dwarf_Word index;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(entry, DW_AT_decl_file, &value), &index) != 0 ||
        !dwarf_cu_die(value.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    return dwarf_filesrc(files, index, NULL, NULL);
}

char *entry_qualified_name(Dwarf_Die *entry)
{
    Dwarf_Die declaration = *entry;
    for (int steps = 0; steps < ORIGINS_MAX; steps++)
        if (!entry_follow(&declaration, DW_AT_abstract_origin, &declaration) &&
            !entry_follow(&declaration, DW_AT_specification, &declaration))
            break;
    autofree Dwarf_Die *scopes = NULL;
    struct buffer name = {0};
    for (int i = dwarf_getscopes_die(&declaration, &scopes) - 2; i > 0; i--)
        put_format(&name, "%s::", dwarf_diename(&scopes[i]) ?: "(anonymous namespace)");
    put_text(&name, dwarf_diename(entry) ?: "");
    return buffer_take(&name);
}

// ---- By address

Dwarf_Die *unit_at(struct program *program, u64 address)
{
    program_dwarf(program);
    vec_each (unit, &program->units)
        if (dwarf_haspc(unit, address) > 0)
            return unit;
    return NULL;
}

// The code of a lambda or a local class is described inside a function that does not hold it.
static bool find_function(Dwarf_Die *parent, u64 address, bool everywhere, int depth,
                          Dwarf_Die *found)
{
    Dwarf_Die child;
    each_child (&child, parent) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram && dwarf_haspc(&child, address) > 0 && entry_address(&child)) {
            *found = child;
            return true;
        }
        if ((everywhere || tag == DW_TAG_namespace || tag == DW_TAG_module) &&
            depth < NESTING_MAX && find_function(&child, address, everywhere, depth + 1, found))
            return true;
    }
    return false;
}

static bool step_inwards(Dwarf_Die *scope, u64 address)
{
    Dwarf_Die child;
    each_child (&child, scope) {
        if ((entry_is_block(&child) || dwarf_tag(&child) == DW_TAG_inlined_subroutine) &&
            dwarf_haspc(&child, address) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

void scopes_at(Dwarf_Die *unit, u64 address, entry_vec *scopes)
{
    Dwarf_Die scope;
    if (!find_function(unit, address, false, 0, &scope) &&
        !find_function(unit, address, true, 0, &scope))
        return;
    do
        vec_push(scopes, scope);
    while (scopes->count < NESTING_MAX && step_inwards(&scope, address));
}

// ---- By name

struct die_walk {
    entry_visitor *visit;
    void *context;
    bool structures_hold_code; // Rust describes a type's methods inside it
};

static void visit_children(const struct die_walk *die_walk, Dwarf_Die *parent, Dwarf_Die *function,
                           int depth)
{
    Dwarf_Die child;
    each_child (&child, parent) {
        int tag = dwarf_tag(&child);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        bool is_structure =
            tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
        if (is_function || is_structure || (tag == DW_TAG_variable && !function))
            die_walk->visit(&child, function, die_walk->context);
        bool may_hold_more = is_function || tag == DW_TAG_namespace || tag == DW_TAG_module ||
                             (is_structure && (function || die_walk->structures_hold_code)) ||
                             (function && entry_is_block(&child));
        if (may_hold_more && depth < NESTING_MAX)
            visit_children(die_walk, &child, is_function ? &child : function, depth + 1);
    }
}

void unit_visit(Dwarf_Die *unit, entry_visitor *visit, void *context)
{
    struct die_walk die_walk = {visit, context, dwarf_srclang(unit) == DW_LANG_Rust};
    visit_children(&die_walk, unit, NULL, 0);
}

// A name is either spelled out where it is used, or is there as its offset in a table of strings.
struct name_filter {
    const char *name;
    bool as_ending; // of a longer string
    struct bytes strings;
    bool may_start[1 << 16]; // by the first two bytes of either form
    VEC(struct bytes) pieces;
    bool *passed;
};

static void name_filter_init(struct name_filter *name_filter)
{
    const u8 *strings = name_filter->strings.at, *end = strings + name_filter->strings.left;
    size_t size = strlen(name_filter->name) + 1;
    name_filter->may_start[load_u16(name_filter->name)] = true;
    for (const u8 *at = strings; at && (at = memmem(at, end - at, name_filter->name, size));
         at += size) {
        const u8 *start = at;
        do
            name_filter->may_start[(u16)(start - strings)] = true;
        while (name_filter->as_ending && start > strings && *--start);
    }
}

static bool is_reference(const struct name_filter *name_filter, u32 offset)
{
    if (offset >= name_filter->strings.left)
        return false;
    const char *string = (const char *)name_filter->strings.at + offset;
    return name_filter->as_ending ? ends_with(string, name_filter->name)
                                  : streq(string, name_filter->name);
}

static void sift_piece(void *context, size_t index)
{
    struct name_filter *name_filter = context;
    struct bytes piece = name_filter->pieces.items[index];
    size_t size = strlen(name_filter->name) + 1;
    bool passed = piece.overrun || piece.swap;
    for (size_t at = 0; !passed && at + sizeof(u32) <= piece.left; at++)
        if (unlikely(name_filter->may_start[load_u16(piece.at + at)]))
            passed =
                is_reference(name_filter, load_u32(piece.at + at)) ||
                (size <= piece.left - at && memcmp(piece.at + at, name_filter->name, size) == 0);
    name_filter->passed[index] = passed;
}

typedef struct bytes piece_finder(struct program *program, Dwarf_Die *unit);

// A piece that is overrun cannot be judged by its bytes, and passes.
static void sift(struct program *program, const char *name, enum debug_section strings,
                 piece_finder *piece_of, entry_vec *units)
{
    autofree struct name_filter *name_filter = xcalloc(1, sizeof *name_filter);
    autofree bool *passed = xcalloc(program->units.count, sizeof *passed);
    name_filter->name = name;
    name_filter->as_ending = strings == DEBUG_LINE_STR;
    name_filter->strings = program->sections.of[strings];
    name_filter->passed = passed;
    name_filter_init(name_filter);
    vec_each (unit, &program->units)
        vec_push(&name_filter->pieces, piece_of(program, unit));
    parallel_for(name_filter->pieces.count, sift_piece, name_filter);
    for (size_t i = 0; i < program->units.count; i++)
        if (passed[i])
            vec_push(units, program->units.items[i]);
    vec_free(&name_filter->pieces);
}

// Whether a unit may get names by way of an index, another unit or another file.
static bool borrows_names(struct program *program, u64 abbreviations)
{
    struct bytes table = program->sections.of[DEBUG_ABBREV];
    for (get_bytes(&table, abbreviations); get_varint(&table);) {
        get_varint(&table); // the tag
        get_u8(&table);     // whether it has children
        for (u64 form; get_varint(&table), (form = get_varint(&table));) {
            if (form == DW_FORM_implicit_const)
                get_varint(&table);
            else if (form == DW_FORM_ref_addr || form == DW_FORM_indirect || form == DW_FORM_strx ||
                     form == DW_FORM_ref_sup4 || form == DW_FORM_strp_sup ||
                     form >= DW_FORM_ref_sup8)
                return true;
        }
    }
    return table.overrun;
}

static struct bytes entries_of(struct program *program, Dwarf_Die *unit)
{
    Dwarf_Die same;
    Dwarf_Off abbreviations;
    struct bytes rest = program->sections.of[DEBUG_INFO];
    get_bytes(&rest, dwarf_dieoffset(unit) - dwarf_cuoffset(unit));
    struct bytes entries = get_slice(&rest, get_u32(&rest));
    entries.overrun |=
        !dwarf_cu_die(unit->cu, &same, NULL, &abbreviations, NULL, NULL, NULL, NULL) ||
        borrows_names(program, abbreviations);
    return entries;
}

static struct bytes file_table_of(struct program *program, Dwarf_Die *unit)
{
    struct bytes rest = program->sections.of[DEBUG_LINE];
    get_bytes(&rest, entry_number(unit, DW_AT_stmt_list, UINT64_MAX));
    struct bytes table = get_slice(&rest, get_u32(&rest));
    get_bytes(&table, get_u16(&table) >= 5 ? 2 : 0); // the sizes of an address and a segment
    return get_slice(&table, get_u32(&table));
}

void units_naming(struct program *program, const char *name, entry_vec *units)
{
    program_dwarf(program);
    if (name && *name)
        sift(program, name, DEBUG_STR, entries_of, units);
    else
        vec_each (unit, &program->units)
            vec_push(units, *unit);
}

void units_with_file(struct program *program, const char *file, entry_vec *units)
{
    if (program_dwarf(program))
        sift(program, path_base(file), DEBUG_LINE_STR, file_table_of, units);
}

struct definition_search {
    int tag;
    const char *name;
    Dwarf_Die found;
};

static void consider_definition(Dwarf_Die *entry, Dwarf_Die *function, void *context)
{
    struct definition_search *search = context;
    if (!search->found.addr && dwarf_tag(entry) == search->tag &&
        dwarf_hasattr(entry, search->tag == DW_TAG_variable ? DW_AT_location : DW_AT_byte_size) &&
        streq(dwarf_diename(entry) ?: "", search->name))
        search->found = *entry;
}

bool find_definition(struct program *program, int tag, const char *name, Dwarf_Die *found)
{
    struct definition_search search = {tag, name};
    autovec entry_vec units = {0};
    units_naming(program, name, &units);
    for (size_t i = 0; i < units.count && !search.found.addr; i++)
        unit_visit(&units.items[i], consider_definition, &search);
    if (search.found.addr)
        *found = search.found;
    return search.found.addr;
}

#include "symbols/dwarf/sources.h"

#include "base/interner.h"
#include "symbols/dwarf/lines.h"
#include "symbols/dwarf/split.h"

#include <dwarf.h>

enum {
    NESTING_MAX = 400,
    ORIGINS_MAX = 16,
    ATTRIBUTE_DISCRIMINATOR = 0x2136, // DW_AT_GNU_discriminator, which libdw does not name
};

// Part of the code of a unit, a function or an inlined call. Spans may nest.
struct span {
    u64 start, end;
    u32 owner;
    u32 around; // the span that encloses this one, or NO_ID
};

typedef VEC(struct span) span_vec;

struct inlined_call {
    Dwarf_Die die;
    const char *name; // found when first needed, like `start_line`
    u32 start_line;
    u32 caller; // the call that it is part of, or NO_ID
};

struct subprogram {
    Dwarf_Die die;
    bool indexed;
    struct line_row declared;
    span_vec spans;
    VEC(struct inlined_call) calls;
};

// Most functions are found among the unit's children. Lambdas and the like hide inside others.
enum source_lookup {
    SEARCHED_NOTHING,
    SEARCHED_OUTSIDE,
    SEARCHED_EVERYTHING
};

struct unit {
    Dwarf_Die die;           // has the ranges and the lines, even if the rest was split off
    struct split_unit split; // that rest, if its `die` has an address
    enum source_lookup searched;
    span_vec spans;
    VEC(struct subprogram) subprograms;
    struct lines lines;
    bool read_lines, has_header;
    const char *last_file, *last_path; // of full_path()
};

struct sources {
    struct binary *binary;
    Dwarf *dwarf, *shared;
    struct bytes line_programs;
    u8 *line_headers; // what libdw has in their place: see lines_copy_header()
    struct splits splits;
    span_vec spans;
    VEC(struct unit) units;
    struct interner paths;
    const char *missing_file;
};

// Notes a failure, which libdw reports as a negative result.
static bool found(struct sources *sources, ptrdiff_t result)
{
    if (result < 0) {
        check_elf_memory();
        sources->binary->damaged = true;
    }
    return result == 0;
}

static bool add_spans(struct sources *sources, const struct unit *unit, span_vec *spans,
                      Dwarf_Die *die, u32 owner)
{
    size_t before = spans->count;
    Dwarf_Addr base, start, end;
    ptrdiff_t at = 0;
    while ((at = unit && unit->split.die.addr
                     ? split_ranges(&unit->split, die, at, &base, &start, &end)
                     : dwarf_ranges(die, at, &base, &start, &end)) > 0)
        if (start > 1 && start < end) // linkers leave discarded code at 0 or 1
            vec_push(spans, (struct span){start, end, owner, NO_ID});
    found(sources, at);
    return spans->count > before;
}

// Outer before inner: an owner is numbered after the one it lies in.
static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return COMPARE(a->start, b->start) ?: COMPARE(a->owner, b->owner);
}

static void index_spans(span_vec *spans)
{
    vec_sort(spans, compare_spans);
    for (size_t i = 0; i < spans->count; i++) {
        u32 around = (u32)i - 1;
        while (around != NO_ID && spans->items[around].end <= spans->items[i].start)
            around = spans->items[around].around;
        spans->items[i].around = around;
    }
}

// The owner of the innermost span at `address`, or NO_ID.
static u32 find_owner(const span_vec *spans, u64 address)
{
    u32 at = (u32)vec_upper_bound(spans, start, address) - 1;
    while (at != NO_ID && spans->items[at].end <= address)
        at = spans->items[at].around;
    return at == NO_ID ? NO_ID : spans->items[at].owner;
}

#define each_child(child, parent, sources)                             \
    for (bool more = found(sources, dwarf_child(parent, child)); more; \
         more = found(sources, dwarf_siblingof(child, child)))

static void list_subprograms(struct sources *sources, struct unit *unit, Dwarf_Die *parent,
                             unsigned depth)
{
    Dwarf_Die die;
    each_child (&die, parent, sources) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram &&
            add_spans(sources, unit, &unit->spans, &die, unit->subprograms.count))
            vec_push(&unit->subprograms, (struct subprogram){.die = die});
        bool is_scope = tag == DW_TAG_namespace || tag == DW_TAG_module;
        if ((is_scope || unit->searched == SEARCHED_EVERYTHING) && depth < NESTING_MAX)
            list_subprograms(sources, unit, &die, depth + 1);
    }
}

static void forget_subprograms(struct unit *unit)
{
    vec_each (subprogram, &unit->subprograms) {
        vec_free(&subprogram->spans);
        vec_free(&subprogram->calls);
    }
    vec_free(&unit->subprograms);
    vec_free(&unit->spans);
}

static void join_split_part(struct sources *sources, struct unit *unit)
{
    const char *name = split_name(&unit->die);
    if (name && !splits_open(&sources->splits, &unit->die, &unit->split)) {
        unit->split.die.addr = NULL;
        sources->missing_file = sources->missing_file ?: name;
    }
}

static struct subprogram *find_subprogram(struct sources *sources, struct unit *unit, u64 address)
{
    u32 index;
    while ((index = find_owner(&unit->spans, address)) == NO_ID) {
        if (unit->searched == SEARCHED_EVERYTHING)
            return NULL;
        if (unit->searched++ == SEARCHED_NOTHING)
            join_split_part(sources, unit);
        forget_subprograms(unit);
        list_subprograms(sources, unit, unit->split.die.addr ? &unit->split.die : &unit->die, 0);
        index_spans(&unit->spans);
    }
    return &unit->subprograms.items[index];
}

static void list_calls(struct sources *sources, const struct unit *unit,
                       struct subprogram *subprogram, Dwarf_Die *parent, u32 caller, unsigned depth)
{
    Dwarf_Die die;
    if (depth >= NESTING_MAX)
        return;
    each_child (&die, parent, sources) {
        int tag = dwarf_tag(&die);
        u32 call = subprogram->calls.count;
        if (tag == DW_TAG_inlined_subroutine) {
            add_spans(sources, unit, &subprogram->spans, &die, call);
            vec_push(&subprogram->calls, (struct inlined_call){.die = die, .caller = caller});
            list_calls(sources, unit, subprogram, &die, call, depth + 1);
        } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                   tag == DW_TAG_catch_block) {
            list_calls(sources, unit, subprogram, &die, caller, depth + 1);
        }
    }
}

// Steps to the entry that this one is an instance or the definition of.
static bool to_origin(Dwarf_Die *die)
{
    Dwarf_Attribute link;
    if (!dwarf_attr(die, DW_AT_abstract_origin, &link) &&
        !dwarf_attr(die, DW_AT_specification, &link))
        return false;
    // Both lead into the shared file, but libdw 0.188 knows that only of GNU's form.
    link.form = link.form == DW_FORM_ref_sup4 ? DW_FORM_GNU_ref_alt : link.form;
    return dwarf_formref_die(&link, die);
}

// The linker's name if it has one, since that holds the namespaces; "" if it has none at all.
static const char *name_of(Dwarf_Die die)
{
    Dwarf_Attribute attribute;
    const char *plain = NULL;
    for (int steps = 0; steps < ORIGINS_MAX; steps++) {
        const char *linked =
            dwarf_formstring(dwarf_attr(&die, DW_AT_linkage_name, &attribute)
                                 ?: dwarf_attr(&die, DW_AT_MIPS_linkage_name, &attribute));
        if (linked)
            return linked;
        plain = plain ?: dwarf_formstring(dwarf_attr(&die, DW_AT_name, &attribute));
        if (!to_origin(&die))
            break;
    }
    return plain ?: "";
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned kind)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr_integrate(die, kind, &attribute), &number);
    return number;
}

static const char *full_path(struct sources *sources, struct unit *unit, const char *file)
{
    if (!file || *file == '/')
        return file;
    if (file == unit->last_file)
        return unit->last_path;
    Dwarf_Attribute attribute;
    const char *directory = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
    if (!directory || *directory != '/')
        return file;
    autofree char *path = xasprintf("%s/%s", directory, file);
    unit->last_file = file;
    return unit->last_path = intern_text(&sources->paths, path);
}

static struct source place_of(struct sources *sources, struct unit *unit, Dwarf_Word file, u32 line,
                              u32 discriminator)
{
    if (!dwarf_hasattr(&unit->die, DW_AT_stmt_list))
        return (struct source){0};
    if (!unit->has_header)
        lines_copy_header(sources->line_headers, sources->line_programs,
                          number_of(&unit->die, DW_AT_stmt_list));
    unit->has_header = true;
    Dwarf_Files *files;
    if (!found(sources, dwarf_getsrcfiles(&unit->die, &files, NULL)))
        return (struct source){0};
    return (struct source){NULL, full_path(sources, unit, dwarf_filesrc(files, file, NULL, NULL)),
                           line, .discriminator = discriminator};
}

static struct source line_at(struct sources *sources, struct unit *unit,
                             struct subprogram *subprogram, u64 address)
{
    if (!unit->read_lines && dwarf_hasattr(&unit->die, DW_AT_stmt_list)) {
        struct bytes program = sources->line_programs;
        get_bytes(&program, number_of(&unit->die, DW_AT_stmt_list));
        sources->binary->damaged |= !lines_read(&unit->lines, program);
    }
    unit->read_lines = true;
    const struct line_row *row =
        lines_find(&unit->lines, address, subprogram ? subprogram->declared : (struct line_row){0});
    return row ? place_of(sources, unit, row->file, row->line, row->discriminator)
               : (struct source){0};
}

static struct source line_of_call(struct sources *sources, struct unit *unit, Dwarf_Die *call)
{
    return place_of(sources, unit, number_of(call, DW_AT_call_file),
                    number_of(call, DW_AT_call_line), number_of(call, ATTRIBUTE_DISCRIMINATOR));
}

static struct unit *find_unit(struct sources *sources, u64 address)
{
    u32 index = find_owner(&sources->spans, address);
    return index == NO_ID ? NULL : &sources->units.items[index];
}

const char *sources_function_name(struct sources *sources, link_addr link_address)
{
    struct unit *unit = find_unit(sources, link_address);
    struct subprogram *subprogram = unit ? find_subprogram(sources, unit, link_address) : NULL;
    const char *name = subprogram ? name_of(subprogram->die) : "";
    return *name ? name : NULL;
}

void sources_find(struct sources *sources, link_addr link_address, bool with_lines,
                  source_vec *steps)
{
    struct unit *unit = find_unit(sources, link_address);
    struct subprogram *subprogram = unit ? find_subprogram(sources, unit, link_address) : NULL;
    if (subprogram && !subprogram->indexed) {
        list_calls(sources, unit, subprogram, &subprogram->die, NO_ID, 0);
        index_spans(&subprogram->spans);
        subprogram->declared.file = number_of(&subprogram->die, DW_AT_decl_file);
        subprogram->declared.line = number_of(&subprogram->die, DW_AT_decl_line);
        subprogram->indexed = true;
    }

    struct source step = {0};
    if (unit && with_lines)
        step = line_at(sources, unit, subprogram, link_address);
    for (u32 index = subprogram ? find_owner(&subprogram->spans, link_address) : NO_ID;
         index != NO_ID; index = subprogram->calls.items[index].caller) {
        struct inlined_call *call = &subprogram->calls.items[index];
        step.function = call->name = call->name ?: name_of(call->die);
        if (with_lines)
            step.start_line = call->start_line =
                call->start_line ?: number_of(&call->die, DW_AT_decl_line);
        if (*step.function)
            vec_push(steps, step);
        else
            sources->binary->damaged = true;
        step = with_lines ? line_of_call(sources, unit, &call->die) : (struct source){0};
    }
    step.start_line = subprogram ? subprogram->declared.line : 0;
    vec_push(steps, step);
}

struct sources *sources_create(struct image *image, struct binary *binary, struct binary *shared)
{
    struct debug_sections sections = debug_sections_read(binary, false), shown = sections;
    u8 *line_headers = xcalloc(sections.of[DEBUG_LINE].left, 1);
    shown.of[DEBUG_LINE].at = *vec_push(&binary->buffers, line_headers);
    Dwarf *dwarf = dwarf_over(binary, &shown);
    binary->damaged |= !dwarf;
    if (!dwarf)
        return NULL;
    struct sources *sources = xcalloc(1, sizeof *sources);
    *sources = (struct sources){binary, dwarf, .line_programs = sections.of[DEBUG_LINE],
                                .line_headers = line_headers, .splits = {image, sections}};
    if (shared && (sources->shared = dwarf_open_shared(shared)))
        dwarf_setalt(dwarf, sources->shared);
    binary->starved |= shared && shared->starved;

    Dwarf_Die die;
    u8 type;
    for (Dwarf_CU *cu = NULL;
         found(sources, dwarf_get_units(dwarf, cu, &cu, NULL, &type, &die, NULL));) {
        binary->damaged |= !die.addr;
        if (die.addr && type != DW_UT_type && type != DW_UT_partial &&
            add_spans(sources, NULL, &sources->spans, &die, sources->units.count))
            vec_push(&sources->units, (struct unit){.die = die});
    }
    index_spans(&sources->spans);
    return sources;
}

const char *sources_missing_file(const struct sources *sources)
{
    return sources->missing_file;
}

void sources_destroy(struct sources *sources)
{
    if (!sources)
        return;
    vec_each (unit, &sources->units) {
        forget_subprograms(unit);
        lines_deinit(&unit->lines);
    }
    vec_free(&sources->units);
    vec_free(&sources->spans);
    interner_deinit(&sources->paths);
    splits_deinit(&sources->splits);
    dwarf_end(sources->dwarf);
    dwarf_end(sources->shared);
    free(sources);
}

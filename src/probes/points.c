#include "probes/points.h"

#include "base/suggest.h"
#include "probes/instructions.h"
#include "probes/lines.h"
#include "symbols/demangle.h"

#include <ctype.h>
#include <errno.h>

enum {
    NEARBY_SHOWN = 6,
    NEARBY_REACH = 200 // lines
};

static const char *shown_name(struct program *program, const char *symbol)
{
    autofree char *name = function_name(symbol);
    return arena_strdup(&program->arena, name ?: symbol);
}

static const char *name_of_entry(struct program *program, Dwarf_Die *entry)
{
    return shown_name(program,
                      entry_string(entry, DW_AT_linkage_name) ?: dwarf_diename(entry) ?: "");
}

struct point point_at_address(struct program *program, u64 address)
{
    const struct symbol *symbol = program_function_at(program, address);
    return (struct point){address, symbol, symbol ? shown_name(program, symbol->name) : NULL,
                          .is_entry = symbol && symbol->start == address};
}

bool point_find_scope(struct program *program, struct point *point)
{
    Dwarf_Die *unit = point->scope.addr ? NULL : unit_at(program, point->address);
    autovec entry_vec scopes = {0};
    if (unit)
        scopes_at(unit, point->address, &scopes);
    if (scopes.count)
        point->scope = scopes.items[0];
    return point->scope.addr;
}

const char *point_label(struct program *program, const struct point *point)
{
    if (!point->symbol)
        return arena_format(&program->arena, "%#" PRIx64, point->address);
    return arena_format(&program->arena, "%s+%" PRIu64, shown_name(program, point->symbol->name),
                        point->address - point->symbol->start);
}

static int compare_points(const void *left, const void *right)
{
    const struct point *a = left, *b = right;
    return COMPARE(a->address, b->address)
               ?: COMPARE(a->is_inlined, b->is_inlined)
               ?: COMPARE(b->symbol ? b->symbol->rank : 0, a->symbol ? a->symbol->rank : 0);
}

static void drop_repeats(point_vec *points)
{
    vec_sort(points, compare_points);
    vec_drop_repeats(points, address);
}

// ---- Entries

struct copy_search {
    struct program *program;
    const struct probe_request *request;
    bool as_glob;
    struct map verdicts; // by the entry that copies refer to
    point_vec *points;
};

static void add_real_copies(struct copy_search *search)
{
    struct program *program = search->program;
    const char *file = search->request->file;
    vec_each (symbol, &program->functions.symbols) {
        if (!function_is_named(symbol->name, search->request->function, search->as_glob))
            continue;
        struct point point = {symbol->start, symbol, shown_name(program, symbol->name),
                              .is_entry = true};
        if (file &&
            !(point_find_scope(program, &point) && file_matches(entry_file(&point.scope), file)))
            continue;
        if (symbol->indirect)
            note_warning(program->notes,
                         "%s only chooses code for this processor, once, so its probe will not see "
                         "the calls.\nFind that code with -F '*%s*'.",
                         point.function, point.function);
        vec_push(search->points, point);
    }
}

static const char *last_part(const char *name)
{
    for (const char *colons; (colons = strstr(name, "::"));)
        name = colons + 2;
    return name;
}

static bool is_wanted(struct copy_search *search, Dwarf_Die *origin)
{
    const char *wanted = search->request->function, *file = search->request->file;
    const char *linked = entry_string(origin, DW_AT_linkage_name), *plain = dwarf_diename(origin);
    bool named = function_is_named(linked ?: plain ?: "", wanted, search->as_glob);
    if (!named && !linked && plain && strstr(wanted, "::") &&
        name_matches(last_part(wanted), plain)) {
        autofree char *qualified = entry_qualified_name(origin);
        named = name_matches(wanted, qualified);
    }
    return named && (!file || file_matches(entry_file(origin), file));
}

// gcc may split a function and then inline the second part back, as a call from the declaration.
static bool is_second_part(Dwarf_Die *copy)
{
    return entry_number(copy, DW_AT_call_line, 0) == entry_number(copy, DW_AT_decl_line, 1) &&
           entry_number(copy, DW_AT_call_column, 0) == entry_number(copy, DW_AT_decl_column, 1) &&
           entry_number(copy, DW_AT_call_file, 0) == entry_number(copy, DW_AT_decl_file, 1);
}

static void add_inlined_copy(Dwarf_Die *entry, Dwarf_Die *enclosing, void *context)
{
    struct copy_search *search = context;
    Dwarf_Die origin;
    if (dwarf_tag(entry) != DW_TAG_inlined_subroutine ||
        !entry_follow(entry, DW_AT_abstract_origin, &origin))
        return;
    u32 verdict = map_get(&search->verdicts, (uintptr_t)origin.addr);
    if (verdict == NO_ID)
        map_set(&search->verdicts, (uintptr_t)origin.addr, verdict = is_wanted(search, &origin));
    u64 address = verdict && !is_second_part(entry) ? entry_address(entry) : 0;
    const struct symbol *symbol = address ? program_function_at(search->program, address) : NULL;
    if (symbol)
        vec_push(search->points,
                 (struct point){address, symbol, name_of_entry(search->program, entry), *entry,
                                .is_entry = true, .is_inlined = true});
}

static void add_inlined_copies(struct copy_search *search)
{
    const char *name = last_part(search->request->function);
    bool is_plain = is_identifier(name) && !is_cpp_or_rust(name);
    autovec entry_vec units = {0};
    // Rust adds the types to the name of a generic function in DWARF, but not in its symbol.
    units_naming(search->program, is_plain && name == search->request->function ? name : NULL,
                 &units);
    vec_each (unit, &units)
        unit_visit(unit, add_inlined_copy, search);
    map_deinit(&search->verdicts);
}

static struct error *no_such_function(struct program *program, const struct probe_request *request)
{
    struct suggestions near = {.typed = request->function};
    vec_each (symbol, &program->functions.symbols) {
        autofree char *name = function_name(symbol->name);
        if (name)
            suggest(&near, name);
    }
    struct error *error = error_new("%s has no function '%s'%s%s", program->name, request->function,
                                    request->file ? " in " : "", request->file ?: "");
    error->number = ENOENT;
    error = error_suggest(error, &near, "");
    if (!program->functions.symbols.count)
        return error_remedy(error, "It is stripped: install its debug package.");
    if (program->kind == PROGRAM_KERNEL)
        return error_remedy(error,
                            "'stethos probe -F' lists them. For a program's, name it with -x.");
    if (program->kind == PROGRAM_MODULE)
        return error_remedy(error, "'stethos probe -m %s -F' lists them.", program->name);
    return error_remedy(error,
                        "'stethos probe -x %s -F' lists them. For a library's, name that "
                        "instead, as in -x libc.",
                        program->name);
}

struct error *points_find_entries(struct program *program, const struct probe_request *request,
                                  bool real_only, point_vec *points)
{
    if (request->file && !program_dwarf(program))
        return program_lacks_dwarf(program, "source files");
    // "f(char*)" is a name if anything has it, and only otherwise a glob.
    struct copy_search search = {program, request, .points = points};
    add_real_copies(&search);
    if ((search.as_glob = !points->count && strpbrk(request->function, "*?[")))
        add_real_copies(&search);
    if (!real_only)
        add_inlined_copies(&search);
    drop_repeats(points);
    return points->count ? NULL : no_such_function(program, request);
}

// ---- Lines

static struct point point_of_row(struct program *program, struct probe_line *row)
{
    return (struct point){
        row->address,
        program_function_at(program, row->address),
        name_of_entry(program, &row->owner),
        row->owner,
        .is_entry = row->address == entry_address(&row->owner),
        .is_inlined = dwarf_tag(&row->owner) == DW_TAG_inlined_subroutine,
    };
}

// With `within`, only in that copy of a function.
static void add_line(struct program *program, Dwarf_Die *unit, const row_vec *rows, int line,
                     const Dwarf_Die *within, point_vec *points)
{
    autovec row_vec chosen = {0};
    rows_of_line(unit, rows, line, &chosen);
    vec_each (row, &chosen) {
        struct point point = point_of_row(program, row);
        if (point.symbol && (!within || within->addr == row->owner.addr))
            vec_push(points, point);
    }
}

struct error *error_nearby_lines(struct error *error, const char *lead, struct program *program,
                                 const struct point *point, int line, point_test *suits,
                                 void *context)
{
    Dwarf_Die scope = point->scope, unit;
    const char *file = scope.addr ? entry_file(&scope) : NULL;
    if (!file || !dwarf_diecu(&scope, &unit, NULL, NULL))
        return error;
    autovec row_vec rows = {0};
    rows_of_file(&unit, file, &rows);
    int first = (int)entry_number(&scope, DW_AT_decl_line, 0);
    autovec int_vec found = {0};
    for (int step = 0; step <= 2 * NEARBY_REACH && found.count < NEARBY_SHOWN; step++) {
        int other = line + (step % 2 ? -(step + 1) / 2 : step / 2);
        autovec point_vec points = {0};
        add_line(program, &unit, &rows, other, &scope, &points);
        if (points.count && (!suits || suits(program, points.items, context)))
            vec_push(&found, other - first);
    }
    int_vec_normalise(&found);
    autobuffer struct buffer list = {0};
    vec_each (number, &found)
        put_format(&list, "%s%s:%d", list.size ? ", " : "", point->function, *number);
    return list.size ? error_remedy(error, "%s %s.", lead, buffer_string(&list)) : error;
}

static char *without_blanks(const char *text)
{
    char *packed = xstrdup(text), *next = packed;
    for (; *text; text++)
        if (!isspace((u8)*text))
            *next++ = *text;
    *next = '\0';
    return packed;
}

static struct error *add_lines_like(struct program *program, Dwarf_Die *unit, const row_vec *rows,
                                    const char *pattern, const Dwarf_Die *within, point_vec *points)
{
    scoped(source_text_deinit) struct source_text text = {0};
    TRY(rows->count ? source_text_read(&text, program, unit, rows->items[0].file) : NULL);
    for (size_t i = 0; i < text.lines.count; i++) {
        autofree char *packed = without_blanks(text.lines.items[i]);
        if (name_matches(pattern, packed))
            add_line(program, unit, rows, (int)i + 1, within, points);
    }
    return NULL;
}

static struct error *no_such_line(const struct probe_request *request)
{
    const char *name = request->function ?: request->file;
    return request->pattern
               ? error_new("no line of %s that has code is like '%s'", name, request->pattern)
               : error_new("%s:%d has no code of its own", name, request->line);
}

static struct error *find_in_function(struct program *program, const struct probe_request *request,
                                      bool real_only, point_vec *points)
{
    autovec point_vec copies = {0};
    TRY(points_find_entries(program, request, real_only, &copies));
    autovec row_vec rows = {0};
    const char *read = NULL; // a unit has its own copy of each file's name
    struct point *known = NULL;
    vec_each (copy, &copies) {
        Dwarf_Die unit;
        const char *file = point_find_scope(program, copy) ? entry_file(&copy->scope) : NULL;
        if (!file || !dwarf_diecu(&copy->scope, &unit, NULL, NULL))
            continue;
        if (file != read || unit.cu != known->scope.cu) {
            rows.count = 0;
            rows_of_file(&unit, read = file, &rows);
        }
        known = copy;
        int first = (int)entry_number(&copy->scope, DW_AT_decl_line, 0);
        if (request->pattern)
            TRY(add_lines_like(program, &unit, &rows, request->pattern, &copy->scope, points));
        else
            add_line(program, &unit, &rows, first + request->line, &copy->scope, points);
    }
    if (!known)
        return program_lacks_dwarf(program, "lines");
    if (points->count)
        return NULL;
    int line =
        (int)entry_number(&known->scope, DW_AT_decl_line, 0) + MIN(request->line, NEARBY_REACH);
    return error_remedy(
        error_nearby_lines(no_such_line(request), "These have:", program, known, line, NULL, NULL),
        "Lines count from 0 at the function's name; -L shows them.");
}

struct error *no_such_file(struct program *program, const char *file)
{
    struct suggestions near = {.typed = path_base(file)};
    vec_each (unit, &program->units)
        suggest(&near, path_base(dwarf_diename(unit) ?: ""));
    return error_suggest(error_new("%s has no code from %s", program->name, file), &near, "");
}

static struct error *find_in_file(struct program *program, const struct probe_request *request,
                                  point_vec *points)
{
    if (!program_dwarf(program))
        return program_lacks_dwarf(program, "lines");
    autovec entry_vec units = {0};
    units_with_file(program, request->file, &units);
    int before = 0, after = 0;
    bool has_code = false;
    vec_each (unit, &units) {
        autovec row_vec rows = {0};
        rows_of_file(unit, request->file, &rows);
        if (request->pattern)
            TRY(add_lines_like(program, unit, &rows, request->pattern, NULL, points));
        else
            add_line(program, unit, &rows, request->line, NULL, points);
        vec_each (row, &rows) {
            has_code |= row->line == request->line;
            before = row->line < request->line ? MAX(before, row->line) : before;
            after = row->line > request->line && (!after || row->line < after) ? row->line : after;
        }
    }
    if (points->count)
        return NULL;
    if (has_code)
        return program_lacks_dwarf(program, "lines");
    if (!before && !after)
        return no_such_file(program, request->file);
    if (request->pattern)
        return no_such_line(request);
    return before && after
               ? error_remedy(no_such_line(request), "The nearest lines that have are %d and %d.",
                              before, after)
               : error_remedy(no_such_line(request), "The nearest line that has is %d.",
                              before ?: after);
}

// ---- Offsets

static struct error *find_address(struct program *program, u64 address, point_vec *points)
{
    u64 linked, offset;
    if (program->kind == PROGRAM_USER && binary_link_address(program->binary, address, &linked) &&
        program_file_offset(program, linked, &offset))
        address = linked;
    struct point point = point_at_address(program, address);
    if (!point.symbol &&
        !(program->kind == PROGRAM_USER && program_file_offset(program, address, &offset)))
        return error_new("%s has no code at %#" PRIx64, program->name, address);
    return check_boundary(program, vec_push(points, point));
}

static struct error *find_offsets(struct program *program, const struct probe_request *request,
                                  point_vec *points)
{
    TRY(points_find_entries(program, request, true, points));
    vec_each (point, points) {
        const struct symbol *whole = program_function_at(program, point->address);
        if (whole && request->offset >= whole->size)
            return error_new("%s has only %" PRIu64 " bytes", point->function, whole->size);
        point->address += request->offset;
        point->is_entry = !request->offset;
        TRY(check_boundary(program, point));
    }
    return NULL;
}

struct error *points_find(struct program *program, const struct probe_request *request,
                          bool real_only, point_vec *points)
{
    if (request->has_offset)
        return request->function ? find_offsets(program, request, points)
                                 : find_address(program, request->offset, points);
    if (request->function && !request->pattern && !request->line)
        return points_find_entries(program, request, real_only, points);
    TRY(request->function ? find_in_function(program, request, real_only, points)
                          : find_in_file(program, request, points));
    drop_repeats(points);
    return NULL;
}

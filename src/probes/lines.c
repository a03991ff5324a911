#include "probes/lines.h"

#include "base/file.h"

#include <errno.h>

bool file_matches(const char *path, const char *wanted)
{
    if (!path)
        return false;
    wanted += starts_with(wanted, "./") ? 2 : 0;
    size_t length = strlen(path), tail = strlen(wanted);
    if (*wanted == '/' && *path != '/' && length < tail) // compiled under a relative name
        return file_matches(wanted, path);
    return ends_with(path, wanted) && (length == tail || path[length - tail - 1] == '/');
}

// False for the row that only ends a sequence.
static bool read_row(Dwarf_Lines *table, size_t index, struct probe_line *row, bool *is_statement)
{
    Dwarf_Line *line = dwarf_onesrcline(table, index);
    Dwarf_Addr address = 0;
    bool is_end = true;
    *row = (struct probe_line){.file = dwarf_linesrc(line, NULL, NULL)};
    dwarf_lineaddr(line, &address);
    dwarf_lineno(line, &row->line);
    dwarf_linecol(line, &row->column);
    dwarf_lineendsequence(line, &is_end);
    row->address = address;
    return dwarf_linebeginstatement(line, is_statement) == 0 && !is_end;
}

struct declarations {
    const char *file;
    row_vec *rows;
};

static void add_declaration(Dwarf_Die *entry, Dwarf_Die *enclosing, void *context)
{
    struct declarations *wanted = context;
    u64 address = dwarf_tag(entry) == DW_TAG_subprogram ? entry_address(entry) : 0;
    if (address && file_matches(entry_file(entry), wanted->file))
        vec_push(wanted->rows,
                 (struct probe_line){address, entry_file(entry),
                                     (int)entry_number(entry, DW_AT_decl_line, 0), -1});
}

void rows_of_file(Dwarf_Die *unit, const char *file, row_vec *rows)
{
    Dwarf_Lines *table;
    size_t count;
    if (dwarf_getsrclines(unit, &table, &count) != 0)
        return;
    struct probe_line row, previous = {0};
    bool is_statement, matches = false;
    for (size_t i = 0; i < count; i++) {
        if (!read_row(table, i, &row, &is_statement)) {
            previous.line = 0;
        } else if (is_statement && row.line) {
            matches = row.file == previous.file ? matches : file_matches(row.file, file);
            row.continues = row.file == previous.file && row.line == previous.line;
            if (matches)
                vec_push(rows, row);
            previous = row;
        }
    }
    unit_visit(unit, add_declaration, &(struct declarations){file, rows});
}

// A line may start where a function that it calls was inlined, so the innermost will not do. It
// belongs to the function that was declared last before it; of two copies, the one that holds it.
static void consider_owner(Dwarf_Die *scope, struct probe_line *row, u64 *best, int depth)
{
    u64 declared = entry_number(scope, DW_AT_decl_line, 0);
    u64 merit = 2 * declared +
                (dwarf_haspc(scope, row->address) > 0 || entry_address(scope) == row->address);
    if (entry_is_function(scope) && merit >= *best && declared <= (u64)row->line &&
        streq(entry_file(scope) ?: "", row->file)) {
        *best = merit;
        row->owner = *scope;
    }
    Dwarf_Die child;
    each_child (&child, scope)
        if ((entry_is_block(&child) || dwarf_tag(&child) == DW_TAG_inlined_subroutine) &&
            depth < NESTING_MAX && entry_touches(&child, row->address))
            consider_owner(&child, row, best, depth + 1);
}

static bool find_owner(Dwarf_Die *unit, struct probe_line *row)
{
    autovec entry_vec scopes = {0};
    scopes_at(unit, row->address, &scopes);
    if (!scopes.count)
        return false;
    row->owner = scopes.items[0];
    consider_owner(scopes.items, row, &(u64){0}, 0);
    return true;
}

// Cold code lies apart, often before the function's entry.
static bool comes_before(struct probe_line *a, struct probe_line *b)
{
    u64 entry = entry_address(&a->owner);
    return a->address - entry < b->address - entry || (a->address == b->address && a < b);
}

// A line has many rows: for its parts, and for coming back to it after a call. The column of the
// first one tells which of the others are copies of it, as in a loop that was unrolled.
void rows_of_line(Dwarf_Die *unit, const row_vec *rows, int line, row_vec *chosen)
{
    autovec row_vec candidates = {0};
    vec_each (row, rows)
        if (row->line == line && !row->continues && !find_owner(unit, vec_push(&candidates, *row)))
            candidates.count--;

    struct map first_by_owner = {0};
    for (u32 i = 0; i < candidates.count; i++) {
        struct probe_line *row = &candidates.items[i];
        u32 first = map_intern(&first_by_owner, (uintptr_t)row->owner.addr, i);
        if (comes_before(row, &candidates.items[first]))
            map_set(&first_by_owner, (uintptr_t)row->owner.addr, i);
    }
    vec_each (row, &candidates)
        if (row->column ==
            candidates.items[map_get(&first_by_owner, (uintptr_t)row->owner.addr)].column)
            vec_push(chosen, *row);
    map_deinit(&first_by_owner);
}

bool row_starts_at(Dwarf_Die *unit, u64 address)
{
    Dwarf_Addr start;
    return dwarf_lineaddr(dwarf_getsrc_die(unit, address), &start) == 0 && start == address;
}

// clang marks the place. gcc does not, but starts a second statement there.
u64 prologue_end(Dwarf_Die *unit, Dwarf_Die *function, u64 entry)
{
    Dwarf_Lines *table;
    size_t count;
    u64 second = 0;
    if (dwarf_getsrclines(unit, &table, &count) != 0)
        return entry;
    for (size_t i = 0; i < count; i++) {
        struct probe_line row;
        bool is_statement, is_marked = false;
        if (!read_row(table, i, &row, &is_statement) || row.address < entry)
            continue;
        if (dwarf_haspc(function, row.address) <= 0)
            break;
        if (dwarf_lineprologueend(dwarf_onesrcline(table, i), &is_marked) == 0 && is_marked)
            return row.address;
        if (!second && is_statement && row.address > entry)
            second = row.address;
    }
    return second ?: entry;
}

// ---- Text

static int read_source(struct source_text *text, const char *path)
{
    return source_file_read(&text->file, text->path = path);
}

// Tries the path under the directory, with fewer and fewer of its leading parts.
static bool read_moved_source(struct source_text *text, struct program *program, const char *path)
{
    for (const char *rest = path; program->request.sources && rest; rest = strchr(rest + 1, '/'))
        if (read_source(text, arena_format(&program->arena, "%s/%s", program->request.sources,
                                           rest + (*rest == '/'))) == 0)
            return true;
    return false;
}

struct error *source_text_read(struct source_text *text, struct program *program, Dwarf_Die *unit,
                               const char *file)
{
    const char *directory = *file == '/' ? NULL : entry_string(unit, DW_AT_comp_dir);
    const char *path = directory && !(*directory == '.' && starts_with(file, directory))
                           ? arena_format(&program->arena, "%s/%s", directory, file)
                           : file;
    int failure = read_moved_source(text, program, path) ? 0 : read_source(text, path);
    if (failure)
        return error_remedy(error_errno(failure, "cannot read %s", path),
                            "Name the directory of the sources with -s.");
    for (u32 number = 1; number <= text->file.line_starts.count; number++)
        vec_push(&text->lines, source_file_line(&text->file, number));
    return NULL;
}

void source_text_deinit(struct source_text *text)
{
    vec_free(&text->lines);
    source_file_deinit(&text->file);
}

#include "probes/survey.h"

#include "probes/markers.h"
#include "probes/variables.h"

#include <limits.h>

// ---- Functions

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void offer(string_vec *names, const char *filter, char *name, bool is_selected)
{
    if (name && (is_selected || name_filter_selects(filter, name)))
        vec_push(names, name);
    else
        free(name);
}

void survey_functions(struct program *program, const char *filter, bool mangled, string_vec *names)
{
    autovec marker_vec markers = {0};
    if (*filter == '%')
        markers_list(program, &markers);
    vec_each (marker, &markers)
        offer(names, filter, xasprintf("%%sdt_%s:%s", marker->provider, marker->name), false);
    bool is_name = name_can_be_typed(filter) && !strpbrk(filter, "*?[!");
    vec_each (symbol, &program->functions.symbols) {
        char *name = function_name(symbol->name);
        if (name && mangled) {
            free(name);
            name = xstrdup(symbol->name);
        }
        offer(names, filter, name, is_name && function_is_named(symbol->name, filter, false));
    }
    vec_sort(names, compare_names);
    size_t kept = 0;
    vec_each (name, names) {
        if (kept && streq(*name, names->items[kept - 1]))
            free(*name);
        else
            names->items[kept++] = *name;
    }
    names->count = kept;
}

// ---- Lines

struct extent {
    const char *file;
    int first, limit; // the function's own lines are below the limit
};

// Its code is mixed with that of its callees and callers, and one further down the file marks its
// end. A lambda does not.
static void narrow_extent(Dwarf_Die *entry, Dwarf_Die *enclosing, void *context)
{
    struct extent *extent = context;
    bool has_code = entry_is_function(entry) && entry_address(entry) &&
                    !dwarf_hasattr_integrate(entry, DW_AT_artificial);
    int line = has_code ? (int)entry_number(entry, DW_AT_decl_line, 0) : 0;
    const char *name = dwarf_diename(entry) ?: "";
    if (line > extent->first && line < extent->limit && !starts_with(name, "operator()") &&
        *name != '{' && streq(entry_file(entry) ?: "", extent->file))
        extent->limit = line;
}

static void read_text_of(struct line_survey *survey, struct program *program, Dwarf_Die *unit,
                         const char *file)
{
    struct error *error = source_text_read(&survey->text, program, unit, file);
    if (error)
        note_warning(program->notes, "%s\n%s", error->cause, error->remedy);
    error_free(error);
}

// The brace that ends a function often has no code.
static int closing_line(const struct source_text *text, int first, int last)
{
    if (first == last || first < 1 || (size_t)last > text->lines.count)
        return last;
    size_t indent = strspn(text->lines.items[first - 1], " \t");
    for (int line = last; (size_t)line <= text->lines.count; line++) {
        const char *words = text->lines.items[line - 1];
        if (strspn(words, " \t") <= indent && words[strspn(words, " \t")] == '}')
            return line;
    }
    return last;
}

static struct error *survey_function(struct program *program, const struct probe_request *request,
                                     struct line_survey *survey)
{
    autovec point_vec copies = {0};
    // Inlined copies take longer to find, and add little to a real one.
    if (!succeeded(points_find_entries(program, request, true, &copies)))
        TRY(points_find_entries(program, request, false, &copies));
    autovec row_vec rows = {0};
    struct extent extent = {.limit = INT_MAX};
    Dwarf_Die unit = {0};
    vec_each (copy, &copies) {
        const char *file = point_find_scope(program, copy) ? entry_file(&copy->scope) : NULL;
        if (!file)
            continue;
        int first = (int)entry_number(&copy->scope, DW_AT_decl_line, 0);
        if (extent.file &&
            (first != extent.first || !streq(path_base(file), path_base(extent.file)))) {
            note_warning(program->notes, "another function of that name is %s@%s", copy->function,
                         file);
            continue;
        }
        bool is_new_unit =
            unit.cu != copy->scope.cu && dwarf_diecu(&copy->scope, &unit, NULL, NULL);
        if (is_new_unit) {
            rows.count = 0;
            rows_of_file(&unit, file, &rows);
        }
        if (!extent.file)
            read_text_of(survey, program, &unit, file);
        extent = (struct extent){file, first, extent.limit};
        survey->function = survey->function ?: copy->function;
        if (is_new_unit || !copy->is_inlined)
            unit_visit(copy->is_inlined ? &unit : &copy->scope, narrow_extent, &extent);
        vec_push(&survey->probeable, first);
        vec_each (row, &rows)
            if (row->line > first &&
                (copy->is_inlined ? entry_touches(&copy->scope, row->address)
                                  : dwarf_haspc(&copy->scope, row->address) > 0))
                vec_push(&survey->probeable, row->line);
    }
    if (!extent.file)
        return program_lacks_dwarf(program, "lines");
    int_vec_normalise(&survey->probeable);
    while (survey->probeable.count > 1 && *vec_last(&survey->probeable) >= extent.limit)
        survey->probeable.count--;
    survey->origin = extent.first;
    survey->last = closing_line(&survey->text, extent.first, *vec_last(&survey->probeable));
    return NULL;
}

static struct error *survey_file(struct program *program, const char *file,
                                 struct line_survey *survey)
{
    if (!program_dwarf(program))
        return program_lacks_dwarf(program, "lines");
    autovec entry_vec units = {0};
    units_with_file(program, file, &units);
    vec_each (unit, &units) {
        autovec row_vec rows = {0};
        rows_of_file(unit, file, &rows);
        if (rows.count && !survey->text.path)
            read_text_of(survey, program, unit, rows.items->file);
        vec_each (row, &rows)
            vec_push(&survey->probeable, row->line);
    }
    if (!survey->probeable.count)
        return no_such_file(program, file);
    int_vec_normalise(&survey->probeable);
    survey->last = (int)survey->text.lines.count ?: *vec_last(&survey->probeable);
    return NULL;
}

struct error *survey_lines(struct program *program, const struct probe_request *request,
                           struct line_survey *survey)
{
    TRY(request->function ? survey_function(program, request, survey)
                          : survey_file(program, request->file, survey));
    survey->first = MAX((i64)survey->origin + request->line, 1);
    if (survey->first > survey->last)
        return error_new("%s ends at line %d", request->function ?: request->file,
                         survey->last - survey->origin);
    survey->last = MIN(survey->last, (i64)survey->origin + request->last_line);
    return NULL;
}

void line_survey_deinit(struct line_survey *survey)
{
    vec_free(&survey->probeable);
    source_text_deinit(&survey->text);
}

// ---- Variables

static void put_range(struct buffer *out, const struct symbol *function, u64 start, u64 end)
{
    start = MAX(start, function->start);
    end = MIN(end, function->start + function->size);
    if (start < end)
        put_format(out, "%s%" PRIu64 "-%" PRIu64, out->size ? "," : "", start - function->start,
                   end - function->start);
}

static const char *ranges_of(struct program *program, const struct point *point,
                             struct variable *variable)
{
    const struct symbol *function = program_function_at(program, point->address);
    Dwarf_Attribute list;
    if (!function)
        return "";
    autobuffer struct buffer ranges = {0};
    Dwarf_Addr base, start, end;
    Dwarf_Op *ops;
    size_t count;
    struct point there = *point;
    there.is_entry = false;
    if (variable->entry.addr && dwarf_attr(&variable->entry, DW_AT_location, &list)) {
        for (ptrdiff_t at = 0;
             (at = dwarf_getlocations(&list, at, &base, &start, &end, &ops, &count)) > 0;) {
            there.address = start ?: point->address;
            if (variable_is_readable(program, &there, variable))
                put_range(&ranges, function, start, end);
        }
    } else if (variable_is_readable(program, point, variable)) {
        put_range(&ranges, function, 0, variable->slot ? function->start + 1 : UINT64_MAX);
    }
    autofree char *name = function_name(function->name);
    return arena_format(&program->arena, "%s+[%s]", name ?: function->name, buffer_string(&ranges));
}

static int compare_listing_entries(const void *left, const void *right)
{
    const struct variable_listing_entry *a = left, *b = right;
    return COMPARE(a->is_readable, b->is_readable) ?: strcmp(a->type, b->type) ?: strcmp(a->name, b->name);
}

static struct error *survey_point(struct program *program, struct point *point,
                                  const struct variable_query *query, listing_entry_vec *found)
{
    autovec variable_vec variables = {0};
    TRY(variables_at(program, point, &variables));
    if (query->with_globals)
        variables_of_unit(point, &variables);
    const char *label = point_label(program, point);
    autovec listing_entry_vec own = {0};
    vec_each (variable, &variables) {
        bool is_readable =
            variable_is_readable(program, point, variable) ||
            (variable->entry.addr && dwarf_hasattr(&variable->entry, DW_AT_declaration));
        if ((is_readable || query->with_ranges) &&
            name_filter_selects(query->filter, variable->name))
            vec_push(&own,
                     (struct variable_listing_entry){
                         label, type_name(program, variable->type), variable->name, is_readable,
                         query->with_ranges ? ranges_of(program, point, variable) : NULL});
    }
    vec_sort(&own, compare_listing_entries);
    vec_each (listing_entry, &own)
        if (listing_entry == own.items || compare_listing_entries(listing_entry - 1, listing_entry))
            vec_push(found, *listing_entry);
    if (!own.count)
        vec_push(found, (struct variable_listing_entry){label});
    return NULL;
}

struct error *survey_variables(struct program *program, const struct probe_request *request,
                               const struct variable_query *query, listing_entry_vec *found)
{
    if (request->marker || request->arguments.count)
        return error_new("-V takes a function or a line, and no arguments");
    autovec point_vec points = {0};
    TRY(points_find(program, request, query->no_inlines, &points));
    struct error *error = NULL;
    vec_each (point, &points)
        error = error_first(error, survey_point(program, point, query, found));
    if (found->count)
        error_free(take(error));
    return error;
}

// ---- Probes

static void put_point(struct buffer *out, struct program *program, u64 address, bool is_return)
{
    struct point point = point_at_address(program, address);
    Dwarf_Die *unit = point.symbol ? unit_at(program, address) : NULL;
    autovec entry_vec scopes = {0};
    if (unit)
        scopes_at(unit, address, &scopes);
    while (scopes.count > 1 && (point.is_entry || !entry_is_function(vec_last(&scopes))))
        scopes.count--;
    Dwarf_Die *scope = scopes.count ? vec_last(&scopes) : NULL;
    const char *file = scope ? entry_file(scope) : NULL;
    int line = 0, first = file ? (int)entry_number(scope, DW_AT_decl_line, 0) : 0;
    if (file && address == entry_address(scope))
        line = first;
    else if (file && row_starts_at(unit, address))
        dwarf_lineno(dwarf_getsrc_die(unit, address), &line);

    if (!file || line < first)
        put_text(out, point.is_entry ? point.function : point_label(program, &point));
    else
        put_text(out, scopes.count > 1 ? dwarf_diename(scope) ?: "" : point.function);
    if (file && line > first)
        put_format(out, ":%d", line - first);
    put_format(out, "%s%s%s", is_return ? "%return" : "", file ? "@" : "", file ?: "");
}

static bool find_address(struct program *program, const struct probe *probe, const char *place,
                         u64 *address)
{
    if (!probe->in_kernel)
        return binary_link_address(program->binary, strtoull(place, NULL, 16), address);
    autofree char *name = xstrndup(place, strcspn(place, "+"));
    const struct symbol *symbol = symtab_find_name(&program->functions, name);
    u64 start = streq(name, "_text") ? program->text : symbol ? symbol->start : 0;
    *address = start + strtoull(place + strlen(name), NULL, 0);
    return start;
}

void survey_probes(struct probes *probes, const struct program_request *kernel)
{
    scoped(program_close) struct program program = {0};
    const char *opened = NULL;
    bool is_open = false;
    vec_each (probe, &probes->list) {
        const char *colon = probe->in_kernel ? strchr(probe->place, ':') : NULL;
        const char *module =
            colon ? arena_copy(&probes->arena, probe->place, colon - probe->place) : NULL;
        const char *home = probe->path ?: module ?: "", *place = colon ? colon + 1 : probe->place;
        if (!opened || !streq(opened, home)) {
            program_close(&program);
            struct program_request request = {probe->path, module, kernel->vmlinux, kernel->symfs};
            is_open = succeeded(program_open(&program, &request, NULL));
            opened = home;
        }
        autobuffer struct buffer text = {0};
        u64 address;
        if (is_open && find_address(&program, probe, place, &address))
            put_point(&text, &program, address, probe->is_return);
        else
            put_format(&text, "%s%s", place, probe->is_return ? "%return" : "");
        put_format(&text, "%s%s", *home ? " in " : "", home);
        for (const char *field = probe->fetches; *field; field = strchrnul(field + 1, ' '))
            put_format(&text, "%s%.*s", field == probe->fetches ? " with" : "",
                       (int)strcspn(field, "="), field);
        probe->about = arena_strdup(&probes->arena, buffer_string(&text));
    }
}

#include "probes/define.h"

#include "base/suggest.h"
#include "probes/go.h"
#include "probes/instructions.h"
#include "probes/lines.h"
#include "probes/markers.h"
#include "probes/variables.h"
#include "symbols/demangle.h"
#include "symbols/elf/go_table.h"

#include <ctype.h>
#include <errno.h>

enum {
    STEM_MAX = 48,       // of the 63 bytes that a name may have, which leaves room for suffixes
    INSTANCES_MAX = 4096 // the kernel's limit
};

struct definer {
    struct probes *probes;
    struct program *program;
    const struct probe_request *request;
    const struct probe_options *options;
};

// ---- Names

// "ns::f(int)" becomes "ns_f_int".
static const char *to_identifier(struct arena *arena, const char *text, size_t length)
{
    autobuffer struct buffer name = {0};
    bool owes_gap = isdigit((u8)*text);
    for (size_t i = 0; i < length && name.size < STEM_MAX; i++) {
        bool is_kept = isalnum((u8)text[i]) || text[i] == '_';
        if (is_kept && owes_gap)
            put_char(&name, '_');
        if (is_kept)
            put_char(&name, text[i]);
        owes_gap = !is_kept && name.size;
    }
    return name.size ? arena_strdup(arena, buffer_string(&name)) : "_";
}

static const char *usual_group(struct arena *arena, const struct program *program)
{
    if (program->kind != PROGRAM_USER)
        return "probe";
    const char *base = path_base(program->name);
    size_t length = 0;
    while (isalnum((u8)base[length]) || base[length] == '_')
        length++;
    return arena_format(arena, "probe_%.*s", (int)MIN(length, STEM_MAX), base);
}

static const char *usual_event(const struct definer *definer, const struct point *point)
{
    const struct probe_request *request = definer->request;
    struct arena *arena = &definer->probes->arena;
    const char *stem = arena_format(arena, "abs_%" PRIx64, request->offset);
    if (point->function && (request->function || !request->has_offset)) {
        bool tells_overload = request->function && strchr(request->function, '(');
        bool is_go_method = strstr(point->function, ".(");
        const char *end = tells_overload || is_go_method ? NULL : strrchr(point->function, '(');
        stem = to_identifier(arena, point->function,
                             end ? (size_t)(end - point->function) : strlen(point->function));
    }
    if (request->function && request->line)
        return arena_format(arena, "%s_L%d", stem, request->line);
    return request->is_return ? arena_format(arena, "%s__return", stem) : stem;
}

static bool belong_together(const struct definer *definer, const struct probe *a,
                            const struct probe *b)
{
    return a->request == b->request && streq(a->fields, b->fields) &&
           (definer->request->event || streq(a->function ?: "", b->function ?: ""));
}

// Joins the event of the probes that it belongs with, or else takes the first free name.
static struct error *choose_name(const struct definer *definer, struct probe *probe)
{
    const struct probe_options *options = definer->options;
    const char *stem = probe->event;
    for (int repeat = 1;; repeat++) {
        const struct probe *ours = probes_find(definer->probes, probe->group, probe->event);
        bool exists =
            options->existing && probes_find(options->existing, probe->group, probe->event);
        if (ours ? belong_together(definer, ours, probe) : !exists)
            return NULL;
        if (exists && repeat == 1 && !options->force)
            return error_remedy(error_new("%s:%s exists already", probe->group, probe->event),
                                "Remove it with --del, give the new one a NAME=, or add it beside "
                                "the old one with -f.");
        probe->event = arena_format(&definer->probes->arena, "%.58s_%d", stem, repeat);
    }
}

// ---- One probe

static struct error *place_probe(const struct definer *definer, const struct point *point,
                                 struct probe *probe)
{
    struct program *program = definer->program;
    struct arena *arena = &definer->probes->arena;
    const struct symbol *symbol = point->symbol;
    u64 offset;
    if (program->kind == PROGRAM_USER) {
        if (!program_file_offset(program, point->address, &offset))
            return error_remedy(
                error_new("%s holds no code at %s", program->name, point_label(program, point)),
                "Name the program itself, not its debug file.");
        probe->path = arena_strdup(arena, program->name);
        probe->place = arena_format(arena, "%#" PRIx64, offset);
    } else if (program->kind == PROGRAM_KERNEL && program->text) {
        // Many of the kernel's static functions share a name.
        probe->place = arena_format(arena, "_text+%" PRIu64, point->address - program->text);
    } else {
        bool in_module = program->kind == PROGRAM_MODULE;
        probe->place =
            arena_format(arena, "%s%s%s+%" PRIu64, in_module ? program->name : "",
                         in_module ? ":" : "", symbol->name, point->address - symbol->start);
    }
    return NULL;
}

static const char *describe(const struct definer *definer, const struct point *point,
                            const argument_vec *arguments)
{
    const struct probe_request *request = definer->request;
    autobuffer struct buffer text = {0};
    if (request->marker)
        put_format(&text, "%%%s", point->function);
    else if (request->has_line && !request->function)
        put_format(&text, "%s:%d", request->file, request->line);
    else if (request->line)
        put_format(&text, "%s:%d", point->function, request->line);
    else if (request->has_offset || request->pattern)
        put_text(&text, point_label(definer->program, point));
    else
        put_text(&text, point->function);
    put_text(&text, request->is_return ? "%return" : "");
    if (definer->program->kind != PROGRAM_KERNEL)
        put_format(&text, " in %s", definer->program->name);
    vec_each (argument, arguments)
        if (!streq(argument->name ?: "", GOROUTINE_FIELD))
            put_format(&text, " %s%s", argument == arguments->items ? "with " : "",
                       argument->name ?: argument->fetch);
    return arena_strdup(&definer->probes->arena, buffer_string(&text));
}

// `probe` comes with the names that it would like.
static struct error *add_probe(const struct definer *definer, const struct point *point,
                               const argument_vec *arguments, struct probe probe)
{
    const struct probe_request *request = definer->request;
    struct arena *arena = &definer->probes->arena;
    autobuffer struct buffer fetches = {0}, fields = {0};
    vec_each (argument, arguments) {
        put_format(&fetches, " %s%s%s%s%s", argument->name ?: "", argument->name ? "=" : "",
                   argument->fetch, argument->type ? ":" : "", argument->type ?: "");
        put_format(&fields, " %s:%s", argument->name ?: "", argument->type ?: "");
    }
    probe.usual_group = arena_strdup(arena, request->group ?: probe.group);
    probe.group = arena_strdup(arena, definer->options->group ?: probe.usual_group);
    probe.event = arena_strdup(arena, request->event ?: probe.event);
    probe.in_kernel = definer->program->kind != PROGRAM_USER;
    probe.is_return = request->is_return && !point->is_exit;
    probe.is_past_prologue = point->is_past_prologue;
    if (probe.in_kernel && probe.is_return && definer->options->pairs_calls)
        probe.instances = INSTANCES_MAX;
    probe.fetches = arena_strdup(arena, buffer_string(&fetches));
    probe.fields = arena_strdup(arena, buffer_string(&fields));
    probe.function = point->function ? arena_strdup(arena, point->function) : NULL;
    probe.about = describe(definer, point, arguments);
    probe.request = definer->probes->requests;
    TRY(place_probe(definer, point, &probe));
    TRY(choose_name(definer, &probe));
    vec_push(&definer->probes->list, probe);
    return NULL;
}

// ---- Functions and lines

static struct error *skip_prologue(const struct definer *definer, struct point *point)
{
    struct program *program = definer->program;
    const struct probe_request *request = definer->request;
    Dwarf_Die unit;
    if (request->is_return || request->has_offset)
        return NULL;
    if (goroutine_register(program, point))
        return point->is_entry && !point->is_inlined ? skip_stack_check(program, point) : NULL;
    if (arguments_await_prologue(program, point, &request->arguments) &&
        dwarf_diecu(&point->scope, &unit, NULL, NULL)) {
        u64 start = point->address;
        point->address = prologue_end(&unit, &point->scope, start);
        point->is_past_prologue = point->address != start;
    }
    return NULL;
}

static struct error *add_frame(const struct definer *definer, const struct point *point,
                               argument_vec *arguments)
{
    struct program *program = definer->program;
    struct fetch frame = {"%sp"};
    const char *goroutine = goroutine_register(program, point);
    if (goroutine) { // whose structure starts with the two ends of its stack
        const char *top = arena_format(&program->arena, "+8(%s)", goroutine);
        vec_push(arguments, (struct probe_argument){FRAME_FIELD, frame.base, "x64"});
        vec_push(arguments, (struct probe_argument){STACK_TOP_FIELD, top, "x64"});
        return NULL;
    }
    if ((!definer->request->is_return || point->is_exit) && !frame_locate(program, point, &frame))
        return error_new("%s has no unwind data, by which to pair its calls", point->function);
    const char *offset = arena_format(&program->arena, "\\%" PRIi64, frame.offset);
    vec_push(arguments, (struct probe_argument){FRAME_FIELD, frame.base, "x64"});
    vec_push(arguments, (struct probe_argument){FRAME_OFFSET_FIELD, offset, "s32"});
    return NULL;
}

static bool can_read(struct program *program, struct point *point, void *word)
{
    autovec argument_vec unused = {0};
    return succeeded(arguments_add(program, point, false, word, &unused));
}

static struct error *tell_where_it_lives(struct error *error, struct program *program,
                                         struct point *point, char *word)
{
    Dwarf_Die unit;
    int line = (int)entry_number(&point->scope, DW_AT_decl_line, 0), here = 0;
    if (!point->scope.addr || !dwarf_diecu(&point->scope, &unit, NULL, NULL))
        return error;
    Dwarf_Line *row = dwarf_getsrc_die(&unit, point->address);
    if (dwarf_lineno(row, &here) == 0 && here > line &&
        streq(dwarf_linesrc(row, NULL, NULL) ?: "", entry_file(&point->scope) ?: "?"))
        line = here;
    return error_nearby_lines(error, "It can be read at", program, point, line, can_read, word);
}

// A variable must be readable in some copy. The others make an event of their own, without it.
static struct error *add_word(const struct definer *definer, point_vec *points, char *word,
                              argument_vec *arguments)
{
    struct program *program = definer->program;
    struct error *first = NULL;
    size_t lacking = 0;
    for (size_t i = 0; i < points->count; i++) {
        struct error *error = arguments_add(program, &points->items[i], definer->request->is_return,
                                            word, &arguments[i]);
        if (error && error->number != ENODATA) {
            error_free(first);
            return error;
        }
        lacking += !!error;
        first = error_first(first, error);
    }
    if (first && lacking == points->count)
        return tell_where_it_lives(first, program, points->items, word);
    if (first)
        note_warning(program->notes,
                     "%s.\n%zu of the %zu places lack it, and make an event of their own.",
                     first->cause, lacking, points->count);
    error_free(first);
    return NULL;
}

static struct error *add_points(const struct definer *definer, point_vec *points,
                                argument_vec *arguments)
{
    struct program *program = definer->program;
    vec_each (point, points)
        TRY(skip_prologue(definer, point));
    vec_each (word, &definer->request->arguments)
        TRY(add_word(definer, points, *word, arguments));
    // The plain name goes to the places that have the most to tell.
    size_t fullest = 0;
    for (size_t i = 0; i < points->count; i++)
        fullest = MAX(fullest, arguments[i].count);
    autovec VEC(size_t) order = {0};
    for (int late = 0; late < 2; late++)
        for (size_t i = 0; i < points->count; i++)
            if ((arguments[i].count < fullest) == late)
                vec_push(&order, i);
    vec_each (index, &order) {
        const struct point *point = &points->items[*index];
        const char *goroutine = goroutine_register(program, point);
        if (goroutine)
            vec_push(&arguments[*index],
                     (struct probe_argument){GOROUTINE_FIELD, goroutine, "x64"});
        if (definer->options->pairs_calls && program->kind == PROGRAM_USER)
            TRY(add_frame(definer, point, &arguments[*index]));
        TRY(add_probe(
            definer, point, &arguments[*index],
            (struct probe){usual_group(&program->arena, program), usual_event(definer, point)}));
    }
    return NULL;
}

static struct error *keep_real_copies(const struct definer *definer, point_vec *points)
{
    size_t real = 0, all = points->count;
    vec_each (point, points)
        if (!point->is_inlined)
            points->items[real++] = *point;
    points->count = real;
    if (!real)
        return error_remedy(
            error_new("%s is inlined everywhere, so it never returns", definer->request->function),
            "Probe a line of it, or mark it __attribute__((noinline)).");
    if (real < all)
        note_warning(definer->program->notes,
                     "%s is also inlined in %zu place%s, where it has no return to see",
                     definer->request->function, all - real, all - real == 1 ? "" : "s");
    return NULL;
}

static bool may_unwind(const struct point *point)
{
    return point->symbol && is_cpp_or_rust(point->symbol->name);
}

static struct error *check_go_returns(const struct definer *definer)
{
    struct program *program = definer->program;
    if (definer->options->return_probes)
        return error_remedy(
            error_new("a return probe would crash %s: Go moves its stacks", program->name),
            "Leave out --return-probes.");
    if (definer->options->pairs_calls &&
        (!binary_go_table(program->binary) || program->arch->word_size != sizeof(u64)))
        return error_remedy(
            error_new("the goroutines of %s cannot be told apart, so its calls cannot be paired",
                      program->name),
            "Build it for a 64-bit machine with Go 1.18 or later.");
    return NULL;
}

// A return probe replaces the return address on the stack, which upsets whatever else reads it. So
// Go gets probes on its return instructions instead, as do C++ and Rust where the choice is ours,
// and a function whose entry is probed too late to see its caller first.
static struct error *choose_returns(const struct definer *definer, point_vec *points)
{
    struct program *program = definer->program;
    if (program->kind != PROGRAM_USER)
        return NULL;
    bool is_go = program_is_go(program);
    TRY(is_go ? check_go_returns(definer) : NULL);
    const char *remedy = is_go ? "Probe its lines instead; 'stethos probe -L' shows them."
                               : "If no exception or panic ever passes through it, add "
                                 "--return-probes.";
    autovec point_vec entries = *points;
    *points = (point_vec){0};
    vec_each (entry, &entries) {
        if (is_go || ((may_unwind(entry) || definer->options->enters_late) &&
                      definer->options->pairs_calls && !definer->options->return_probes)) {
            TRY(find_exits(program, entry, remedy, points));
            continue;
        }
        if (may_unwind(entry) && !definer->options->return_probes)
            note_warning(program->notes, "an exception or a panic that passes through a function "
                                         "with a return probe ends the program");
        vec_push(points, *entry);
    }
    return points->count ? NULL
                         : error_remedy(error_new("%s has no instruction that returns",
                                                  definer->request->function),
                                        "%s", remedy);
}

static struct error *define_points(const struct definer *definer)
{
    const struct probe_request *request = definer->request;
    const struct probe_options *options = definer->options;
    autovec point_vec points = {0};
    TRY(points_find(definer->program, request, options->no_inlines, &points));
    TRY(request->is_return || options->pairs_calls ? keep_real_copies(definer, &points) : NULL);
    TRY(request->is_return ? choose_returns(definer, &points) : NULL);
    size_t most = options->most ?: PROBES_USUAL_MAX;
    if (points.count > most)
        return error_remedy(error_new("%s is in %zu places, and the limit is %zu",
                                      request->function ?: request->file, points.count, most),
                            "Narrow it down, or see --max-probes and --no-inlines of 'stethos "
                            "probe'.");
    autofree argument_vec *arguments = xcalloc(points.count, sizeof *arguments);
    struct error *error = add_points(definer, &points, arguments);
    for (size_t i = 0; i < points.count; i++)
        vec_free(&arguments[i]);
    return error;
}

// ---- Markers

static struct error *define_marker(const struct definer *definer, const struct marker *marker)
{
    struct program *program = definer->program;
    struct arena *arena = &definer->probes->arena;
    struct point point = point_at_address(program, marker->address);
    point.is_entry = false;
    autovec argument_vec arguments = {0};
    autovec argument_vec operands = {0};
    marker_arguments(program, marker, &operands);
    vec_each (operand, &operands)
        vec_push(&arguments, *operand);
    point.function = marker->name;
    vec_each (word, &definer->request->arguments)
        TRY(argument_is_operand(program, *word)
                ? arguments_add_operand(program, &point, &operands, *word, &arguments)
                : arguments_add(program, &point, false, *word, &arguments));
    const char *provider = to_identifier(arena, marker->provider, strlen(marker->provider));
    TRY(add_probe(definer, &point, &arguments,
                  (struct probe){arena_format(arena, "sdt_%s", provider),
                                 to_identifier(arena, marker->name, strlen(marker->name))}));
    struct probe *probe = vec_last(&definer->probes->list);
    if (marker->semaphore)
        probe->place = arena_format(arena, "%s(%#" PRIx64 ")", probe->place, marker->semaphore);
    return NULL;
}

static struct error *define_markers(const struct definer *definer)
{
    const struct probe_request *request = definer->request;
    autovec marker_vec markers = {0};
    markers_list(definer->program, &markers);
    size_t before = definer->probes->list.count;
    vec_each (marker, &markers)
        if (name_matches(request->provider ?: "*", marker->provider) &&
            name_matches(request->marker, marker->name))
            TRY(define_marker(definer, marker));
    if (definer->probes->list.count > before)
        return NULL;
    struct suggestions near = {.typed = request->marker};
    vec_each (marker, &markers)
        suggest(&near, marker->name);
    struct error *error =
        error_new("%s has no marker '%s'", definer->program->name, request->marker);
    return error_remedy(error_suggest(error, &near, "%"),
                        "stethos probe -x PROGRAM -F '%%*' lists a program's markers.");
}

// ---- Requests

static struct error *suggest_marker(struct error *error, const struct definer *definer)
{
    const char *name = definer->request->function;
    autovec marker_vec markers = {0};
    if (error && error->number == ENOENT && name)
        markers_list(definer->program, &markers);
    vec_each (marker, &markers)
        if (name && streq(marker->name, name))
            return error_remedy(error, "It has a marker of that name, which is written %%%s.",
                                name);
    return error;
}

static struct error *define(const struct definer *definer)
{
    if (definer->program->is_stale && !definer->options->is_only_shown)
        return error_remedy(
            error_new("%s is not the build that is running", definer->program->binary->path),
            "Its addresses would be wrong. -D shows them without adding anything.");
    return definer->request->marker ? define_markers(definer)
                                    : suggest_marker(define_points(definer), definer);
}

struct error *probes_define(struct probes *probes, struct program *program,
                            const struct probe_request *request,
                            const struct probe_options *options)
{
    probes->requests++;
    struct error *error = define(&(struct definer){probes, program, request, options});
    scoped(string_vec_free) string_vec modules = {0};
    if (error && error->number == ENOENT && request->function)
        program_modules_with(program, request->function, &modules);
    if (!modules.count)
        return error;
    error_free(error);
    vec_each (name, &modules) {
        struct program_request inner = {.module = *name, .sources = program->request.sources};
        scoped(program_close) struct program module = {0};
        TRY(program_open(&module, &inner, program->notes));
        TRY(define(&(struct definer){probes, &module, request, options}));
    }
    return NULL;
}

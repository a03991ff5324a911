#include "probes/syntax.h"

#include "base/parse.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>

#define BLANKS " \t\r\n"
#define PUNCTUATION BLANKS "@:+%;="

enum {
    EVENT_NAME_MAX = 63,
    FILTER_DEPTH_MAX = 64
};

// ---- Names

static bool is_word_part(char c)
{
    return isalnum((u8)c) || c == '_';
}

static bool starts_with_word(const char *text, const char *word)
{
    return starts_with(text, word) && !is_word_part(text[strlen(word)]);
}

bool is_identifier(const char *text)
{
    const char *end = text;
    while (is_word_part(*end))
        end++;
    return end > text && !*end && !isdigit((u8)*text);
}

// After the word "operator" comes anything, brackets and spaces too, up to the parameters.
static const char *operator_end(const char *at)
{
    if (starts_with(at, "()"))
        return at + 2;
    const char *parameters = strchr(at, '(');
    if (parameters)
        return parameters;
    return at + strspn(at, "+-*/^&|~!=<>[]");
}

static size_t qualifier_length(const char *at)
{
    if (starts_with_word(at, " const") || starts_with_word(at, " volatile"))
        return 1 + strspn(at + 1, "constvlaie");
    return starts_with(at, " &") ? 1 + strspn(at + 1, "&") : 0;
}

const char *name_end(const char *text, const char *stops)
{
    const char *at = text;
    for (int depth = 0; *at;) {
        if ((*at == '\\' && at[1]) || starts_with(at, "::") || starts_with(at, "->")) {
            at += 2;
        } else if (starts_with_word(at, "operator") && (at == text || at[-1] == ':') && !depth) {
            at = operator_end(at + strlen("operator"));
        } else if (!depth && strchr(stops, *at)) {
            break;
        } else {
            depth += !!strchr("(<[{", *at) - (depth && strchr(")>]}", *at));
            if (*at++ == ')')
                while (qualifier_length(at))
                    at += qualifier_length(at);
        }
    }
    return at;
}

bool name_can_be_typed(const char *name)
{
    return !*name_end(name, PUNCTUATION);
}

bool name_matches(const char *pattern, const char *name)
{
    return streq(pattern, name) || (strpbrk(pattern, "*?[") && fnmatch(pattern, name, 0) == 0);
}

// ---- Requests

static bool accept(const char **at, const char *text)
{
    bool found = starts_with(*at, text);
    *at += found ? strlen(text) : 0;
    return found;
}

// NULL if there is none.
static const char *scan_name(struct probe_request *request, const char **at, const char *stops)
{
    const char *end = name_end(*at, stops);
    char *name = arena_alloc(&request->arena, end - *at + 1), *next = name;
    for (; *at < end; ++*at) {
        *at += **at == '\\' && *at + 1 < end;
        *next++ = **at;
    }
    *next = '\0';
    return *name ? name : NULL;
}

static struct error *scan_number(const char **at, const char *what, u64 most, u64 *number)
{
    autofree char *digits = xstrndup(*at, strspn(*at, "0123456789abcdefxABCDEF"));
    *at += strlen(digits);
    return parse_u64(digits, number) && *number <= most ? NULL : error_new("expected %s", what);
}

static struct error *scan_line(const char **at, int *line)
{
    u64 number = 0;
    TRY(scan_number(at, "a line number", INT_MAX / 4, &number));
    *line = (int)number;
    return NULL;
}

// Go has dots in the names of functions, so a dot alone does not make a file.
static bool is_source_file(const char *name)
{
    static const char *const endings[] = {".c",   ".h",   ".cc",  ".hh",  ".cpp", ".hpp", ".cxx",
                                          ".hxx", ".c++", ".C",   ".rs",  ".go",  ".S",   ".s",
                                          ".inc", ".inl", ".tcc", ".zig", ".f90"};
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (ends_with(name, endings[i]))
            return true;
    return false;
}

static struct error *check_event_name(const char *name)
{
    if (name && is_identifier(name) && strlen(name) <= EVENT_NAME_MAX)
        return NULL;
    return error_remedy(error_new("'%s' cannot name an event or a group", name ?: ""),
                        "Use up to %d letters, digits and '_', and start with no digit.",
                        EVENT_NAME_MAX);
}

static struct error *scan_event(struct probe_request *request, const char **at)
{
    if (*name_end(*at, BLANKS ";=") != '=')
        return NULL;
    request->event = scan_name(request, at, ":=");
    if (accept(at, ":")) {
        TRY(check_event_name(request->group = request->event));
        request->event = scan_name(request, at, "=");
    }
    accept(at, "=");
    return check_event_name(request->event);
}

static bool is_marker(const char *at)
{
    const char *end = name_end(at, PUNCTUATION);
    return *at == '%' || (starts_with(at, "sdt_") && *end == ':' && !isdigit((u8)end[1]));
}

static struct error *scan_marker(struct probe_request *request, const char **at)
{
    accept(at, "%");
    request->marker = scan_name(request, at, BLANKS ":");
    if (request->marker && accept(at, ":")) {
        request->provider = request->marker;
        accept(&request->provider, "sdt_");
        request->marker = scan_name(request, at, BLANKS);
    }
    return request->marker ? NULL : error_new("expected the name of a marker");
}

static struct error *scan_place(struct probe_request *request, const char **at)
{
    const char *name = scan_name(request, at, PUNCTUATION);
    if (!name)
        return error_new("expected a function or a source file");
    if (is_source_file(name))
        request->file = name;
    else
        request->function = name;
    if (request->function && accept(at, "@") &&
        !(request->file = scan_name(request, at, PUNCTUATION)))
        return error_new("expected a source file after '@'");
    // As in perf, a function with an empty line number is its entry.
    request->has_line = accept(at, ":") && !(request->function && strchr(BLANKS, **at));
    return request->has_line ? scan_line(at, &request->line) : NULL;
}

static struct error *scan_point(struct probe_request *request, const char **at)
{
    if (is_marker(*at))
        return scan_marker(request, at);
    if ((request->has_offset = starts_with(*at, "0x"))) {
        TRY(scan_number(at, "an address", UINT64_MAX, &request->offset));
        request->is_return = accept(at, "%return");
        return NULL;
    }
    TRY(scan_place(request, at));
    if (request->has_line)
        return NULL;
    if (accept(at, ";")) {
        request->pattern = arena_copy(&request->arena, *at, strcspn(*at, BLANKS));
        *at += strlen(request->pattern);
        return *request->pattern ? NULL : error_new("expected a pattern after ';'");
    }
    if (!request->function)
        return error_new("a source file needs a :LINE or a ;PATTERN");
    request->is_return = accept(at, "%return");
    request->has_offset = !request->is_return && accept(at, "+");
    return request->has_offset ? scan_number(at, "an offset", UINT32_MAX, &request->offset) : NULL;
}

static struct error *scan_request(struct probe_request *request, const char *at)
{
    TRY(scan_event(request, &at));
    TRY(scan_point(request, &at));
    if (*at && !isspace((u8)*at))
        return error_remedy(error_new("unexpected '%s'", at),
                            "A function takes one of :LINE, +OFFSET, %%return and ;PATTERN.");
    string_vec_split(&request->arguments, at, BLANKS);
    return NULL;
}

struct error *probe_request_parse(struct probe_request *request, const char *text)
{
    struct error *error = scan_request(request, text + strspn(text, BLANKS));
    return error ? error_context(error, "'%s'", text) : NULL;
}

static struct error *scan_range(struct probe_request *request, const char *at)
{
    TRY(scan_place(request, &at));
    request->last_line = INT_MAX / 2;
    bool is_count = request->has_line && accept(&at, "+");
    if (is_count || (request->has_line && accept(&at, "-")))
        TRY(scan_line(&at, &request->last_line));
    request->last_line += is_count ? request->line - 1 : 0;
    if (*at)
        return error_new("unexpected '%s'", at);
    return request->last_line < request->line ? error_new("the range ends before it starts") : NULL;
}

struct error *probe_request_parse_range(struct probe_request *request, const char *text)
{
    struct error *error = scan_range(request, text);
    return error ? error_context(error, "'%s'", text) : NULL;
}

void probe_request_deinit(struct probe_request *request)
{
    string_vec_free(&request->arguments);
    arena_deinit(&request->arena);
}

// ---- Filters, which are evaluated as they are read

struct filtering {
    const char *at, *name;
    int depth;
    bool malformed;
};

static bool takes(struct filtering *filtering, const char *sign)
{
    filtering->at += strspn(filtering->at, BLANKS);
    return accept(&filtering->at, sign);
}

static bool any_of(struct filtering *filtering);

static bool term(struct filtering *filtering)
{
    bool negated = false, selected;
    while (takes(filtering, "!"))
        negated = !negated;
    if (takes(filtering, "(")) {
        selected = ++filtering->depth < FILTER_DEPTH_MAX && any_of(filtering);
        filtering->malformed |= !takes(filtering, ")");
        filtering->depth--;
    } else {
        const char *start = filtering->at;
        filtering->at = name_end(start, BLANKS "&|)");
        filtering->malformed |= filtering->at == start;
        autofree char *glob = xstrndup(start, filtering->at - start);
        selected = name_matches(glob, filtering->name);
    }
    return selected != negated;
}

static bool all_of(struct filtering *filtering)
{
    bool selected = term(filtering);
    while (takes(filtering, "&"))
        selected &= term(filtering);
    return selected;
}

static bool any_of(struct filtering *filtering)
{
    bool selected = all_of(filtering);
    while (takes(filtering, "|"))
        selected |= all_of(filtering);
    return selected;
}

struct error *name_filter_check(const char *filter)
{
    struct filtering filtering = {filter, ""};
    any_of(&filtering);
    if (!filtering.malformed && !*filtering.at)
        return NULL;
    return error_remedy(error_new("'%s' is not a filter", filter),
                        "Join globs with &, | and !, as in 'tcp_* & !*_init'.");
}

bool name_filter_selects(const char *filter, const char *name)
{
    return any_of(&(struct filtering){filter, name});
}

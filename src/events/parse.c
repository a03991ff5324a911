// Cuts a list of events into phrases. The grammar is in grammar.h.
#include "events/generic.h"
#include "events/grammar.h"
#include "host/tracefs.h"

#include <ctype.h>

const struct pmu_list *parser_pmus(struct parser *parser)
{
    if (!parser->pmus_read)
        pmu_list_read(&parser->pmus);
    parser->pmus_read = true;
    return &parser->pmus;
}

struct error *point_at(const char *text, const char *at, struct error *error)
{
    autofree char *remedy = take(error->remedy);
    int column = 0;
    for (const char *each = text; each < at; each++)
        column += (*each & 0xc0) != 0x80;
    error = error_remedy(error, "%s\n%*s^", text, column, "");
    return remedy ? error_remedy(error, "%s", remedy) : error;
}

static struct error *expected(const struct parser *parser, const char *what)
{
    return point_at(parser->text, parser->at, error_new("expected %s", what));
}

static bool accept(struct parser *parser, char c)
{
    bool found = *parser->at == c;
    parser->at += found;
    return found;
}

static void skip_spaces(struct parser *parser)
{
    while (isspace((u8)*parser->at))
        parser->at++;
}

static const char *word_end(const char *at)
{
    while (isalnum((u8)*at) || (*at && strchr("_-.*?[]!=", *at)))
        at++;
    return at;
}

static bool is_tracepoint(const char *system, const char *name)
{
    autofree char *tracefs = NULL;
    scoped(string_vec_free) string_vec found = {0};
    if (succeeded(tracefs_find_mounted(&tracefs)))
        tracefs_match(tracefs, system, name, &found);
    return found.count;
}

// A colon may lead to modifiers, to a tracepoint's name or to a vendor's unit mask. It is modifiers
// if what came before is already a whole name; or if it could be, unlike in "probe:keep".
static bool modifiers_follow(const char *start, const char *colon)
{
    const char *end = word_end(colon + 1);
    autofree char *before = xstrndup(start, colon - start);
    struct generic_event generic;
    if (generic_event_find(before, &generic))
        return true;
    if (*end == ':' || *end == '/' || end == colon + 1)
        return false;
    if (starts_with(before, "mem:"))
        return strchr(before + strlen("mem:"), ':') || !strchr("rwx", colon[1]);
    autofree char *after = xstrndup(colon + 1, end - colon - 1);
    return !after[strspn(after, MODIFIER_LETTERS)] && !is_tracepoint(before, after);
}

static const char *what_end(const char *start)
{
    const char *at = word_end(start);
    for (bool is_breakpoint = starts_with(start, "mem:");; at = word_end(at + 1)) {
        bool is_length = is_breakpoint && *at == '/' && isdigit((u8)at[1]);
        if (!is_length && (*at != ':' || modifiers_follow(start, at)))
            return at;
    }
}

static void phrase_free(struct phrase *phrase)
{
    free(phrase->what);
    terms_free(&phrase->terms);
}

static struct error *scan_phrase(struct parser *parser, struct phrase *phrase)
{
    phrase->at = parser->at;
    if (word_end(parser->at) == parser->at)
        return expected(parser, *parser->at == '{' ? "an event: groups do not nest"
                                                   : "the name of an event");
    parser->at = what_end(parser->at);
    phrase->what = xstrndup(phrase->at, parser->at - phrase->at);
    if ((phrase->has_slashes = accept(parser, '/'))) {
        TRY(terms_scan(parser->text, &parser->at, &phrase->terms));
        if (!accept(parser, '/'))
            return expected(parser, "'/' to end the terms");
    }
    if (accept(parser, ':') && word_end(parser->at) == parser->at)
        return expected(parser, "modifiers, such as u or k");
    phrase->modifiers = parser->at;
    phrase->end = parser->at = word_end(parser->at);
    return NULL;
}

static struct error *parse_event(struct parser *parser)
{
    scoped(phrase_free) struct phrase phrase = {0};
    size_t first = parser->list->count;
    skip_spaces(parser);
    TRY(scan_phrase(parser, &phrase));
    TRY(resolve_phrase(parser, &phrase));
    skip_spaces(parser);
    return modifiers_apply(parser, phrase.modifiers, phrase.end, first);
}

static struct error *parse_group(struct parser *parser, const char *name)
{
    size_t first = parser->list->count;
    do
        TRY(parse_event(parser));
    while (accept(parser, ','));
    if (!accept(parser, '}'))
        return expected(parser, "',' or '}'");
    group_form(parser->list, first, name);
    if (!accept(parser, ':'))
        return NULL;
    const char *modifiers = parser->at;
    parser->at = word_end(modifiers);
    if (parser->at == modifiers)
        return expected(parser, "modifiers, such as u or k");
    return modifiers_apply(parser, modifiers, parser->at, first);
}

static struct error *parse_list(struct parser *parser)
{
    do {
        skip_spaces(parser);
        const char *brace = word_end(parser->at);
        if (*brace == '{') {
            autofree char *name = xstrndup(parser->at, brace - parser->at);
            parser->at = brace + 1;
            TRY(parse_group(parser, name));
        } else {
            TRY(parse_event(parser));
        }
        skip_spaces(parser);
    } while (accept(parser, ','));
    return *parser->at ? expected(parser, "',' between events") : NULL;
}

struct error *event_list_parse(struct event_list *list, const char *text)
{
    struct parser parser = {.text = text, .at = text, .list = list};
    size_t first = list->count;
    struct error *error = parse_list(&parser);
    if (error)
        event_list_truncate(list, first);
    else
        list->latest = first;
    pmu_list_free(&parser.pmus);
    free(parser.tracefs);
    return error;
}

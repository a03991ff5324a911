// What the parts of the event parser share. Not for use outside this folder.
//
//     list  = item {"," item}
//     item  = event | [NAME] "{" event {"," event} "}" [":" MODIFIERS]
//     event = what ["/" [term {"," term}] "/"] [[":"] MODIFIERS]
//     what  = NAME | PMU | "r" HEX | SYSTEM ":" NAME | "mem:" ADDRESS ["/" LENGTH] [":" ACCESS]
//     term  = NAME ["=" VALUE]
//
// parse.c cuts the text into these pieces, resolve.c finds what the names stand for, and terms.c
// and modifiers.c apply the rest. Every piece remembers where it stood, for errors to point at.
#pragma once

#include "events/pmu.h"

struct parser {
    const char *text; // all of it
    const char *at;
    struct event_list *list;
    struct pmu_list pmus; // read on first use: see parser_pmus()
    bool pmus_read;
    char *tracefs; // found on first use
};

struct term {
    char *name;
    char *value; // or NULL
    const char *at, *value_at;
};

typedef VEC(struct term) term_vec;

// One event as it was written.
struct phrase {
    const char *at, *end;
    char *what;
    bool has_slashes;
    term_vec terms;
    const char *modifiers; // up to `end`
};

#define MODIFIER_LETTERS "ukhpPGHSDIWe"

const struct pmu_list *parser_pmus(struct parser *parser);
// Starts the error's remedy with the text, and a caret under `at`.
MAKES_ERROR struct error *point_at(const char *text, const char *at, struct error *error);

// Appends the events that a phrase stands for, with its terms applied.
MUST_CHECK struct error *resolve_phrase(struct parser *parser, const struct phrase *phrase);
MUST_CHECK struct error *breakpoint_parse(const struct parser *parser, const struct phrase *phrase,
                                          struct perf_event_attr *attr);
// "r1a8" or "r0x1a8".
bool raw_code_parse(const char *name, u64 *code);
// The error for a phrase that stands for nothing, with the nearest names.
MAKES_ERROR struct error *unknown_event(struct parser *parser, const struct phrase *phrase);

// Reads terms up to a slash or the end, and leaves `*at` there.
MUST_CHECK struct error *terms_scan(const char *text, const char **at, term_vec *terms);
void terms_free(term_vec *terms);
// `pmu` is the one whose formats and named events may be used, or NULL.
MUST_CHECK struct error *terms_apply(struct parser *parser, const term_vec *terms,
                                     const struct pmu *pmu, struct event *event);
// Applies the PMU's event of that name, if it has one; `given` may fill in its blanks.
MUST_CHECK struct error *alias_apply(const struct pmu_alias *alias, const term_vec *given,
                                     const struct pmu *pmu, struct event *event);

// Applies the letters from `at` to `end` to the events from `first` on.
MUST_CHECK struct error *modifiers_apply(struct parser *parser, const char *at, const char *end,
                                         size_t first);

// Makes one group of the events from `first` on, or one for each PMU where a name had several.
void group_form(struct event_list *list, size_t first, const char *name);

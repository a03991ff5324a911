// Rules that choose samples by their stacks and tasks, and reshape the stacks that stay.
//
// This is what the rules mean, on stacks of any kind. stream/shaper.h applies them to frames, and
// profile/reshape.h to profiles that have been built.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <regex.h>

// In the order in which options take effect, which is pprof's.
enum shape_kind {
    SHAPE_HOST,
    SHAPE_CGROUPS,
    SHAPE_CMDLINE,
    SHAPE_WEIGHT,
    SHAPE_LABEL_CMDLINE,
    SHAPE_JOIN_THREADS,
    SHAPE_NO_IDLE, // this and all that follow look at stacks
    SHAPE_FOCUS,
    SHAPE_IGNORE,
    SHAPE_PARENT, // finds the caller that the sort key of that name shows
    SHAPE_EXCLUDE_OTHER,
    SHAPE_HIDE,
    SHAPE_SHOW,
    SHAPE_SHOW_FROM,
    SHAPE_PRUNE_FROM,
    SHAPE_IGNORE_CALLEES,
    SHAPE_COLLAPSE,
    SHAPE_FOLD_RECURSION,
};

enum {
    SHAPE_RULES_MAX = 32
};

struct shape_rule {
    enum shape_kind kind;
    char *text;       // as it was typed, or NULL
    regex_t *pattern; // or NULL
    bool has_matched; // anything so far
};

// Zero-initialise it. The rules take effect one after the other.
struct shape {
    VEC(struct shape_rule) rules;
    char *description; // the options that ask for it, or NULL
};

// Adds a rule where the option of its kind takes effect. `text` is NULL for a flag.
MUST_CHECK struct error *shape_add(struct shape *shape, enum shape_kind kind, const char *text);
// Adds one after all others, for just the function or file of this name.
MUST_CHECK struct error *shape_append(struct shape *shape, enum shape_kind kind, const char *name);
void shape_drop_last(struct shape *shape);
void shape_deinit(struct shape *shape);

// The first rule of a kind, or NULL.
struct shape_rule *shape_find(const struct shape *shape, enum shape_kind kind);
// "--focus"
const char *rule_option(enum shape_kind kind);
// Whether it matches binaries and source files as well as functions.
bool rule_sees_files(enum shape_kind kind);
// `text` may be NULL, which nothing matches.
bool rule_matches(struct shape_rule *rule, const char *text);

static inline bool shape_needs_stacks(const struct shape *shape)
{
    vec_each (rule, &shape->rules)
        if (rule->kind >= SHAPE_NO_IDLE)
            return true;
    return false;
}

// ---- Stacks

// One call of a stack, inlined or not.
struct shaped_call {
    u64 matches;  // from shape_match()
    u64 function; // the same for calls of the same function
    u32 place;    // for the caller to find it by
    u32 part;
};

struct shaped_stack {
    VEC(struct shaped_call) calls; // innermost first
    u64 mark;                      // the matches of "[sleeping]" or the like on top of it, or 0
    bool sleeps;
    struct shaped_call parent; // set by SHAPE_PARENT; its `matches` are 0 if there is none
};

// Which rules a call is of interest to. The binary and the source file may be NULL.
u64 shape_match(const struct shape *shape, const char *function, const char *binary,
                const char *file);
// Removes calls from the stack. False if its sample is left out.
bool shape_stack(const struct shape *shape, struct shaped_stack *stack);

// Writes a * for each number that tells a thread from its fellows. Digits that follow a letter in
// the name of a program, as in cc1plus, are no such number.
void join_thread_name(char *name, bool is_program);

// Matches the functions of one build of a program with those of another, for every comparison.
//
// Each thing compared is a *side*, and side 0 is the baseline. Two names for one thing are given a
// *common name*, and every other name is its own:
//
//  - A program that only one side has is taken for one that only the baseline has, if they share
//    at least half the functions of the smaller. svc-old and svc-new become "svc-old|svc-new".
//  - Functions that the sides know by different suffixes get their stable name: see stable_name.h.
#pragma once

#include "profile/folded.h"

enum {
    SIDES_MAX = 64
};

struct build_name {
    u64 sides;          // a bit for each that has it
    const char *common; // NULL if it is its own
};

struct build_names {
    struct interner texts;
    VEC(struct build_name) list;
};

// Zero-initialise it, add every side, and call builds_match().
struct builds {
    struct build_names programs, functions;
    struct interner holdings; // which program has which function
    struct interner commons;
};

// Adds the binaries and functions of a profile; with `only`, just those of that recording.
void builds_add_profile(struct builds *builds, size_t side, const struct profile *profile,
                        const struct recording *only);
// Without `may_join`, two functions of one side never get the same name, so their totals are not
// added up.
void builds_match(struct builds *builds, bool may_join);
void builds_deinit(struct builds *builds);

// Each returns the common name, which may be `name` itself.
const char *builds_program(const struct builds *builds, const char *name);
const char *builds_function(const struct builds *builds, const char *name);
// For a thread, which has the start of its program's name unless it was given another.
const char *builds_thread(const struct builds *builds, const char *name);

// Does it all for stacks that have a baseline. Their threads stand for programs.
MUST_CHECK struct error *folded_match_builds(struct folded *folded, bool reversed);

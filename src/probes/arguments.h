// From "ID=request->header.id:u32" to the kernel's "ID=+8(%di):u32".
#pragma once

#include "probes/points.h"

struct probe_argument {
    const char *name;  // or NULL
    const char *fetch; // "+8(%di)"
    const char *type;  // or NULL
};

typedef VEC(struct probe_argument) argument_vec;

// Appends what one word of a request asks for: several for $params and $vars. The error's number is
// ENODATA for a variable that exists but cannot be read at this point.
MUST_CHECK struct error *arguments_add(struct program *program, struct point *point, bool is_return,
                                       const char *word, argument_vec *arguments);
// Whether a word is about "arg1" or another operand of a marker.
bool argument_is_operand(struct program *program, const char *word);
// Takes in such a word. Without a NAME= it changes the type of the argument that has that name.
MUST_CHECK struct error *arguments_add_operand(struct program *program, const struct point *point,
                                               const argument_vec *operands, const char *word,
                                               argument_vec *arguments);
// Whether any of these words is about a parameter that the prologue has yet to store.
bool arguments_await_prologue(struct program *program, struct point *point,
                              const string_vec *words);

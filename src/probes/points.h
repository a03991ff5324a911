// From what a request names to the places in the code that it means.
#pragma once

#include "probes/entries.h"
#include "probes/syntax.h"

struct point {
    u64 address;
    const struct symbol *symbol; // the real function that it lies in; NULL if that has no name
    const char *function;        // whose entry or line it is, as -F would name it
    Dwarf_Die scope;             // that function or its inlined copy; zeroed if not known
    bool is_entry, is_inlined;
    bool is_exit; // an instruction that returns, standing in for a return probe
    bool is_past_prologue;
};

typedef VEC(struct point) point_vec;

// Appends at least one, in order of address. The error's number is ENOENT if there is no such
// function. With `real_only`, inlined copies are left out and DWARF is read only for lines.
MUST_CHECK struct error *points_find(struct program *program, const struct probe_request *request,
                                     bool real_only, point_vec *points);
// Appends the entries of all the copies of a request's function.
MUST_CHECK struct error *points_find_entries(struct program *program,
                                             const struct probe_request *request, bool real_only,
                                             point_vec *points);

// The error for a source file that none of the code comes from.
MAKES_ERROR struct error *no_such_file(struct program *program, const char *file);

struct point point_at_address(struct program *program, u64 address);
// Fills in `scope` if DWARF has it, and returns whether it does.
bool point_find_scope(struct program *program, struct point *point);
// "parse+41"
const char *point_label(struct program *program, const struct point *point);

// Adds to a remedy the lines around `line` at which a probe can be put in the point's function,
// and which `suits`. That may be NULL.
typedef bool point_test(struct program *program, struct point *point, void *context);
MAKES_ERROR struct error *error_nearby_lines(struct error *error, const char *lead,
                                             struct program *program, const struct point *point,
                                             int line, point_test *suits, void *context);

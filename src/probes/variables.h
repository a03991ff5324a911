// The variables that are in scope at a point, and where their values are.
#pragma once

#include "probes/points.h"
#include "probes/types.h"

// A value in the kernel's notation for fetching one, such as "%di" or "+8(%sp)".
struct fetch {
    const char *base;
    i64 offset;
    bool in_memory; // the value lies at base + offset; otherwise it is that sum
    bool is_symbol; // the base is an address such as "@jiffies", or NULL for 0; not a fetch of one
    u32 shift;      // bits that come before it in a register
};

struct variable {
    const char *name;
    struct variable_type type;
    bool is_parameter;
    Dwarf_Die entry;
    u32 slot; // for a parameter known from BTF, the N of $argN
};

typedef VEC(struct variable) variable_vec;

// Appends parameters and locals, outermost first. Fails if nothing describes the function.
MUST_CHECK struct error *variables_at(struct program *program, struct point *point,
                                      variable_vec *variables);
// Appends the globals that the point's unit declares.
void variables_of_unit(struct point *point, variable_vec *variables);
MUST_CHECK bool variable_find_global(struct program *program, struct point *point, const char *name,
                                     struct variable *variable);
// What the point's function returns; void if that is not known.
struct variable_type returned_type(struct program *program, struct point *point);

// Finds the `size` bytes that start `offset` bytes into a variable.
MUST_CHECK struct error *variable_locate(struct program *program, const struct point *point,
                                         const struct variable *variable, u64 offset, u64 size,
                                         struct fetch *fetch);
// Its error, whose number is ENODATA. A `why` of NULL means "optimised out".
MAKES_ERROR struct error *variable_unreadable(struct program *program, const struct point *point,
                                              const char *name, const char *why);
bool variable_is_readable(struct program *program, const struct point *point,
                          const struct variable *variable);
// Whether it is a parameter that is said to be in the frame, where the prologue has yet to put it.
bool variable_awaits_prologue(const struct point *point, const struct variable *variable);
// The stack pointer as it was before the point's function was called.
MUST_CHECK bool frame_locate(struct program *program, const struct point *point,
                             struct fetch *fetch);

// The notation for reading the value, or NULL if it is a sum, which the kernel cannot work out.
// With `from_user`, a kernel probe reads the memory of the process.
const char *fetch_text(struct program *program, const struct fetch *fetch, bool from_user);
// From a pointer to what it points at.
void fetch_follow(struct program *program, struct fetch *fetch);

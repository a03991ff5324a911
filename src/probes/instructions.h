// What has to be read from a program's machine code.
#pragma once

#include "probes/points.h"

// Fails if a point is in the middle of an instruction. The kernel checks that for its own code, but
// cannot for a program's, which the probe would corrupt.
MUST_CHECK struct error *check_boundary(struct program *program, const struct point *point);

#define RETURN_PROBES_REMEDY "If no exception or panic ever passes through it, add --return-probes."

// Appends the instructions by which the function that starts at `entry` returns.
MUST_CHECK struct error *find_exits(struct program *program, const struct point *entry,
                                    point_vec *exits);

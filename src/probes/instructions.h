// What has to be read from a program's machine code.
#pragma once

#include "probes/points.h"

// Fails if a point is in the middle of an instruction. The kernel checks that for its own code, but
// cannot for a program's, which the probe would corrupt.
MUST_CHECK struct error *check_boundary(struct program *program, const struct point *point);

// Appends the instructions by which the function that starts at `entry` returns. If it may also
// jump away, a warning says so, with `remedy`.
MUST_CHECK struct error *find_exits(struct program *program, const struct point *entry,
                                    const char *remedy, point_vec *exits);

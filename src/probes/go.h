// What is particular to probes in Go programs. Go moves a goroutine from thread to thread and its
// stack from place to place, so neither identifies a call, and no return address may be replaced.
#pragma once

#include "probes/points.h"

bool program_is_go(const struct program *program);

// The register that points at the running goroutine, as the kernel names it. NULL if there is none:
// in C, in assembly, in 32-bit code, and before Go 1.18.
const char *goroutine_register(const struct program *program, const struct point *point);

// A function whose stack has to grow starts again from its first instruction. This moves an entry
// past the check for that, to where it is reached once a call and nothing has changed yet.
MUST_CHECK struct error *skip_stack_check(struct program *program, struct point *entry);

// USDT markers: probe points that a program's authors put in it, listed in .note.stapsdt.
#pragma once

#include "probes/arguments.h"

struct marker {
    const char *provider, *name;
    const char *operands; // in assembly: "-4@%edi 8@-16(%rbp)"
    u64 address;
    u64 semaphore; // the file offset of a counter that tells the program it is watched, or 0
};

typedef VEC(struct marker) marker_vec;

void markers_list(const struct program *program, marker_vec *markers);
// Appends arg1, arg2 and so on. One that the kernel could not fetch is left out, with a warning.
void marker_arguments(struct program *program, const struct marker *marker,
                      argument_vec *arguments);

// From a link address to its source: the calls that were inlined there, and their lines.
//
// Nothing is read ahead. A unit's functions are listed when an address first falls in the unit,
// and a function's inlined calls when one first falls in the function.
#pragma once

#include "symbols/elf/binary.h"

// One step of the way from the innermost inlined function out to the real one.
struct source {
    const char *function; // NULL for the real one, which the symbol table names
    const char *file;     // NULL if unknown or not asked for
    u32 line;

    // Only a binary has these, for compilers: a recording does not store them. 0 if unknown.
    u32 start_line;    // of the function
    u32 discriminator; // tells the blocks of one line apart
};

typedef VEC(struct source) source_vec;

struct image;
struct sources;

// NULL if the binary has no usable DWARF. `shared` is the file that dwz moved common parts to.
// Damage is noted in `binary` as it is met.
struct sources *sources_create(struct image *image, struct binary *binary, struct binary *shared);
void sources_destroy(struct sources *sources);

// Appends the steps, innermost first: always at least the real function. Their strings last as long
// as `sources`.
void sources_find(struct sources *sources, link_addr link_address, bool with_lines,
                  source_vec *steps);
// The real function whose steps those are, or NULL.
const char *sources_function_name(struct sources *sources, link_addr link_address);
// The first .dwo file that was needed and not found, or NULL.
const char *sources_missing_file(const struct sources *sources);

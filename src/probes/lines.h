// Where source lines begin in the code, and their text.
#pragma once

#include "probes/entries.h"
#include "symbols/dwarf/source_files.h"

struct probe_line {
    u64 address;
    const char *file;
    int line, column;
    bool continues;  // the statement before it is on the same line
    Dwarf_Die owner; // set by rows_of_line(): the function or inlined copy that it belongs to
};

typedef VEC(struct probe_line) row_vec;

// Whether `path` is `wanted`, or ends with it after a slash.
bool file_matches(const char *path, const char *wanted);

// Appends the starts of a unit's statements in files that match, in order of address, and then the
// entries of its functions, as the lines that declare them.
void rows_of_file(Dwarf_Die *unit, const char *file, row_vec *rows);
// Of those, appends the rows that are reached once each time that a line is begun.
void rows_of_line(Dwarf_Die *unit, const row_vec *rows, int line, row_vec *chosen);
// Whether the line table has a row at an address, which is then that of an instruction.
bool row_starts_at(Dwarf_Die *unit, u64 address);
// The first address in a function at which its parameters have been stored in its frame.
u64 prologue_end(Dwarf_Die *unit, Dwarf_Die *function, u64 entry);

struct source_text {
    const char *path;
    VEC(const char *) lines; // without their ends; the first is line 1
    struct source_file file;
};

MUST_CHECK struct error *source_text_read(struct source_text *text, struct program *program,
                                          Dwarf_Die *unit, const char *file);
void source_text_deinit(struct source_text *text);

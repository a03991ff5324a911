// Opens libdw handles on sections that we have prepared, instead of on files.
//
// Left to itself, libdw inflates every compressed section but cannot inflate zstd, knows neither
// packages of split units nor a module's relocations, and opens whatever path a file names, FIFO
// or not. So the sections are prepared here, and handed over in an ELF file that has nothing else.
#pragma once

#include "symbols/elf/binary.h"

#include <elfutils/libdw.h>

enum debug_section {
    DEBUG_INFO,
    DEBUG_LINE,
    DEBUG_STR,
    DEBUG_ABBREV,
    DEBUG_LINE_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_LOC,
    DEBUG_LOCLISTS,
    DEBUG_FRAME,
    DEBUG_CU_INDEX,
    DEBUG_SECTION_COUNT
};

// The sections are valid as long as their binary is. One that is missing or damaged is empty.
struct debug_sections {
    struct bytes of[DEBUG_SECTION_COUNT];
};

// Those that naming reads, or with `split` their ".dwo" kin.
struct debug_sections debug_sections_read(struct binary *binary, bool split);
// Those, and the lists that say where variables are.
struct debug_sections debug_sections_read_with_variables(struct binary *binary);

// These return NULL if there is no usable DWARF. End the handle before destroying the binary.
Dwarf *dwarf_over(struct binary *binary, const struct debug_sections *sections);
// A handle on the file that dwz moved common parts to, for dwarf_setalt().
Dwarf *dwarf_open_shared(struct binary *shared);
// A handle on .debug_frame alone.
Dwarf *dwarf_open_frames(struct binary *binary);

// A perf map: lines of "START SIZE NAME", the numbers in hexadecimal.
//
// The first name for an address holds all along, since it may be written after the code has run.
// A later one holds from the time of its line, if that is known, and else takes the first's place.
#pragma once

#include "symbols/jit/file.h"
#include "symbols/jit/growth.h"
#include "symbols/jit/table.h"

struct jit_map {
    struct jit_file file;
    struct jit_table table, dated; // without times, and with them

    // Set these before a read.
    growth_mark_vec marks;           // may be empty
    const struct jit_map *inherited; // that of the process which this one was forked from, or NULL
    bool predates_samples;           // what was there at the first look does

    // The rest is private.
    struct jit_table dated_ranges; // the same as `dated`, without waiting for their times
    size_t mark;                   // of the line in hand
    u64 time;                      // of that
    u32 count, count_before_mark;  // of codes
    u64 line_count;
    bool warned, abandoned, rewritten;
};

// Takes in the lines that are new. A last one that has no end yet counts only if `finished`.
void jit_map_read(struct jit_map *map, bool finished, struct notes *notes);
void jit_map_deinit(struct jit_map *map);

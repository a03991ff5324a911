// A perf map: lines of "START SIZE NAME", the numbers in hexadecimal.
#pragma once

#include "symbols/jit/file.h"
#include "symbols/jit/table.h"

struct jit_map {
    struct jit_file file;
    struct jit_table table;
    u64 line_count;
    bool warned, abandoned;
};

// Takes in the lines that are new. A last one that has no end yet counts only if `finished`.
void jit_map_read(struct jit_map *map, bool finished, struct notes *notes);

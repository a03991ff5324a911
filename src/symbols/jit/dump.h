// A jitdump file: a log of the code that a runtime loaded and moved, with times and source lines.
#pragma once

#include "symbols/jit/file.h"
#include "symbols/jit/table.h"

struct jit_dump {
    struct jit_file file;
    struct jit_table table;
    bool same_clock; // the recording's times are CLOCK_MONOTONIC

    // The rest is private.
    bool swap, timed, from_v8, abandoned;
    bool astray;         // looking for a record after damage
    u64 damaged_at;      // the first place, plus one
    struct map by_index; // the runtime's numbers for its codes

    // What came ahead of the next code.
    struct buffer lines;
    const struct jit_unwind *unwind;
};

// Whether mapping this file is how a runtime announces its jitdump.
bool jit_is_dump(const char *path);
// Takes in the records that are new and whole. If the file is `finished`, all should be.
void jit_dump_read(struct jit_dump *dump, bool finished, struct notes *notes);
// Appends a code's instructions, if the file still has them.
MUST_CHECK bool jit_dump_instructions(struct jit_dump *dump, const struct jit_code *code,
                                      struct buffer *out);
void jit_dump_deinit(struct jit_dump *dump);

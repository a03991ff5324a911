// Follows source lines from older builds of a program to the newest in a timeline, so that a line
// keeps its samples when an edit has moved it.
//
// Where a function's code has the same size in both, an instruction's line in one is its line in
// the other. Failing that, a line is found by its text if the old source is at hand, and otherwise
// keeps its distance from the start of its function.
#pragma once

#include "profile/timeline.h"
#include "symbols/dwarf/source_files.h"

struct build_line {
    struct image *image; // the build whose sources `file` and `number` refer to
    const char *file;    // NULL if unknown
    u32 number;
    bool is_newest; // no later build of that program was recorded
};

struct line_anchor;

struct moved_lines {
    const struct timeline *timeline;
    struct source_files *sources; // or NULL

    // The rest is private.
    struct interner programs, files;
    VEC(struct image *) newest; // for each program
    VEC(struct line_anchor) anchors;
};

void moved_lines_init(struct moved_lines *moved, const struct timeline *timeline,
                      struct source_files *sources);
void moved_lines_deinit(struct moved_lines *moved);
// The innermost line of one of the timeline's frames.
struct build_line moved_lines_find(struct moved_lines *moved, const struct frame *frame);

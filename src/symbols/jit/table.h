// Pieces of compiled code, each at its address from its time on. Where they overlap, the latest
// wins. Adding one and finding one take constant time. Zero-initialise a table.
#pragma once

#include "base/bytes.h"
#include "base/interner.h"

enum {
    JIT_NAME_MAX = 4096 // longer names of functions and files are cut
};

struct jit_line {
    u32 offset; // in the code; it holds until the next one
    u32 line;
    const char *file;
};

// An .eh_frame and then its .eh_frame_hdr, as if they followed the code at a multiple of 8 bytes.
struct jit_unwind {
    u32 size, header_size;
    bool mapped; // the runtime left room for it there
    u8 data[];
};

struct jit_code {
    u64 start;
    u64 time;         // 0 for all along
    u64 bytes_at;     // where its jitdump file has the instructions, or 0
    const char *name; // NULL for the gap that a move leaves
    const struct jit_line *lines;
    const struct jit_unwind *unwind; // or NULL
    u32 line_count;
    u32 size;
    u32 order; // among those of the same time
    bool from_dump, stored;
};

// The part of a code that may still show in one bucket.
struct jit_piece {
    u64 start, end;
    struct jit_code *code;
    u32 next;
};

typedef VEC(struct jit_code *) jit_code_vec;

struct jit_table {
    jit_code_vec codes; // as they were added; they never move
    size_t settled;     // so many were there before any sample, so none that they hide was hit
    struct interner files;
    struct arena arena;

    // The rest is private.
    jit_code_vec waiting; // for their time; the soonest is last, unless `shuffled`
    bool shuffled;
    u32 levels; // a bit for each size of bucket in use
    struct map buckets;
    VEC(struct jit_piece) pieces;
};

// Copies of the strings and lines that a code may point to.
const char *jit_table_name(struct jit_table *table, const char *name);
const char *jit_table_file(struct jit_table *table, const char *file);
void jit_table_set_lines(struct jit_table *table, struct jit_code *code,
                         const struct jit_line *lines, size_t count);
// NULL if the data describes no frame.
const struct jit_unwind *jit_table_unwind(struct jit_table *table, struct bytes data,
                                          u64 header_size, bool mapped);

// False if the range is not one that code can have. An empty one is ignored.
bool jit_table_add(struct jit_table *table, struct jit_code code, u64 size);
// What is at an address, or NULL. Time never goes back in a table.
struct jit_code *jit_table_find(struct jit_table *table, u64 address, u64 time);
// The latest code that shows anywhere in a range, or NULL. It knows only those without a time.
const struct jit_code *jit_table_overlap(const struct jit_table *table, u64 start, u64 size);
void jit_table_deinit(struct jit_table *table);

// The line at an address within the code, or NULL.
const struct jit_line *jit_code_line(const struct jit_code *code, u64 address);

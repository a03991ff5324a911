// The columns that a report can have, as a table. Each says what it needs, so that nothing is
// gathered that no column shows.
#pragma once

#include "profile/profile.h"

enum {
    COLUMNS_MAX = 64,
    LEVEL_LENGTH = sizeof "[.] " - 1
};

enum column_kind {
    COLUMN_CHILDREN, // these five show a row's weights
    COLUMN_OVERHEAD,
    COLUMN_SAMPLES,
    COLUMN_PERIOD,
    COLUMN_SECONDS,
    COLUMN_OF_CONTEXT, // these two tell rows apart
    COLUMN_OF_CODE,
};

// The input from which a column computes its cell.
struct subject {
    struct frames *frames;
    const struct context *context;
    const struct frame *frame;
    const struct site *site;
    size_t field; // which of the context's
    bool full_paths;
};

// The value that a column computes. Samples share a row if all their cells are equal.
struct cell {
    const char *text; // interned; NULL where the column does not apply
    i64 identity;     // tells apart what has the same text, and orders numbers
};

struct column_type {
    const char *name, *heading;
    enum column_kind kind;
    // Puts the text and returns the identity.
    i64 (*describe)(struct buffer *text, const struct subject *subject);
    unsigned parts; // enum context_part
    bool needs_lines;
    bool is_number; // ordered by identity instead of text
    bool right_aligned;
    bool has_level; // the text starts with "[.] " or the like; if that is all, see cell_text()
    unsigned access_parts; // enum access_part
    const char *fact;      // the FACT_ that it shows, or NULL
    enum {
        MODE_ANY,
        MODE_KERNEL,
        MODE_USER
    } mode;          // of the samples that an overhead counts
    bool is_latency; // of the first two kinds: a share of elapsed time, not of the periods
};

struct column {
    const struct column_type *type;
    const char *name, *heading;
    size_t place;  // among the columns of its kind
    bool is_field; // of a tracepoint
    size_t field;
};

struct columns {
    VEC(struct column) list;
    struct arena names;
    struct profile_request request; // what they need
    bool needs_lines, needs_modes;
};

// Adds the column of that name unless it is there: one of the table's, or a field of a tracepoint
// in the recording, which is NULL for live samples.
MUST_CHECK struct error *columns_add(struct columns *columns, const char *name,
                                     const struct stream *stream);

enum latency_place {
    LATENCY_ABSENT,
    LATENCY_FOLLOWS, // each share of the periods
    LATENCY_LEADS,
};

// What the user asked for. A list that starts with a plus adds to the usual one.
struct column_choice {
    const string_vec *sort, *fields;
    const char *usual_sort;         // "dso,symbol"
    bool children, samples, period; // waits also get their state and seconds
    enum latency_place latency;
    bool modes; // the shares of the kernel and of user code
};

MUST_CHECK struct error *columns_choose(struct columns *columns, const struct column_choice *choice,
                                        const struct stream *stream);
// The column of that whole name, or NULL.
const struct column *columns_find(const struct columns *columns, const char *name);
// Whether rows are ordered by latency, which is when that is their first weight.
bool columns_rank_by_latency(const struct columns *columns);
void columns_drop_latency(struct columns *columns);
void columns_deinit(struct columns *columns);

// "file.c:12", or failing that the function and offset.
void put_source_line(struct buffer *text, const struct subject *subject);
// A cell's text, valid until the next call. That of a bare address is made only when asked for.
const char *cell_text(const struct column *column, struct cell cell, struct buffer *room);

static inline bool cell_is_address(const struct column *column, struct cell cell)
{
    return column->type->has_level && cell.text && !cell.text[LEVEL_LENGTH];
}

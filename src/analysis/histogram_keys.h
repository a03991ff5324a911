// Numbers the things that a histogram tells apart: the cells of its rows, and the labels of its
// call graphs. Each is described once, however many stacks have it.
#pragma once

#include "analysis/columns.h"

enum label_kind {
    LABEL_FUNCTION,
    LABEL_ADDRESS,
    LABEL_LINE
};

struct label {
    const char *text; // NULL for a bare address
    u64 address;
    frame_id frame; // the first that had it
};

// Fill in the first four fields and zero the rest.
struct histogram_keys {
    struct frames *frames;
    const struct columns *columns;
    enum label_kind label_kind;
    bool full_paths;

    struct interner texts, keys;
    u32_vec frame_by_key; // the first that had each code key
    VEC(struct label) labels;
    struct map label_by_text;
    struct buffer scratch;
};

// Frees what only numbering needs. Nothing more may be numbered.
void histogram_keys_close(struct histogram_keys *histogram_keys);
void histogram_keys_deinit(struct histogram_keys *histogram_keys);

// A key stands for the cells of all the columns of one kind. `table` keeps events apart.
u32 histogram_keys_context_key(struct histogram_keys *histogram_keys, const struct context *context,
                               u32 table);
u32 histogram_keys_code_key(struct histogram_keys *histogram_keys, const struct frame *frame,
                            const struct site *site);
// Ask once for each site: a bare address gets a new label every time.
u32 histogram_keys_label(struct histogram_keys *histogram_keys, const struct frame *frame,
                         const struct site *site);

// A key's cells, each at its column's `place`.
static inline const struct cell *histogram_keys_cells(const struct histogram_keys *histogram_keys,
                                                      u32 key)
{
    return (const struct cell *)interned(&histogram_keys->keys, key);
}

// A label's text, valid until the next call.
const char *label_text(const struct label *label, struct buffer *room);

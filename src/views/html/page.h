// One HTML file that shows a finished timeline, with no server and no network. The modules in page/
// are its program.
#pragma once

#include "profile/timeline.h"
#include "symbols/dwarf/source_files.h"
#include "views/output.h"

struct page_style {
    const char *title;            // NULL for the name of the busiest process
    bool compares;                // the first recording is a baseline for the others
    u32 measure;                  // the one to show first, or NO_ID for the first that has samples
    struct source_files *sources; // NULL to leave out the text of lines
};

void write_page(struct output *out, const struct timeline *timeline,
                const struct page_style *style);

// For page.c alone, from payload.c: what page/data.js reads, in parts that are packed separately.
typedef VEC(struct buffer) payload_parts;
void put_payload(payload_parts *parts, const struct timeline *timeline,
                 const struct page_style *style);

#include "views/text/heap.h"

#include "base/sizes.h"
#include "views/words.h"

#include <math.h>

#define SHARE_MIN 0.01 // of its list's total, for a site to be named

enum {
    ROWS_MAX = 5,
    ROWS_BY_COUNT = 2, // more, for churn: many small blocks take time, if no room
    NAME_MAX_SHOWN = 48,
};

struct site_row {
    const struct heap_site *site;
    struct heap_estimate estimate;
};

typedef VEC(struct site_row) site_row_vec;

// Two standard errors, within which the truth lies 19 times in 20.
static void put_error(struct buffer *out, struct heap_estimate estimate)
{
    double error = estimate.bytes > 0 ? 200 * sqrt(estimate.variance) / estimate.bytes : 0;
    if (error > 0)
        put_format(out, " ±%.*f%%", error < 9.95, MAX(error, 0.1));
}

static void put_estimate(struct buffer *out, const char *before, struct heap_estimate estimate)
{
    put_text(out, before);
    put_size_briefly(out, estimate.bytes);
    put_error(out, estimate);
}

static void put_site(struct buffer *out, const struct heap_sites *sites,
                     const struct heap_site *site)
{
    for (size_t depth = 0; depth < SITE_DEPTH && site->names[depth] != NO_ID; depth++) {
        put_text(out, depth ? " < " : "");
        put_name_within(out, interned(&sites->names, site->names[depth]), NAME_MAX_SHOWN);
    }
}

static void put_row(struct buffer *out, const struct heap_sites *sites, const struct site_row *row)
{
    autobuffer struct buffer size = {0}, error = {0}, blocks = {0};
    put_size_briefly(&size, row->estimate.bytes);
    put_error(&error, row->estimate);
    u64 count = (u64)(row->estimate.blocks + 0.5);
    if (count) {
        put_grouped(&blocks, count);
        put_text(&blocks, count == 1 ? " block " : " blocks");
    } else {
        put_text(&size, "/s");
    }
    int error_width = error.size ? 8 : 7; // the sign takes two bytes
    put_format(out, "\n%12s%-*s%20s  ", buffer_string(&size), error_width, buffer_string(&error),
               buffer_string(&blocks));
    put_site(out, sites, row->site);
}

static int most_bytes_first(const void *left, const void *right)
{
    const struct site_row *a = left, *b = right;
    return COMPARE(b->estimate.bytes, a->estimate.bytes) ?: COMPARE(a->site, b->site);
}

static int most_blocks_first(const void *left, const void *right)
{
    const struct site_row *a = left, *b = right;
    return COMPARE(b->estimate.blocks, a->estimate.blocks) ?: COMPARE(a->site, b->site);
}

// Names the sites with the most bytes, and then up to `by_count` of the rest with the most blocks.
static void put_list(struct buffer *out, const struct heap_sites *sites, const char *title,
                     site_row_vec *rows, size_t by_count)
{
    struct heap_estimate total = {0};
    vec_each (row, rows) {
        total.bytes += row->estimate.bytes;
        total.blocks += row->estimate.blocks;
    }
    put_format(out, "\n\n%s%s", title, total.bytes > 0 ? "" : " nothing");
    if (total.bytes <= 0)
        return;
    vec_sort(rows, most_bytes_first);
    size_t shown = 0;
    do
        put_row(out, sites, &rows->items[shown++]);
    while (shown < MIN(rows->count, ROWS_MAX) &&
           rows->items[shown].estimate.bytes >= SHARE_MIN * total.bytes);
    qsort(rows->items + shown, rows->count - shown, sizeof *rows->items, most_blocks_first);
    for (size_t i = shown; i < MIN(rows->count, shown + by_count); i++)
        if (rows->items[i].estimate.blocks >= 10 * SHARE_MIN * total.blocks)
            put_row(out, sites, &rows->items[i]);
}

void put_heap_summary(struct buffer *out, const struct heap_books *books, u64 resident_max)
{
    const struct heap_sites *sites = &books->sites;
    put_estimate(out, "Allocated ", books->allocated);
    put_text(out, " in ");
    put_counted(out, (u64)(books->allocated.blocks + 0.5), "block");
    put_estimate(out, "\nHeld ", books->peak);
    put_estimate(out, " at the peak and ", books->left);
    put_text(out, " at the end");
    if (resident_max)
        put_estimate(out, "; resident up to ", (struct heap_estimate){(double)resident_max});

    autovec site_row_vec left = {0}, growing = {0}, churn = {0};
    vec_each (site, &sites->list) {
        vec_push(&left, (struct site_row){site, site->left});
        vec_push(&growing, (struct site_row){site, heap_site_growth(sites, site)});
        vec_push(&churn, (struct site_row){site, site->churn});
    }
    put_list(out, sites, "Held at the end:", &left, 0);
    put_list(out, sites, "Still growing:", &growing, 0);
    put_list(out, sites, "Freed within 0.1 s:", &churn, ROWS_BY_COUNT);
}

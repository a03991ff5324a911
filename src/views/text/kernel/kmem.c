#include "views/text/kernel/kmem.h"

#include "views/escape.h"

enum {
    RULE = 105,
    SITE_WIDTH = 34,
    USUAL_ORDERS = 11,

    OF_BLOCKS = 1 << 0,
};

struct kmem_printer {
    struct sheet *sheet;
    struct kmem *kmem;
    const struct kmem_style *style;
};

// Sorts and prints at most the wanted number of rows, and then `more` if there are others.
static void print_rows(const struct kmem_printer *printer, const char *key,
                       const struct table_column *columns, struct kmem_table *table,
                       const char *usual_order, const char *more)
{
    scoped(string_vec_free) string_vec order = {0};
    vec_each (name, &printer->style->order)
        vec_push(&order, xstrdup(*name));
    string_vec_split(&order, usual_order, ",");
    struct table_rows rows = TABLE_ROWS(&table->rows);
    table_sort(columns, rows, &order);
    rows.count = MIN(rows.count, printer->style->lines);
    sheet_rule(printer->sheet, RULE);
    sheet_rows(printer->sheet, key, columns, rows);
    sheet_text(printer->sheet, "%s", rows.count < table->rows.count ? more : "");
    sheet_rule(printer->sheet, RULE);
}

// ---- Slab

static void put_site(struct buffer *out, const void *item)
{
    const struct kmem_row *row = item;
    if (row->caller)
        put_padded(out, row->caller, -SITE_WIDTH);
    else
        put_format(out, "%#-*" PRIx64, SITE_WIDTH, row->address);
}

static void put_allocated(struct buffer *out, const void *item)
{
    const struct kmem_row *row = item;
    put_format(out, "%9" PRIu64 "/%-5" PRIu64, row->allocated, row->allocated / row->hits);
}

static void put_requested(struct buffer *out, const void *item)
{
    const struct kmem_row *row = item;
    put_format(out, "%9" PRIu64 "/%-5" PRIu64, row->requested, row->requested / row->hits);
}

#define ROW struct kmem_row
static const struct table_column slab_columns[] = {
    {CELL(ADDRESS, address), "address", .before = " ", .sort = "ptr", .put = put_site},
    {CELL(ADDRESS, address), .sort = "callsite", .needs = JSON_ONLY},
    {CELL(TEXT, caller), "caller", .needs = JSON_ONLY},
    {CELL(COUNT, allocated), "allocated_bytes", .before = " | ", .sort = "bytes",
     .put = put_allocated},
    {CELL(COUNT, requested), "requested_bytes", .before = " | ", .put = put_requested},
    {CELL(COUNT, hits), "hits", NULL, 8, " | ", "hit"},
    {CELL(COUNT, crossings), "cross_cpu_frees", NULL, 9, " | ", "pingpong"},
    {CELL(SHARE, waste), "fragmentation_percent", NULL, 7, " | ", "frag"},
    {0},
};

static const struct table_column page_columns[] = {
    {CELL(COUNT, address), "pfn", NULL, 16, " ", "page", OF_BLOCKS},
    {CELL_NONE, .before = " |", .needs = OF_BLOCKS},
    {CELL(KILOBYTES, allocated), "allocated_bytes", NULL, 16, " ", "bytes"},
    {CELL(COUNT, hits), "hits", NULL, 9, " | ", "hit"},
    {CELL(COUNT, order), "order", NULL, 5, " | ", "order"},
    {CELL(TEXT, migrate_name), "migrate_type", NULL, 8, " | ", "migtype"},
    {CELL(TEXT, flag_letters), NULL, NULL, -9, " | "},
    {CELL(TEXT, flag_names), "gfp_flags", .sort = "gfp", .needs = JSON_ONLY},
    {CELL(TEXT, caller), "caller", .before = " | ", .sort = "callsite"},
    {0},
};
#undef ROW

enum {
    FLAGS_COLUMN = 6
};

struct slab_summary {
    struct allocator sums;
    u64 wasted;
    double waste;
};

static void put_fine_share(struct buffer *out, const void *summary)
{
    put_format(out, "%f%%", ((const struct slab_summary *)summary)->waste);
}

#define ROW struct slab_summary
static const struct table_column slab_summary_columns[] = {
    {CELL(COUNT, sums.requested), "requested_bytes", .before = "Total bytes requested: "},
    {CELL(COUNT, sums.allocated.bytes), "allocated_bytes", .before = "\nTotal bytes allocated: "},
    {CELL(COUNT, sums.freed.bytes), "freed_bytes", .before = "\nTotal bytes freed:     "},
    {CELL(COUNT, sums.ledger.held.bytes), "held_bytes", .before = "\nNet total bytes allocated: "},
    {CELL(COUNT, wasted), "wasted_bytes",
     .before = "\nTotal bytes wasted on internal fragmentation: "},
    {CELL(SHARE, waste), "fragmentation_percent",
     .before = "\nInternal fragmentation: ", .put = put_fine_share},
    {CELL(COUNT, sums.remote), "cross_node_allocations", .before = "\nCross CPU allocations: "},
    {CELL(COUNT, sums.allocated.count), "allocations", .before = "/"},
    {CELL(COUNT, sums.crossings), "cross_cpu_frees", .before = "\nCross CPU frees: "},
    {CELL(COUNT, sums.freed.count), "frees", .before = "/"},
    {CELL(COUNT, sums.unmatched.count), "unmatched_frees",
     .before = "\nFrees with no recorded allocation: "},
    {CELL(COUNT, sums.ledger.replaced.count), "unseen_frees",
     .before = "\nAddresses reused with no recorded free: "},
    {CELL(COUNT, sums.failed.count), "failures", .before = "\nAllocation failures: "},
    {0},
};
#undef ROW

static void print_slab_table(const struct kmem_printer *printer, const char *key,
                             const char *heading, struct kmem_table *table)
{
    sheet_rule(printer->sheet, RULE);
    sheet_text(printer->sheet,
               " %-*s | Total_alloc/Per | Total_req/Per   | Hit      | Ping-pong | Frag\n",
               SITE_WIDTH, heading);
    print_rows(printer, key, slab_columns, table, "frag,hit,bytes",
               " ...                                | ...             | ...             | ...      "
               "| ...       | ...   \n");
}

static void print_slab(const struct kmem_printer *printer)
{
    struct allocator *slab = &printer->kmem->slab;
    sheet_begin(printer->sheet, "slab", '{');
    if (printer->kmem->request.by_caller)
        print_slab_table(printer, "callers", "Callsite", &slab->callers);
    if (printer->kmem->request.by_block)
        print_slab_table(printer, "blocks", "Alloc Ptr", &slab->blocks);
    sheet_text(printer->sheet, "\nSUMMARY (SLAB allocator)\n========================\n");
    struct slab_summary summary = {*slab, slab->allocated.bytes - slab->requested,
                                   wasted_percent(slab->requested, slab->allocated.bytes)};
    sheet_row(printer->sheet, "summary", slab_summary_columns, &summary);
    sheet_end(printer->sheet, '}');
}

// ---- Pages

static int compare_flags(const void *a, const void *b)
{
    return COMPARE(((const struct gfp_flags *)a)->bits, ((const struct gfp_flags *)b)->bits);
}

// Returns the width of the longest short form.
static int print_flag_legend(const struct kmem_printer *printer)
{
    int width = 0;
    vec_sort(&printer->kmem->flags, compare_flags);
    vec_each (flags, &printer->kmem->flags)
        width = MAX(width, (int)printable_width(flags->letters));
    if (printer->sheet->is_json)
        return width;
    struct buffer *text = &printer->sheet->out->text;
    put_text(text, "#\n# GFP flags\n# ---------\n");
    vec_each (flags, &printer->kmem->flags) {
        put_format(text, "# %08" PRIx64 ": ", flags->bits);
        put_padded(text, flags->letters, width);
        put_text(text, ": ");
        put_printable(text, flags->names);
        put_char(text, '\n');
    }
    return width;
}

static void print_page_table(const struct kmem_printer *printer, bool of_blocks, int flags_width)
{
    struct sheet *sheet = printer->sheet;
    struct allocator *page = &printer->kmem->page;
    struct table_column columns[ARRAY_SIZE(page_columns)];
    memcpy(columns, page_columns, sizeof columns);
    columns[FLAGS_COLUMN].width = MIN(columns[FLAGS_COLUMN].width, -flags_width);
    sheet_text(sheet, "\n");
    sheet_rule(sheet, RULE);
    sheet_text(sheet, "%s %5s alloc (KB) | Hits      | Order | Mig.type | %*s | Callsite\n",
               of_blocks ? " PFN              |" : "",
               printer->kmem->request.live ? "Live" : "Total", columns[FLAGS_COLUMN].width,
               "GFP flags");
    sheet->shows = of_blocks ? OF_BLOCKS : 0;
    print_rows(printer, of_blocks ? "blocks" : "callers", of_blocks ? columns : columns + 1,
               of_blocks ? &page->blocks : &page->callers, "bytes,hit", " ...\n");
}

static void print_amount(struct sheet *sheet, const char *key, const char *label,
                         struct amount amount)
{
#define ROW struct amount
    static const struct table_column columns[] = {
        {CELL(COUNT, count), "count", NULL, 16},
        {CELL(KILOBYTES, bytes), "bytes", NULL, 16, "   [ "},
        {CELL_NONE, .before = " KB ]"},
        {0},
    };
    sheet_text(sheet, "%-30s: ", label);
    sheet_row(sheet, key, columns, &amount);
}

static void print_orders(struct sheet *sheet, const struct kmem *kmem)
{
    static const char *const keys[MIGRATE_TYPES] = {"unmovable", "movable", "reclaimable",
                                                    "reserved", "other"};
    static const int shown_types[MIGRATE_TYPES] = {0, 2, 1, 3, 4};
    sheet_text(sheet,
               "\nOrder     Unmovable   Reclaimable       Movable      Reserved  CMA/Isolated\n"
               "-----  ------------  ------------  ------------  ------------  ------------\n");
    size_t orders = PAGE_ORDERS;
    while (orders > USUAL_ORDERS &&
           memcmp(kmem->orders[orders - 1], (u64[MIGRATE_TYPES]){0}, sizeof *kmem->orders) == 0)
        orders--;
    sheet_begin(sheet, "orders", '[');
    for (size_t order = 0; order < orders; order++) {
        sheet_begin(sheet, NULL, '{');
        sheet_text(sheet, "%5zu", order);
        for (size_t i = 0; i < MIGRATE_TYPES; i++) {
            u64 count = kmem->orders[order][shown_types[i]];
            if (sheet->is_json)
                json_u64(&sheet->json, keys[shown_types[i]], count);
            else if (count)
                sheet_text(sheet, "  %12" PRIu64, count);
            else
                sheet_text(sheet, "  %12s", ".");
        }
        sheet_text(sheet, "\n");
        sheet_end(sheet, '}');
    }
    sheet_end(sheet, ']');
}

static void print_pages(const struct kmem_printer *printer)
{
    const struct kmem_request *request = &printer->kmem->request;
    const struct allocator *page = &printer->kmem->page;
    struct sheet *sheet = printer->sheet;
    sheet_begin(sheet, "page", '{');
    int flags_width = request->by_caller || request->by_block ? print_flag_legend(printer) : 0;
    if (request->by_caller)
        print_page_table(printer, false, flags_width);
    if (request->by_block)
        print_page_table(printer, true, flags_width);
    sheet_text(sheet, "\nSUMMARY (page allocator)\n========================\n");
    print_amount(sheet, "allocations", "Total allocation requests", page->allocated);
    print_amount(sheet, "frees", "Total free requests",
                 (struct amount){page->freed.count + page->unmatched.count,
                                 page->freed.bytes + page->unmatched.bytes});
    sheet_text(sheet, "\n");
    print_amount(sheet, "matched_frees", "Total alloc+freed requests", page->freed);
    print_amount(sheet, "held", "Total alloc-only requests", page->ledger.held);
    print_amount(sheet, "unmatched_frees", "Total free-only requests", page->unmatched);
    print_amount(sheet, "unseen_frees", "Reused with no recorded free", page->ledger.replaced);
    sheet_text(sheet, "\n");
    print_amount(sheet, "failures", "Total allocation failures", page->failed);
    print_orders(sheet, printer->kmem);
    sheet_end(sheet, '}');
}

struct error *kmem_check_keys(const struct kmem_request *request, const string_vec *keys)
{
    vec_each (key, keys) {
        bool is_slabs = request->slab && (!request->page || table_find(slab_columns, *key));
        TRY(table_check_keys(is_slabs ? slab_columns : page_columns, &(string_vec){key, 1}));
    }
    return NULL;
}

void print_kmem(struct sheet *sheet, struct kmem *kmem, const struct kmem_style *style)
{
    const struct kmem_printer printer = {sheet, kmem, style};
    if (kmem->request.slab)
        print_slab(&printer);
    if (kmem->request.page)
        print_pages(&printer);
}

// The order of a histogram's rows.
//
// A broken chain of frame pointers yields rows by the hundred thousand that differ only in a bare
// address. So rows that are alike in all else form a class; the few classes are compared in full,
// and the rows by their class's rank and that address.
#include "analysis/histogram.h"

struct candidate_row {
    u32 class; // and later its rank
    u32 row;
    u64 address;
};

struct ranking {
    const struct histogram *histogram;
    const struct table *table;
    VEC(struct candidate_row) all;
    VEC(struct candidate_row) classes; // the first row of each
};

// Names come before bare addresses.
static int compare_cells(const struct column_type *type, struct cell a, struct cell b)
{
    int order = 0;
    if (a.text != b.text && a.text && b.text && !type->is_number) {
        size_t skipped = type->has_level ? LEVEL_LENGTH : 0;
        order = COMPARE(!a.text[skipped], !b.text[skipped]) ?: strcmp(a.text + skipped, b.text + skipped) ?: strcmp(a.text, b.text);
    }
    return order
               ?: type->is_number ? COMPARE(a.identity, b.identity)
                                  : COMPARE((u64)a.identity, (u64)b.identity);
}

// Of rows with the same total, a caller comes before what it calls.
static int compare_classes(const void *left, const void *right, void *context)
{
    const struct ranking *ranking = context;
    const struct histogram *histogram = ranking->histogram;
    const struct histogram_options *options = &histogram->options;
    const struct row *a = &histogram->rows.items[((const struct candidate_row *)left)->row];
    const struct row *b = &histogram->rows.items[((const struct candidate_row *)right)->row];
    const struct share *x = row_shares(histogram, a), *y = row_shares(histogram, b);
    u32 members = ranking->table->member_count;
    int order = histogram->ranks_by_latency
                    ? COMPARE(row_percent(histogram, b), row_percent(histogram, a))
                    : 0;
    for (u32 i = 0; options->children && !order && i < members; i++)
        order = COMPARE(y[i].total.period, x[i].total.period);
    if (options->children && options->graphs)
        order = order ?: COMPARE(b->depth, a->depth);
    for (u32 i = 0; !order && i < members; i++)
        order = COMPARE(y[i].self.period, x[i].self.period);
    vec_each (column, &options->columns->list)
        if (!order && column->type->kind >= COLUMN_OF_CONTEXT)
            order = compare_cells(column->type, histogram_cell(histogram, a, column),
                                  histogram_cell(histogram, b, column));
    return order;
}

static int compare_candidate_rows(const void *left, const void *right)
{
    const struct candidate_row *a = left, *b = right;
    return COMPARE(a->class, b->class) ?: COMPARE(a->address, b->address);
}

// Puts all that decides a row's place but for a bare address in its last column, which is returned.
static u64 describe_class(const struct ranking *ranking, const struct row *row,
                          struct buffer *class)
{
    const struct histogram *histogram = ranking->histogram;
    const struct columns *columns = histogram->options.columns;
    u64 address = 0;
    class->size = 0;
    put_u32(class, histogram->options.children && histogram->options.graphs ? row->depth : 0);
    if (histogram->ranks_by_latency)
        put_bytes(class, row_latencies(histogram, row), sizeof(struct row_latency));
    for (u32 i = 0; i < ranking->table->member_count; i++) {
        put_u64(class, row_shares(histogram, row)[i].self.period);
        put_u64(class, row_shares(histogram, row)[i].total.period);
    }
    vec_each (column, &columns->list) {
        if (column->type->kind < COLUMN_OF_CONTEXT)
            continue;
        struct cell cell = histogram_cell(histogram, row, column);
        if (column == vec_last(&columns->list) && cell_is_address(column, cell)) {
            address = cell.identity;
            cell.identity = 0;
        }
        put_bytes(class, &cell, sizeof cell);
    }
    return address;
}

static void classify(struct ranking *ranking)
{
    scoped(interner_deinit) struct interner classes = {0};
    autobuffer struct buffer class = {0};
    vec_each (row, &ranking->table->sweep) {
        struct candidate_row candidate_row = {.row = *row - ranking->histogram->rows.items,
                                              .address = describe_class(ranking, *row, &class)};
        candidate_row.class = intern_bytes(&classes, class.data, class.size);
        vec_push(&ranking->all, candidate_row);
        if (candidate_row.class == ranking->classes.count)
            vec_push(&ranking->classes, candidate_row);
    }
}

static void rank_table(const struct histogram *histogram, struct table *table)
{
    struct ranking ranking = {histogram, table};
    classify(&ranking);
    vec_sort_with(&ranking.classes, compare_classes, &ranking);
    autofree u32 *ranks = xcalloc(ranking.classes.count, sizeof *ranks);
    vec_each (first, &ranking.classes)
        ranks[first->class] = first - ranking.classes.items;
    vec_each (candidate_row, &ranking.all)
        candidate_row->class = ranks[candidate_row->class];
    vec_sort(&ranking.all, compare_candidate_rows);
    vec_each (candidate_row, &ranking.all)
        vec_push(&table->rows, &histogram->rows.items[candidate_row->row]);
    vec_free(&ranking.all);
    vec_free(&ranking.classes);
}

void histogram_rank(struct histogram *histogram)
{
    const char *wanted = histogram->options.symbol_filter;
    const struct column *symbol = columns_find(histogram->options.columns, "symbol");
    vec_each (row, &histogram->rows)
        if (!wanted || strstr(histogram_cell(histogram, row, symbol).text + LEVEL_LENGTH, wanted))
            vec_push(&histogram->tables.items[row->table].sweep, row);
    vec_each (table, &histogram->tables)
        rank_table(histogram, table);
}

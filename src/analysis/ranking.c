// The order of a histogram's rows.
#include "analysis/histogram.h"

#include "base/parallel.h"

// All that most comparisons need, so that they stay in the cache.
struct contender {
    u64 period, self;
    u32 depth;
    const struct row *row;
    const struct share *shares;
    const struct cell *cells[2]; // of its context, and of its code
};

struct contest {
    const struct histogram *histogram;
    const struct table *table;
    VEC(struct contender) all;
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
static int compare_rows(const void *left, const void *right, void *context)
{
    const struct contest *contest = context;
    const struct histogram_options *options = &contest->histogram->options;
    const struct contender *a = left, *b = right;
    u32 members = contest->table->member_count;
    int order = COMPARE(b->period, a->period);
    for (u32 i = 1; options->children && !order && i < members; i++)
        order = COMPARE(b->shares[i].total.period, a->shares[i].total.period);
    order = order ?: COMPARE(b->depth, a->depth) ?: COMPARE(b->self, a->self);
    for (u32 i = 1; !order && i < members; i++)
        order = COMPARE(b->shares[i].self.period, a->shares[i].self.period);
    for (size_t i = 0; !order && i < options->columns->list.count; i++) {
        const struct column *column = &options->columns->list.items[i];
        bool of_code = column->type->kind == COLUMN_OF_CODE;
        if (column->type->kind >= COLUMN_OF_CONTEXT && a->cells[of_code] != b->cells[of_code])
            order = compare_cells(column->type, a->cells[of_code][column->place],
                                  b->cells[of_code][column->place]);
    }
    return order;
}

static void sort_half(void *context, size_t second)
{
    struct contest *contest = context;
    size_t half = contest->all.count / 2;
    qsort_r(contest->all.items + (second ? half : 0), second ? contest->all.count - half : half,
            sizeof *contest->all.items, compare_rows, contest);
}

static void rank_table(const struct histogram *histogram, struct table *table)
{
    struct contest contest = {histogram, table};
    bool by_depth = histogram->options.children && histogram->options.graphs;
    vec_reserve(&contest.all, table->rows.count);
    vec_each (each, &table->rows) {
        const struct row *row = *each;
        const struct share *shares = row_shares(histogram, row);
        vec_push(&contest.all,
                 (struct contender){row_period(histogram, row),
                                    shares->self.period,
                                    by_depth ? row->depth : 0,
                                    row,
                                    shares,
                                    {vocabulary_cells(&histogram->vocabulary, row->context_key),
                                     vocabulary_cells(&histogram->vocabulary, row->code_key)}});
    }
    parallel_for(2, sort_half, &contest);
    const struct contender *left = contest.all.items, *middle = left + contest.all.count / 2;
    const struct contender *right = middle, *end = left + contest.all.count;
    vec_each (row, &table->rows) {
        bool from_left =
            right == end || (left < middle && compare_rows(left, right, &contest) <= 0);
        *row = (from_left ? left++ : right++)->row;
    }
    vec_free(&contest.all);
}

void histogram_rank(struct histogram *histogram)
{
    vec_each (row, &histogram->rows)
        vec_push(&histogram->tables.items[row->table].rows, row);
    vec_each (table, &histogram->tables)
        if (table->rows.count > 1)
            rank_table(histogram, table);
}

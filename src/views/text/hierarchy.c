// `report --hierarchy`: a table's rows added up by their first key, under each sum by the second,
// and so on.
#include "views/escape.h"
#include "views/text/report.h"

enum {
    INDENT = 3,
    SHARE_WIDTH = 10,
    COUNT_WIDTH = 14,
};

// The rows from `first` to `end` that have the same cell at one level.
struct row_group {
    const struct row **first, **end;
    u64 period;
    double latency; // in per cent, if that is what rows are ordered by
};

struct hierarchy {
    struct output *out;
    const struct histogram *histogram;
    const struct table *table;
    const struct report_style *style;
    VEC(const struct column *) keys;
    const struct column *key; // that rows are being sorted by
    u64 lines_left;
    struct call_tree tree;
    struct buffer room;
};

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct hierarchy *hierarchy = context;
    const struct row *const *rows[] = {left, right};
    struct cell a = histogram_cell(hierarchy->histogram, *rows[0], hierarchy->key);
    struct cell b = histogram_cell(hierarchy->histogram, *rows[1], hierarchy->key);
    int lengths = COMPARE(strlen(a.text ?: ""), strlen(b.text ?: "")); // puts times in order
    return lengths ?: strcmp(a.text ?: "", b.text ?: "") ?: COMPARE(a.identity, b.identity);
}

static int heaviest_first(const void *left, const void *right)
{
    const struct row_group *a = left, *b = right;
    return COMPARE(b->latency, a->latency) ?: COMPARE(b->period, a->period) ?: COMPARE(a->first, b->first);
}

static int column_width(const struct column *column)
{
    return column->type->kind <= COLUMN_OVERHEAD ? SHARE_WIDTH : COUNT_WIDTH;
}

static void print_weights(struct hierarchy *hierarchy, const struct row_group *group,
                          const struct column *column)
{
    struct buffer *text = &hierarchy->out->text;
    for (u32 member = 0; member < hierarchy->table->member_count; member++) {
        struct weight sum = {0};
        double latency = 0;
        enum column_kind kind = column->type->kind;
        for (const struct row **row = group->first; row < group->end; row++) {
            weight_add(&sum, row_shares(hierarchy->histogram, *row)[member].self);
            if (column->type->is_latency)
                latency += row_latency_percent(hierarchy->histogram, *row, kind, member);
        }
        hierarchy->room.size = 0;
        put_weight_cell(&hierarchy->room, kind, sum,
                        column->type->is_latency
                            ? latency
                            : percent(sum.period, hierarchy->table->wholes[member].period));
        put_padded(text, buffer_string(&hierarchy->room), column_width(column));
    }
}

static void print_group(struct hierarchy *hierarchy, const struct row_group *group, size_t level)
{
    struct buffer *text = &hierarchy->out->text;
    put_repeated(text, ' ', (int)level * INDENT);
    vec_each (column, &hierarchy->histogram->options.columns->list)
        if (column->type->kind < COLUMN_OF_CONTEXT)
            print_weights(hierarchy, group, column);
    put_repeated(text, ' ', (int)(hierarchy->keys.count - 1) * INDENT + 2);
    const struct column *key = hierarchy->keys.items[level];
    struct cell cell = histogram_cell(hierarchy->histogram, *group->first, key);
    put_printable(text, cell_text(key, cell, &hierarchy->room) ?: "");
    put_char(text, '\n');
    output_drain(hierarchy->out);
}

static void print_level(struct hierarchy *hierarchy, struct row_group all, size_t level)
{
    const struct column *key = hierarchy->key = hierarchy->keys.items[level];
    qsort_r(all.first, all.end - all.first, sizeof(const struct row *), compare_rows, hierarchy);
    autovec VEC(struct row_group) groups = {0};
    for (const struct row **row = all.first; row < all.end; row++) {
        if (row == all.first || compare_rows(row - 1, row, hierarchy))
            vec_push(&groups, (struct row_group){row, row});
        vec_last(&groups)->end++;
        vec_last(&groups)->period += row_period(hierarchy->histogram, *row);
        if (hierarchy->histogram->ranks_by_latency)
            vec_last(&groups)->latency += row_percent(hierarchy->histogram, *row);
    }
    if (!streq(key->name, "time"))
        vec_sort(&groups, heaviest_first);
    vec_each (group, &groups) {
        double share = group->latency ?: percent(group->period, hierarchy->table->wholes->period);
        if (!hierarchy->lines_left || share < hierarchy->style->percent_limit)
            continue;
        hierarchy->lines_left--;
        print_group(hierarchy, group, level);
        if (level + 1 < hierarchy->keys.count)
            print_level(hierarchy, *group, level + 1);
        else if (hierarchy->table->has_stacks)
            print_call_graph(hierarchy->out, hierarchy->histogram, *group->first,
                             &hierarchy->style->graph, &hierarchy->tree);
    }
}

static void print_headings(const struct hierarchy *hierarchy)
{
    struct buffer *text = &hierarchy->out->text;
    size_t start = text->size;
    put_char(text, '#');
    put_repeated(text, ' ', (int)(hierarchy->keys.count - 1) * INDENT - 1);
    vec_each (column, &hierarchy->histogram->options.columns->list)
        if (column->type->kind < COLUMN_OF_CONTEXT)
            put_padded(text, column->heading,
                       column_width(column) * (int)hierarchy->table->member_count);
    int weights = (int)(text->size - start);
    vec_each (key, &hierarchy->keys)
        put_format(text, "%s%s", key == hierarchy->keys.items ? "  " : " / ",
                   (*key)->heading + strspn((*key)->heading, " "));
    int keys = (int)(text->size - start) - weights;
    put_text(text, "\n# ");
    put_repeated(text, '.', weights - 2);
    put_text(text, "  ");
    put_repeated(text, '.', keys - 2);
    put_text(text, "\n#\n");
}

void print_hierarchy(struct output *out, const struct histogram *histogram,
                     const struct table *table, const struct report_style *style)
{
    struct hierarchy hierarchy = {out, histogram, table, style,
                                  .lines_left = style->rows_max ?: UINT64_MAX};
    vec_each (column, &histogram->options.columns->list)
        if (column->type->kind >= COLUMN_OF_CONTEXT)
            vec_push(&hierarchy.keys, column);
    autovec VEC(const struct row *) rows = {0};
    vec_each (row, &table->rows)
        vec_push(&rows, *row);
    if (!style->quiet)
        print_headings(&hierarchy);
    if (rows.count && hierarchy.keys.count)
        print_level(&hierarchy, (struct row_group){rows.items, rows.items + rows.count}, 0);
    vec_free(&hierarchy.keys);
    call_tree_deinit(&hierarchy.tree);
    buffer_free(&hierarchy.room);
}

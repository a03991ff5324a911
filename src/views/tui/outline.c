#include "views/tui/outline.h"

// A mark is the clock's time with these bits. The latest one that reaches a line decides.
enum {
    MARK_OPEN = 1,
    MARK_DEEP = 2,
    TICK = 4,
    GRAPHS_KEPT = 4096
};

void outline_forget_graphs(struct outline *outline)
{
    vec_each (row, &outline->rows) {
        call_tree_deinit(&row->tree);
        vec_free(&row->lines);
    }
    vec_free(&outline->rows);
    map_deinit(&outline->by_row);
}

void outline_deinit(struct outline *outline)
{
    outline_forget_graphs(outline);
    map_deinit(&outline->marks);
}

void outline_set(struct outline *outline, u64 key, bool open, bool deep)
{
    outline->clock += TICK;
    map_set(&outline->marks, key, outline->clock | (open ? MARK_OPEN : 0) | (deep ? MARK_DEEP : 0));
}

void outline_set_all(struct outline *outline, bool open)
{
    outline->clock += TICK;
    outline->mark_of_all = outline->clock | (open ? MARK_OPEN : 0) | MARK_DEEP;
}

static u64 extend_key(u64 key, const char *text, u64 number)
{
    return hash_u64(hash_u64(key ^ number) + (text ? hash_bytes(text, strlen(text)) : 1));
}

u64 row_key(const struct histogram *histogram, const struct row *row)
{
    u64 key = 0;
    vec_each (column, &histogram->options.columns->list) {
        if (column->type->kind >= COLUMN_OF_CONTEXT) {
            struct cell cell = histogram_cell(histogram, row, column);
            key = extend_key(key, cell.text, cell.identity);
        }
    }
    return key;
}

// Whether a line is open. `inherited` is the mark that reaches it, and becomes what it passes on.
static bool is_open(const struct outline *outline, u64 key, u32 *inherited, bool by_default)
{
    u32 own = map_get(&outline->marks, key);
    if (own == NO_ID || own < *inherited)
        return by_default || *inherited & MARK_OPEN;
    if (own & MARK_DEEP)
        *inherited = own;
    return own & MARK_OPEN;
}

static void add_children(const struct outline *outline, struct row_outline *laid,
                         const struct branch_node *parent, struct outline_line above, u32 inherited)
{
    const struct label *labels = outline->histogram->histogram_keys.labels.items;
    bool is_row = above.label == NO_ID;
    for (u32 i = 0; i < MIN(parent->child_count, outline->style.limit ?: UINT32_MAX); i++) {
        const struct branch_node *node = &laid->tree.nodes.items[parent->first_child + i];
        const u32 *run = laid->tree.labels.items + node->first_label;
        const struct label *first = &labels[*run];
        u32 passed_on = inherited;
        struct outline_line line = {
            .key = extend_key(above.key, first->text, first->text ? 0 : first->address),
            .level = above.level + 1,
            .total = node->total,
            .parent_period = parent->total.period - parent->self.period,
            .can_open = node->label_count > 1 || node->child_count,
        };
        line.is_open = is_open(outline, line.key, &passed_on, is_row && parent->child_count == 1);
        for (u32 at = 0; at < (line.is_open ? node->label_count : 1); at++) {
            line.label = run[at];
            line.is_head = at == 0;
            vec_push(&laid->lines, line);
        }
        if (line.is_open)
            add_children(outline, laid, node, line, passed_on);
    }
}

static void lay_out(const struct outline *outline, const struct row *row, struct row_outline *laid)
{
    const struct histogram *histogram = outline->histogram;
    u32 inherited = outline->mark_of_all;
    struct outline_line line = {row_key(histogram, row), NO_ID, .is_head = true};
    line.can_open = histogram->options.graphs && histogram->tables.items[row->table].has_stacks &&
                    row->visit_count;
    line.is_open = line.can_open && is_open(outline, line.key, &inherited, false);
    laid->laid_out_at = outline->clock;
    laid->lines.count = 0;
    vec_push(&laid->lines, line);
    if (!line.is_open)
        return;
    if (!laid->tree.nodes.count) {
        struct graph_style style = outline->style;
        u64 whole = histogram->tables.items[row->table].wholes->period;
        if (outline->threshold_of_row && style.layout != GRAPH_FRACTAL)
            style.threshold *= percent(row_period(histogram, row), whole) / 100;
        call_graph_build(histogram, row, &style, &laid->tree);
    }
    add_children(outline, laid, laid->tree.nodes.items, line, inherited);
}

const outline_lines *outline_of(struct outline *outline, const struct row *row)
{
    if (outline->rows.count == GRAPHS_KEPT)
        outline_forget_graphs(outline);
    u32 id =
        map_intern(&outline->by_row, row - outline->histogram->rows.items, outline->rows.count);
    vec_extend(&outline->rows, id + 1, 0);
    struct row_outline *laid = &outline->rows.items[id];
    if (!laid->lines.count || laid->laid_out_at != outline->clock)
        lay_out(outline, row, laid);
    return &laid->lines;
}

// --metric-only: a column for each derived figure and a line for each place, in any format.
#include "views/counts.h"

#include "base/clock.h"
#include "views/escape.h"
#include "views/export/fields.h"

enum {
    WIDTH_MIN = 16
};

struct grid {
    struct fields line;
    bool aligned;
    bool ends_with_separator;
    string_vec labels;
};

static void put_cell(struct grid *grid, const char *label, const char *text)
{
    if (grid->aligned)
        put_padded(grid->line.out, text, 2 + (int)MAX(strlen(label), WIDTH_MIN));
    else
        field_name(&grid->line, label, text);
}

static void end_line(struct grid *grid)
{
    if (grid->aligned)
        put_char(grid->line.out, '\n');
    if (grid->ends_with_separator)
        field_blank(&grid->line);
    fields_end(&grid->line);
}

// Plain rates are left out: their label does not say of what.
static char *label_of(const struct figure *figure)
{
    return ends_with(figure->label, "/sec")
               ? NULL
               : xasprintf("%s%s", figure->is_percentage ? "% " : "", figure->label);
}

// Metrics that were asked for have their columns even while they have no value.
static void find_labels(const struct count_table *table, string_vec *labels)
{
    if (table->metrics)
        vec_each (use, table->metrics)
            vec_push(labels, xasprintf("%s%s", use->is_percentage ? "% " : "", use->name));
    if (labels->count)
        return;
    vec_each (row, &table->rows) {
        vec_each (figure, &row->figures) {
            autofree char *label = label_of(figure);
            if (label && !string_vec_has(labels, label))
                vec_push(labels, take(label));
        }
    }
}

static char *value_at(const struct count_table *table, u64 rank, const char *wanted)
{
    vec_each (row, &table->rows) {
        vec_each (figure, &row->figures) {
            autofree char *label = row->rank == rank ? label_of(figure) : NULL;
            if (label && streq(label, wanted))
                return xasprintf("%.*f", figure->decimals, figure->value);
        }
    }
    return xstrdup("");
}

// With no row, the heading.
static void put_line(struct grid *grid, const struct count_page *page, const struct count_row *row)
{
    const char *place = count_place_name(page->table->layout.place);
    autofree char *time = xasprintf("%.9f", (double)page->time / SECOND);
    if (page->is_interval)
        put_cell(grid, "interval", row ? time : "time");
    if (*place)
        put_cell(grid, place, row ? row->place : place);
    vec_each (label, &grid->labels) {
        autofree char *value = row ? value_at(page->table, row->rank, *label) : NULL;
        put_cell(grid, *label, value ?: *label);
    }
    end_line(grid);
}

void put_figure_grid(struct buffer *out, const struct count_page *page,
                     const struct count_style *style)
{
    struct grid grid = {
        {.out = out, .separator = style->separator}, is_for_people(style), style->as_perf, {0}};
    find_labels(page->table, &grid.labels);
    if (!style->json && (!page->is_interval || page->wants_heading))
        put_line(&grid, page, NULL);
    scoped(map_deinit) struct map shown = {0};
    vec_each (row, &page->table->rows) {
        u32 fresh = shown.count;
        if (map_intern(&shown, row->rank, fresh) == fresh)
            put_line(&grid, page, row);
    }
    string_vec_free(&grid.labels);
}

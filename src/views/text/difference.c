#include "views/text/difference.h"

#include "views/escape.h"
#include "views/json.h"
#include "views/separated.h"
#include "views/shorten.h"

#include <math.h>

#define NOISE_MARK '~'

enum part {
    PART_BASELINE,
    PART_CHANGE,
    PART_FORMULA,
    PART_PERIOD,
    PART_KEY,
    PART_NOISE, // a column of its own where a mark would spoil a number
};

struct difference_column {
    enum part part;
    size_t index; // of its recording, or key
    char *heading;
    int width; // negative to align on the left
};

struct difference_printer {
    struct output *out;
    const struct difference *difference;
    const struct difference_style *style;
    const struct compared_table *table;
    VEC(struct difference_column) columns;
    struct buffer room;
};

static const struct {
    const char *name, *heading;
    int width;
} formulas[] = {
    [FORMULA_DELTA_ABS] = {"delta-abs", "Delta Abs", 7},
    [FORMULA_DELTA] = {"delta", "Delta", 7},
    [FORMULA_RATIO] = {"ratio", "Ratio", 14},
    [FORMULA_WEIGHTED] = {"wdiff", "Weighted diff", 14},
};

static void add_column(struct difference_printer *printer, enum part part, size_t index,
                       const char *heading, int width)
{
    char *full = part != PART_KEY && printer->difference->count > 2
                     ? xasprintf("%s/%zu", heading, index)
                     : xstrdup(heading);
    width = MAX(width, (int)printable_width(full));
    vec_push(&printer->columns,
             (struct difference_column){part, index, full, part >= PART_KEY ? -width : width});
}

static void choose_columns(struct difference_printer *printer)
{
    const struct difference *difference = printer->difference;
    const struct difference_style *style = printer->style;
    for (size_t side = 0; side < difference->count; side++) {
        if (side == 0)
            add_column(printer, PART_BASELINE, 0, "Baseline", 0);
        else
            add_column(printer, PART_CHANGE, side, formulas[style->formula.kind].heading,
                       formulas[style->formula.kind].width);
        if (side && style->show_formula)
            add_column(printer, PART_FORMULA, side, "Formula", 70);
        if (style->show_period)
            add_column(printer, PART_PERIOD, side, side ? "Period" : "Base period", 14);
    }
    for (size_t key = 0; key < difference->keys.count; key++) {
        size_t width = 0;
        vec_each (row, &printer->table->rows)
            if (difference_shows(style, row))
                width = MAX(width, printable_width(row->cells[key]));
        add_column(printer, PART_KEY, key, difference->keys.items[key].heading, (int)width);
    }
    for (size_t side = 1; style->separator && side < difference->count; side++)
        add_column(printer, PART_NOISE, side, "Noise", 0);
}

static void put_formula(struct buffer *text, const struct difference_printer *printer,
                        const struct compared_row *row, size_t side)
{
    const struct formula *formula = &printer->style->formula;
    u64 before = row->weights[0].period, after = row->weights[side].period;
    if (formula->kind == FORMULA_RATIO)
        put_format(text, "%" PRIu64 " / %" PRIu64, after, before);
    else if (formula->kind == FORMULA_WEIGHTED)
        put_format(text, "(%" PRIu64 " * %d) - (%" PRIu64 " * %d)", after, formula->weights[1],
                   before, formula->weights[0]);
    else
        put_format(text, "(%" PRIu64 " * 100 / %" PRIu64 ") - (%" PRIu64 " * 100 / %" PRIu64 ")",
                   after, printer->table->wholes[side].period, before,
                   printer->table->wholes[0].period);
}

static void put_change(struct buffer *text, const struct formula *formula, double value)
{
    if (!isfinite(value))
        put_text(text, "N/A");
    else if (formula->kind <= FORMULA_DELTA)
        put_format(text, "%+.2f%%", value);
    else
        put_format(text, "%.*f", formula->kind == FORMULA_RATIO ? 6 : 0, value);
}

// Puts a cell's text in `room`. Returns its change, if it shows one.
static struct change describe(struct difference_printer *printer,
                              const struct difference_column *column,
                              const struct compared_row *row)
{
    const struct compared_table *table = printer->table;
    struct buffer *text = &printer->room;
    size_t side = column->index;
    text->size = 0;
    if (column->part == PART_KEY) {
        put_text(text, row->cells[column->index]);
    } else if (!table->events[side]) {
        put_text(text, "N/A");
    } else if (column->part == PART_PERIOD) {
        put_decimal(text, row->weights[side].period, 0, ' ');
    } else if (column->part == PART_BASELINE && row->weights[0].samples) {
        put_percentage(text, percent(row->weights[0].period, table->wholes[0].period));
        text->size -= printer->style->separator != NULL; // perf leaves out the sign
    } else if (column->part == PART_FORMULA) {
        put_formula(text, printer, row, side);
    } else if (side && (row->weights[0].samples || row->weights[side].samples)) {
        struct change change = change_of(&printer->style->formula, table, row->weights, side);
        if (column->part == PART_CHANGE) {
            put_change(text, &printer->style->formula, change.value);
            return change;
        }
        put_text(text, change.is_noise ? "yes" : "no");
    }
    return (struct change){0};
}

static void print_row(struct difference_printer *printer, const struct compared_row *row)
{
    struct output *out = printer->out;
    const char *separator = printer->style->separator;
    bool is_marked = false;
    vec_each (column, &printer->columns) {
        struct change change = describe(printer, column, row);
        const char *value = buffer_string(&printer->room);
        if (separator) {
            put_text(&out->text, column == printer->columns.items ? "" : separator);
            (column->part == PART_KEY ? put_separated_name : put_separated)(&out->text, value,
                                                                            separator, 0);
            continue;
        }
        put_bytes(&out->text, (char[]){is_marked ? NOISE_MARK : ' ', ' '}, 2);
        bool is_coloured = change.growth != 0 && !change.is_noise;
        if (is_coloured)
            output_colour(out, change.growth > 0 ? COLOUR_RED : COLOUR_GREEN);
        put_padded(&out->text, value, column == vec_last(&printer->columns) ? 0 : column->width);
        if (is_coloured)
            output_colour(out, COLOUR_PLAIN);
        is_marked = change.is_noise;
    }
    put_char(&out->text, '\n');
    output_drain(out);
}

static void print_preamble(const struct difference_printer *printer)
{
    const struct difference *difference = printer->difference;
    const struct compared_table *table = printer->table;
    struct buffer *text = &printer->out->text;
    put_text(text, table == difference->tables.items ? "# Event '" : "\n# Event '");
    put_printable(text, table->events[0]);
    put_text(text, "'\n#\n# Data files:\n");
    for (size_t side = 0; side < difference->count; side++) {
        put_format(text, "#  [%zu] ", side);
        put_printable(text, difference->paths[side]);
        put_format(text, "%s: %" PRIu64 " samples of ", side ? "" : " (Baseline)",
                   table->wholes[side].samples);
        put_printable(text, table->events[side] ?: table->events[0]);
        put_format(text, ", event count %" PRIu64, table->wholes[side].period);
        if (side && table->events[side] && !difference->any_events) {
            struct change change =
                change_of(&(struct formula){FORMULA_RATIO}, table, table->wholes, side);
            put_format(text, " (%+.2f%%%s)", change.growth,
                       change.is_noise ? ", within noise" : "");
        }
        put_char(text, '\n');
    }
    if (!printer->style->separator)
        put_format(text, "#\n# %c marks a change that is within sampling noise.\n", NOISE_MARK);
    put_text(text, "#\n");
}

static void print_headings(const struct difference_printer *printer)
{
    struct buffer *text = &printer->out->text;
    const char *separator = printer->style->separator;
    vec_each (column, &printer->columns) {
        put_text(text, column == printer->columns.items ? "# " : separator ?: "  ");
        put_padded(text, column->heading,
                   separator || column == vec_last(&printer->columns) ? 0 : column->width);
    }
    put_char(text, '\n');
    if (separator)
        return;
    vec_each (column, &printer->columns) {
        put_text(text, column == printer->columns.items ? "# " : "  ");
        int width = abs(column->width);
        put_repeated(text, '.',
                     column == vec_last(&printer->columns) ? MIN(width, RULE_MAX) : width);
    }
    put_text(text, "\n#\n");
}

void print_difference(struct output *out, const struct difference *difference,
                      const struct difference_style *style)
{
    vec_each (table, &difference->tables) {
        struct difference_printer printer = {out, difference, style, table};
        choose_columns(&printer);
        if (!style->quiet) {
            print_preamble(&printer);
            print_headings(&printer);
        }
        vec_each (row, &table->rows)
            if (!out->failure && difference_shows(style, row))
                print_row(&printer, row);
        vec_each (column, &printer.columns)
            free(column->heading);
        vec_free(&printer.columns);
        buffer_free(&printer.room);
    }
}

// ---- JSON

static void write_sides(struct json *json, const struct difference *difference,
                        const struct formula *formula, const struct compared_table *table,
                        const struct weight *weights)
{
    json_open(json, "recordings", '[');
    for (size_t side = 0; side < difference->count; side++) {
        json_open(json, NULL, '{');
        if (weights == table->wholes) {
            json_string(json, "path", difference->paths[side]);
            json_string(json, "event", table->events[side]);
        }
        json_u64(json, "samples", weights[side].samples);
        json_u64(json, "period", weights[side].period);
        if (weights != table->wholes)
            json_double(json, "percent", percent(weights[side].period, table->wholes[side].period));
        if (weights != table->wholes && side && table->events[side]) {
            struct change change = change_of(formula, table, weights, side);
            json_double(json, "change", change.value);
            json_bool(json, "noise", change.is_noise);
        }
        json_close(json, '}');
    }
    json_close(json, ']');
}

void print_difference_json(struct output *out, const struct difference *difference,
                           const struct difference_style *style)
{
    struct json json = {.out = &out->text};
    json_open(&json, NULL, '{');
    json_string(&json, "compute", formulas[style->formula.kind].name);
    json_open(&json, "events", '[');
    vec_each (table, &difference->tables) {
        json_open(&json, NULL, '{');
        json_string(&json, "event", table->events[0]);
        write_sides(&json, difference, &style->formula, table, table->wholes);
        json_open(&json, "rows", '[');
        vec_each (row, &table->rows) {
            if (out->failure || !difference_shows(style, row))
                continue;
            json_open(&json, NULL, '{');
            vec_each (key, &difference->keys)
                json_string(&json, key->name,
                            row->cells[key - difference->keys.items] +
                                (key->has_level ? LEVEL_LENGTH : 0));
            write_sides(&json, difference, &style->formula, table, row->weights);
            json_close(&json, '}');
            output_drain(out);
        }
        json_close(&json, ']');
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_close(&json, '}');
}

#include "views/escape.h"
#include "views/text/oprofile/report.h"

#include <math.h>

enum {
    FIGURE_WIDTH = 9,
    RUNNING_COUNT_WIDTH = 14,
    RUNNING_SHARE_WIDTH = 11,
    CHANGE_WIDTH = 10,
    LINE_WIDTH = 28,
    NAME_WIDTH = 25,
    RULE_WIDTH = 79,
};

struct op_printer {
    struct output *out;
    struct buffer *text;
    const struct opreport_style *style;
    bool shows_images, shows_applications, shows_change;
    int address_digits;
    size_t due; // where the next field starts, if those before it were not too long
};

// One line of the table.
struct op_entry {
    const struct op_samples *op_samples;
    struct op_place place; // with the address and the line to show
    const u64 *samples, *wholes;
    u64 *running;          // the samples so far, for each column
    const double *changes; // in a differential profile
    const char *indent, *suffix;
    bool is_detail;
};

// ---- Fields

static void start_line(struct op_printer *printer, const char *indent)
{
    put_text(printer->text, indent);
    printer->due = printer->text->size;
}

// Ends a field. One that is too long takes its room from those after it.
static void end_field(struct op_printer *printer, int width)
{
    printer->due += width;
    put_repeated(printer->text, ' ',
                 MAX((ptrdiff_t)printer->due - (ptrdiff_t)printer->text->size, 1));
}

static void put_field(struct op_printer *printer, const char *text, int width)
{
    put_printable(printer->text, text);
    end_field(printer, width);
}

static void end_line(struct op_printer *printer)
{
    while (printer->text->data[printer->text->size - 1] == ' ')
        printer->text->size--;
    put_char(printer->text, '\n');
    output_drain(printer->out);
}

static void print_headings(struct op_printer *printer, const struct op_samples *op_samples)
{
    const struct opreport_style *style = printer->style;
    if (style->no_header)
        return;
    put_op_header(printer->text, op_samples, "");
    start_line(printer, "");
    if (style->addresses)
        put_field(printer, "vma", printer->address_digits + 1);
    for (size_t i = 0; i < op_samples->columns.count; i++) {
        put_field(printer, "samples", FIGURE_WIDTH);
        if (style->accumulated)
            put_field(printer, "cum. samples", RUNNING_COUNT_WIDTH);
        put_field(printer, "%", FIGURE_WIDTH);
        if (style->accumulated)
            put_field(printer, "cum. %", RUNNING_SHARE_WIDTH);
        if (printer->shows_change)
            put_field(printer, "diff %", CHANGE_WIDTH);
    }
    if (style->lines)
        put_field(printer, "linenr info", LINE_WIDTH);
    if (printer->shows_images)
        put_field(printer, "image name", NAME_WIDTH);
    if (printer->shows_applications)
        put_field(printer, "app name", NAME_WIDTH);
    put_text(printer->text, "symbol name");
    end_line(printer);
}

// Infinite for a symbol that only one of the profiles has.
static void put_change(struct buffer *text, double change)
{
    if (isinf(change))
        put_text(text, change > 0 ? "+++" : "---");
    else
        put_format(text, "%+.*f", fabs(change) < 100 ? 4 : 2, change);
}

static void put_figures(struct op_printer *printer, const struct op_entry *entry, size_t column)
{
    u64 samples = entry->samples[column], whole = entry->wholes[column];
    u64 running = entry->running ? entry->running[column] += samples : samples;
    put_decimal(printer->text, samples, 0, ' ');
    end_field(printer, FIGURE_WIDTH);
    if (printer->style->accumulated) {
        put_decimal(printer->text, running, 0, ' ');
        end_field(printer, RUNNING_COUNT_WIDTH);
    }
    put_op_percent(printer->text, percent(samples, whole));
    end_field(printer, FIGURE_WIDTH);
    if (printer->style->accumulated) {
        put_op_percent(printer->text, percent(running, whole));
        end_field(printer, RUNNING_SHARE_WIDTH);
    }
    if (entry->changes) {
        put_change(printer->text, entry->changes[column]);
        end_field(printer, CHANGE_WIDTH);
    }
}

static void put_path_field(struct op_printer *printer, const char *path)
{
    put_field(printer, printer->style->long_names ? path : op_short_name(path), NAME_WIDTH);
}

static void print_entry(struct op_printer *printer, const struct op_entry *entry)
{
    const struct op_samples *op_samples = entry->op_samples;
    const struct op_place *place = &entry->place;
    start_line(printer, entry->indent ?: "");
    if (printer->style->addresses) {
        put_hex(printer->text, place->address, printer->address_digits, '0');
        end_field(printer, printer->address_digits + 1);
    }
    for (size_t column = 0; column < op_samples->columns.count; column++)
        put_figures(printer, entry, column);
    if (printer->style->lines && place->file) {
        const char *file = op_samples_text(op_samples, place->file);
        put_printable(printer->text, printer->style->long_names ? file : path_base(file));
        put_format(printer->text, ":%u", place->line);
        end_field(printer, LINE_WIDTH);
    } else if (printer->style->lines) {
        put_field(printer, "(no location information)", LINE_WIDTH);
    }
    if (!entry->is_detail) {
        if (printer->shows_images)
            put_path_field(printer, op_samples_text(op_samples, place->image));
        if (printer->shows_applications)
            put_path_field(printer, op_samples_text(op_samples, place->application));
        put_printable(printer->text, op_samples->symbols.items[place->symbol].name);
        put_text(printer->text, entry->suffix ?: "");
    }
    end_line(printer);
}

static struct op_entry entry_of_symbol(const struct op_samples *op_samples,
                                       const struct op_row *row, u32 index)
{
    const struct op_symbol *symbol = &op_samples->symbols.items[index];
    u32 application =
        op_samples->request->merge & MERGE_LIBRARIES ? symbol->image : row->place.application;
    return (struct op_entry){
        op_samples,
        {application, symbol->image, index, symbol->address, symbol->file, symbol->line},
        row->samples,
        op_samples->totals.items,
    };
}

// Columns that would say the same in every row are left out.
static void fit_columns(struct op_printer *printer, const struct op_rows *rows)
{
    const struct op_samples *op_samples = rows->op_samples;
    vec_each (row, rows) {
        printer->shows_images |= row->place.image != rows->items->place.image;
        printer->shows_applications |= row->place.application != rows->items->place.application &&
                                       !(op_samples->request->merge & MERGE_LIBRARIES);
        if (op_samples->symbols.items[row->place.symbol].address > UINT32_MAX)
            printer->address_digits = 16;
    }
}

// ---- Symbols

static void print_details(struct op_printer *printer, const struct op_rows *details,
                          const struct op_row *symbol)
{
    const struct op_samples *op_samples = details->op_samples;
    autovec op_row_list list = op_rows_within(details, symbol->place, OF_SYMBOLS);
    autofree u64 *running = xcalloc(op_samples->columns.count, sizeof *running);
    const u64 *wholes = printer->style->global_percent ? op_samples->totals.items : symbol->samples;
    vec_each (row, &list)
        print_entry(printer, &(struct op_entry){op_samples, (*row)->place, (*row)->samples, wholes,
                                                running, .indent = "  ", .is_detail = true});
}

static void print_rule(struct op_printer *printer)
{
    put_repeated(printer->text, '-', RULE_WIDTH);
    put_char(printer->text, '\n');
}

// A symbol's callers, lightest first; or its callees and its own samples, heaviest first.
static void print_arcs(struct op_printer *printer, const struct op_rows *arcs,
                       const struct op_row *symbol, bool are_callees)
{
    const struct op_samples *op_samples = arcs->op_samples;
    autovec op_row_list list = op_rows_within(arcs, symbol->place, OF_SYMBOLS);
    if (are_callees)
        vec_push(&list, symbol);
    op_sort(&list, op_samples, &(struct op_order){.reversed = !are_callees});
    autofree u64 *sums = xcalloc(op_samples->columns.count, sizeof *sums);
    vec_each (row, &list)
        for (size_t i = 0; i < op_samples->columns.count; i++)
            sums[i] += (*row)->samples[i];
    vec_each (row, &list) {
        bool is_self = *row == symbol;
        struct op_entry entry = entry_of_symbol(
            op_samples, *row, is_self ? symbol->place.symbol : (*row)->place.address);
        entry.wholes = printer->style->global_percent ? entry.wholes : sums;
        entry.indent = "  ";
        entry.suffix = is_self ? " [self]" : NULL;
        print_entry(printer, &entry);
    }
}

void print_op_symbols(struct output *out, const struct op_samples *op_samples,
                      const struct opreport_style *style)
{
    scoped(op_rows_deinit) struct op_rows symbols, details = {0}, callers, callees;
    op_rows_with_callers(&symbols, op_samples, OF_SYMBOLS);
    op_rows_build(&callers, op_samples, &op_samples->callers, OF_ARCS);
    op_rows_build(&callees, op_samples, &op_samples->callees, OF_ARCS);
    if (style->details)
        op_rows_build(&details, op_samples, &op_samples->counts, OF_DETAILS);
    autovec op_row_list list = op_rows_within(&symbols, (struct op_place){0}, 0);
    op_sort(&list, op_samples, &style->order);

    struct op_printer printer = {out, &out->text, style, style->call_graph, .address_digits = 8};
    fit_columns(&printer, &symbols);
    print_headings(&printer, op_samples);
    if (style->call_graph)
        print_rule(&printer);
    autofree u64 *running = xcalloc(op_samples->columns.count, sizeof *running);
    vec_each (row, &list) {
        if (out->failure ||
            !op_row_reaches(*row, op_samples, op_samples->totals.items, style->threshold))
            continue;
        if (style->call_graph)
            print_arcs(&printer, &callers, *row, false);
        struct op_entry entry = entry_of_symbol(op_samples, *row, (*row)->place.symbol);
        entry.running = running;
        print_entry(&printer, &entry);
        if (style->details)
            print_details(&printer, &details, *row);
        if (style->call_graph) {
            print_arcs(&printer, &callees, *row, true);
            print_rule(&printer);
        }
    }
}

// ---- Differential profiles

static double share_in(const struct op_rows *rows, const struct op_row *row, size_t column)
{
    return row ? percent(row->samples[column], rows->op_samples->totals.items[column]) : 0;
}

void print_op_difference(struct output *out, const struct op_rows *before,
                         const struct op_rows *after, const op_pair_vec *pairs,
                         const struct opreport_style *style)
{
    struct op_printer printer = {out, &out->text, style, .shows_change = true, .address_digits = 8};
    fit_columns(&printer, before);
    fit_columns(&printer, after);
    print_headings(&printer, after->op_samples);
    size_t columns = after->op_samples->columns.count;
    autofree u64 *none = xcalloc(columns, sizeof *none), *running = xcalloc(columns, sizeof *none);
    autofree double *changes = xcalloc(columns, sizeof *changes);
    vec_each (pair, pairs) {
        double largest = 0;
        for (size_t i = 0; i < columns; i++) {
            double old = share_in(before, pair->before, i), new = share_in(after, pair->after, i);
            changes[i] = old == new ? 0
                         : old == 0 ? INFINITY
                         : new == 0 ? -INFINITY
                                    : 100 * (new - old) / old;
            largest = fmax(largest, fmax(old, new));
        }
        const struct op_row *row = pair->after ?: pair->before;
        struct op_entry entry =
            entry_of_symbol((pair->after ? after : before)->op_samples, row, row->place.symbol);
        entry.samples = pair->after ? entry.samples : none;
        entry.wholes = after->op_samples->totals.items;
        entry.running = running;
        entry.changes = changes;
        if (largest >= style->threshold)
            print_entry(&printer, &entry);
    }
}

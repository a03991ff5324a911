#include "views/text/report.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "base/sizes.h"
#include "perfdata/heap.h"
#include "stream/heap_history.h"
#include "views/escape.h"
#include "views/relay.h"
#include "views/separated.h"
#include "views/shorten.h"
#include "views/text/quality.h"
#include "views/words.h"

#include <stdatomic.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    PERCENT_WIDTH = 8,
    COUNT_WIDTH = 12,
    ADDRESS_WIDTH = 22,
    UNNAMED_DSO_WIDTH = 16,
    GAP = 2,
    SHORTENED_WIDTH_MIN = 40
};

struct shown_column {
    const struct column *column;
    const char *heading;
    int width;
    bool is_cut; // the user chose its width
    bool is_shortened;
};

struct report_printer {
    struct output *out;
    const struct histogram *histogram;
    const struct report_style *style;
    const struct table *table;
    VEC(struct shown_column) columns;
    struct buffer room;
};

// The one value that a filter leaves in a column, or NULL. Such a column is not shown.
static const char *only_value(const struct filter *filter, const struct column *column)
{
    const string_vec *values = streq(column->name, "comm")     ? &filter->comms
                               : streq(column->name, "dso")    ? &filter->dsos
                               : streq(column->name, "symbol") ? &filter->symbols
                                                               : NULL;
    return values && values->count == 1 ? values->items[0] : NULL;
}

static bool is_elided(const struct histogram *histogram, const struct filter *filter,
                      const struct column *column)
{
    // Callers outside the filter are rows too, and the last column that tells rows apart stays.
    bool another_remains = false;
    vec_each (other, &histogram->options.columns->list)
        another_remains |= other->type->kind >= COLUMN_OF_CONTEXT && !only_value(filter, other);
    return another_remains && only_value(filter, column) &&
           !(histogram->options.children && column->type->kind == COLUMN_OF_CODE);
}

// Fits a column to the rows. Returns false if none has anything in it.
static bool measure(const struct report_printer *printer, struct shown_column *shown,
                    bool *has_addresses)
{
    const char *previous = NULL;
    vec_each (row, &printer->table->sweep) {
        struct cell cell = histogram_cell(printer->histogram, *row, shown->column);
        if (!cell.text || cell.text == previous)
            continue;
        bool is_address = cell_is_address(shown->column, cell);
        int width = is_address ? ADDRESS_WIDTH : (int)printable_width(cell.text);
        shown->width = MAX(shown->width, width);
        *has_addresses |= is_address;
        previous = cell.text;
    }
    return previous || !shown->column->is_field;
}

static bool shows_time(const struct report_printer *printer)
{
    const struct measure *measures = printer->histogram->measures.list.items;
    return event_is_time(measures[printer->table->first_measure].first);
}

// 0 unless a person reads this on a terminal.
static int window_width(const struct output *out)
{
    struct winsize size = {0};
    return ioctl(out->pager ? STDOUT_FILENO : out->fd, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

// On a terminal, functions' names give way so that rows fit the window. Programs get them whole.
static void fit_window(struct report_printer *printer)
{
    int window = printer->style->separator ? 0 : window_width(printer->out), used = 0;
    vec_each (shown, &printer->columns)
        used += GAP + shown->width;
    vec_each (shown, &printer->columns) {
        int spare = MIN(used - window, shown->width - SHORTENED_WIDTH_MIN);
        if (window && spare > 0 && shown->column->type->has_level && !shown->is_cut) {
            shown->is_shortened = true;
            shown->width -= spare;
            used -= spare;
        }
    }
}

static void choose_columns(struct report_printer *printer)
{
    const struct histogram *histogram = printer->histogram;
    const struct columns *columns = histogram->options.columns;
    int members = (int)printer->table->member_count;
    bool has_addresses = false;
    printer->columns.count = 0;
    vec_each (column, &columns->list) {
        enum column_kind kind = column->type->kind;
        struct shown_column shown = {column, column->heading, (int)strlen(column->heading)};
        if (kind == COLUMN_OVERHEAD && histogram->options.children && !column->type->is_latency &&
            !column->type->mode)
            shown.heading = "Self";
        if (kind == COLUMN_SECONDS && !shows_time(printer))
            continue;
        if (kind < COLUMN_OF_CONTEXT)
            shown.width = members * (kind <= COLUMN_OVERHEAD ? PERCENT_WIDTH : COUNT_WIDTH);
        else if (is_elided(histogram, printer->style->filter, column) ||
                 !measure(printer, &shown, &has_addresses))
            continue;
        vec_push(&printer->columns, shown);
    }
    const int_vec *widths = &printer->style->widths;
    vec_each (shown, &printer->columns) {
        size_t place = shown - printer->columns.items;
        if (has_addresses && starts_with(shown->column->name, "dso"))
            shown->width = MAX(shown->width, UNNAMED_DSO_WIDTH);
        if ((shown->is_cut = place < widths->count && widths->items[place]))
            shown->width = widths->items[place];
    }
    fit_window(printer);
}

static void put_symbol(const struct report_printer *printer, const struct shown_column *shown,
                       const char *cell, int width)
{
    autobuffer struct buffer shortened = {0};
    size_t level = strnlen(cell, LEVEL_LENGTH);
    put_bytes(&shortened, cell, level);
    put_name_within(&shortened, cell + level, shown->width - level);
    put_padded(&printer->out->text, buffer_string(&shortened), width);
}

static void put_value(const struct report_printer *printer, const struct shown_column *shown,
                      const char *value, int width)
{
    const char *separator = printer->style->separator;
    autofree char *cut = shown->is_cut ? xstrndup(value, shown->width) : NULL;
    if (shown->is_shortened)
        put_symbol(printer, shown, value, width);
    else if (separator)
        put_separated_name(&printer->out->text, cut ?: value, separator, width);
    else
        put_padded(&printer->out->text, cut ?: value, width);
}

static int heading_width(const struct report_printer *printer, const struct shown_column *shown)
{
    return shown == vec_last(&printer->columns) ? MIN(shown->width, RULE_MAX) : shown->width;
}

static void print_headings(const struct report_printer *printer)
{
    struct buffer *text = &printer->out->text;
    const char *separator = printer->style->separator;
    vec_each (shown, &printer->columns) {
        put_text(text, shown == printer->columns.items ? "# " : separator ?: "  ");
        bool is_weight = shown->column->type->kind < COLUMN_OF_CONTEXT;
        int width = heading_width(printer, shown);
        put_value(printer, shown, shown->heading, is_weight ? width : -width);
    }
    put_char(text, '\n');
    if (separator)
        return;
    vec_each (shown, &printer->columns) {
        put_text(text, shown == printer->columns.items ? "# " : "  ");
        put_repeated(text, '.', heading_width(printer, shown));
    }
    put_text(text, "\n#\n");
}

void put_weight_cell(struct buffer *out, enum column_kind kind, struct weight weight, double share)
{
    if (kind <= COLUMN_OVERHEAD)
        put_percentage(out, share);
    else if (kind == COLUMN_SECONDS)
        put_format(out, "%.4f s", (double)weight.period / SECOND);
    else
        put_decimal(out, kind == COLUMN_SAMPLES ? weight.samples : weight.period, 0, ' ');
}

// With a separator, weights keep to the left of their columns.
static void print_weights(struct report_printer *printer, const struct shown_column *shown,
                          const struct row *row)
{
    const struct share *shares = row_shares(printer->histogram, row);
    struct buffer *text = &printer->out->text;
    enum column_kind kind = shown->column->type->kind;
    bool packed = printer->style->separator;
    int members = (int)printer->table->member_count, width = shown->width / members, used = 0;
    for (int i = 0; i < members; i++) {
        bool is_total = kind == COLUMN_CHILDREN ||
                        (kind == COLUMN_SECONDS && printer->histogram->options.children);
        struct weight weight = is_total ? shares[i].total : shares[i].self;
        double share = shown->column->type->mode
                           ? row_mode_percent(printer->histogram, row, shown->column->type, i)
                       : shown->column->type->is_latency
                           ? row_latency_percent(printer->histogram, row, kind, i)
                           : percent(weight.period, printer->table->wholes[i].period);
        printer->room.size = 0;
        put_weight_cell(&printer->room, kind, weight, share);
        int length = (int)printer->room.size, gap = packed ? 1 : MAX(width - length, 1);
        put_repeated(text, ' ', gap);
        if (kind <= COLUMN_OVERHEAD && printer->out->colour)
            print_percent(printer->out, share);
        else
            put_bytes(text, printer->room.data, length);
        used += gap + length;
    }
    if (shown != vec_last(&printer->columns))
        put_repeated(text, ' ', shown->width - used);
}

static void print_row(struct report_printer *printer, const struct row *row)
{
    const char *separator = printer->style->separator;
    vec_each (shown, &printer->columns) {
        if (!separator || shown != printer->columns.items)
            put_text(&printer->out->text, separator ?: "  ");
        const struct column_type *type = shown->column->type;
        if (type->kind < COLUMN_OF_CONTEXT) {
            print_weights(printer, shown, row);
            continue;
        }
        bool unpadded = shown == vec_last(&printer->columns) && type->has_level;
        struct cell cell = histogram_cell(printer->histogram, row, shown->column);
        put_value(printer, shown, cell_text(shown->column, cell, &printer->room) ?: "",
                  unpadded              ? 0
                  : type->right_aligned ? shown->width
                                        : -shown->width);
    }
    put_char(&printer->out->text, '\n');
}

static void print_time(const struct report_printer *printer)
{
    const struct histogram *histogram = printer->histogram;
    const char *before = "# That is in nanoseconds: ";
    vec_each (each, &histogram->profile->header->events) {
        const struct recorded_event *event = *each;
        if (histogram->measures.by_event.items[event->index] != printer->table->first_measure)
            continue;
        const struct event_total *total = &histogram->profile->totals.items[event->index];
        u64 time = (histogram->options.relative ? total->selected : total->all).period;
        enum thread_state state = attr_state(&event->attr);
        put_format(&printer->out->text, "%s%.3f s %s", before, (double)time / SECOND,
                   state                                ? state_name(state)
                   : streq(event->name, SLEEPING_EVENT) ? "off the CPU"
                                                        : "of CPU time");
        before = ", ";
    }
    put_text(&printer->out->text, ".\n");
}

static void print_bytes(const struct report_printer *printer)
{
    const struct histogram *histogram = printer->histogram;
    const struct measure *measure = &histogram->measures.list.items[printer->table->first_measure];
    struct buffer *text = &printer->out->text;
    struct heap_history heap;
    if (!attr_counts_bytes(&measure->first->attr))
        return;
    put_text(text, "# That is in bytes: ");
    put_size_briefly(text, (double)printer->table->whole.period);
    if (heap_history_of(histogram->profile->header, &heap))
        put_text(text, heap.is_exact ? ", of every allocation" : ", estimated from samples");
    put_text(text, ".\n");
}

static void print_title(const struct report_printer *printer)
{
    struct buffer *text = &printer->out->text;
    const struct table *table = printer->table;
    u64 samples = table->whole.samples;
    const char *unit = " KMG";
    for (; samples > 1000 && unit[1]; unit++)
        samples /= 1000;
    put_format(text, "# Samples: %" PRIu64 "%c of event%s '", samples, *unit,
               table->member_count > 1 ? "s" : "");
    put_printable(text, table->title);
    put_char(text, '\'');
    if (printer->style->filter->time_text)
        put_format(text, " (time slices: %s)", printer->style->filter->time_text);
    bool of_accesses = printer->histogram->options.columns->request.parts & CONTEXT_ACCESS;
    put_format(text, "\n# %s: %" PRIu64 "\n",
               of_accesses ? "Total weight " : "Event count (approx.)", table->whole.period);
    if (table->member_count == 1 && shows_time(printer))
        print_time(printer);
    else if (table->member_count == 1)
        print_bytes(printer);
    put_text(text, "#\n");
}

static void print_preamble(const struct report_printer *printer, const struct quality *quality)
{
    struct buffer *text = &printer->out->text;
    if (printer->style->mention_header)
        put_text(text, "# --header or --header-only shows where and how this was recorded.\n#\n");
    vec_each (column, &printer->histogram->options.columns->list) {
        if (is_elided(printer->histogram, printer->style->filter, column)) {
            put_format(text, "# %s: ", column->name);
            put_printable(text, only_value(printer->style->filter, column));
            put_char(text, '\n');
        }
    }
    put_format(text, "#\n# Total Lost Samples: %" PRIu64, quality_lost(quality));
    if (!printer->style->without_quality) {
        put_text(text, "\n# Quality: ");
        put_quality_briefly(text, quality);
        put_remedies(text, quality, "# " REMEDY_INDENT);
    }
    put_text(text, "\n#\n");
}

// A table's rows in batches, which take about equally long.
struct batches {
    const struct report_printer *printer;
    VEC(size_t) starts; // and then the end of the last
    struct relay relay;
    atomic_bool abandoned;
};

static void print_batch(void *context, size_t index)
{
    struct batches *batches = context;
    struct output out = {0};
    struct report_printer printer = *batches->printer;
    printer.out = &out;
    printer.room = (struct buffer){0};
    scoped(call_tree_deinit) struct call_tree tree = {0};
    relay_begin(&batches->relay, &out, index);
    for (size_t at = batches->starts.items[index];
         at < batches->starts.items[index + 1] && !batches->abandoned; at++) {
        const struct row *row = printer.table->rows.items[at];
        table_look_ahead(printer.histogram, printer.table, at);
        print_row(&printer, row);
        if (printer.table->has_stacks)
            print_call_graph(&out, printer.histogram, row, &printer.style->graph, &tree);
        output_drain(&out);
    }
    relay_end(&out);
    if (out.failure)
        batches->abandoned = true;
    buffer_free(&out.text);
    buffer_free(&printer.room);
}

static void print_rows(const struct report_printer *printer)
{
    enum {
        ROW_COST = 16, // of its line, in visits of its graph
        BATCH_COST = 1000 * ROW_COST
    };
    const struct table *table = printer->table;
    struct batches batches = {printer, .relay = RELAY_TO(printer->out)};
    size_t at = 0, end = MIN(table->rows.count, printer->style->rows_max ?: SIZE_MAX);
    for (size_t cost = BATCH_COST;
         at < end && report_shows(printer->histogram, table->rows.items[at], printer->style);
         at++) {
        if (cost >= BATCH_COST) {
            vec_push(&batches.starts, at);
            cost = 0;
        }
        cost += ROW_COST + table->rows.items[at]->visit_count;
    }
    vec_push(&batches.starts, at);
    parallel_for(batches.starts.count - 1, print_batch, &batches);
    relay_deinit(&batches.relay);
    vec_free(&batches.starts);
}

void print_report(struct output *out, const struct histogram *histogram,
                  const struct quality *quality, const struct report_style *style)
{
    struct report_printer printer = {out, histogram, style};
    if (!style->quiet)
        print_preamble(&printer, quality);
    vec_each (table, &histogram->tables) {
        if (table->whole.samples == 0)
            continue;
        printer.table = table;
        choose_columns(&printer);
        if (!style->quiet)
            print_title(&printer);
        if (!style->quiet && !style->hierarchy)
            print_headings(&printer);
        if (style->hierarchy)
            print_hierarchy(out, histogram, table, style);
        else
            print_rows(&printer);
        put_text(&out->text, "\n\n");
    }
    vec_free(&printer.columns);
}

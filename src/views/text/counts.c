// perf stat's layout.
#include "views/counts.h"

#include "base/clock.h"
#include "views/escape.h"

#include <math.h>

enum {
    COUNT_WIDTH = 18,
    UNIT_WIDTH_MIN = 4,
    NAME_WIDTH = 32,
    CGROUP_WIDTH = 16,
    FIGURE_WIDTH = 38,
    COMM_WIDTH = 16,
    TID_WIDTH = 7,
};

static const int place_widths[] = {
    [PLACE_CPU] = 6,  [PLACE_CORE] = 18,  [PLACE_CACHE] = 20, [PLACE_CLUSTER] = 20,
    [PLACE_DIE] = 12, [PLACE_SOCKET] = 6, [PLACE_NODE] = 6,
};

struct count_widths {
    int unit;
    bool cgroup;
};

char *count_text(enum count_state state, double value, int decimals, bool grouped_digits)
{
    if (state != COUNT_KNOWN)
        return xstrdup(state == COUNT_UNSUPPORTED ? "<not supported>" : "<not counted>");
    autofree char *plain = xasprintf("%.*f", decimals, value);
    struct buffer text = {0};
    size_t whole = strspn(plain, "0123456789");
    for (size_t i = 0; plain[i]; i++) {
        if (grouped_digits && i > 0 && i < whole && (whole - i) % 3 == 0)
            put_char(&text, ',');
        put_char(&text, plain[i]);
    }
    return buffer_take(&text);
}

static struct count_widths columns_of(const struct count_table *table)
{
    struct count_widths columns = {.unit = UNIT_WIDTH_MIN};
    vec_each (event, table->events) {
        columns.unit = MAX(columns.unit, (int)printable_width(event->unit ?: ""));
        columns.cgroup |= event->cgroup != NULL;
    }
    return columns;
}

static void put_interval_heading(struct buffer *out, enum count_place place,
                                 struct count_widths columns)
{
    put_format(out, "#%15s ", "time");
    if (place == PLACE_THREAD)
        put_format(out, "%*s-%-*s ", COMM_WIDTH, "comm", TID_WIDTH, "pid");
    else if (place != PLACE_ALL)
        put_format(out, "%-*s %s", place_widths[place], count_place_name(place),
                   place >= PLACE_CORE ? "cpus " : "");
    put_format(out, "%*s %*s events\n", COUNT_WIDTH, "counts", columns.unit, "unit");
}

static void put_line_start(struct buffer *out, const struct count_page *page,
                           const struct count_row *row)
{
    enum count_place place = page->table->layout.place;
    if (page->is_interval)
        put_format(out, "%6" PRIu64 ".%09" PRIu64 " ", page->time / SECOND, page->time % SECOND);
    if (place == PLACE_THREAD) {
        const char *tid = strrchr(row->place, '-');
        autofree char *comm = xstrndup(row->place, tid - row->place);
        put_padded(out, comm, COMM_WIDTH);
        put_format(out, "%-*s ", 1 + TID_WIDTH, tid);
    } else if (place != PLACE_ALL) {
        put_format(out, "%-*s ", place_widths[place], row->place);
    }
    if (place >= PLACE_CORE)
        put_format(out, "%4d ", row->cpus);
}

static void put_figure(struct buffer *out, const struct figure *figure)
{
    size_t start = out->size;
    if (figure && figure->is_metric)
        put_format(out, " # %8.*f %s %s", figure->decimals, figure->value,
                   figure->is_percentage ? "% " : "", figure->label);
    else if (figure && figure->decimals == 2)
        put_format(out, " # %7.2f%c %s", figure->value, figure->is_percentage ? '%' : ' ',
                   figure->label);
    else if (figure)
        put_format(out, " # %8.*f %s", figure->decimals, figure->value, figure->label);
    make_printable(out, start); // a vendor's file names its metrics
    put_repeated(out, ' ', FIGURE_WIDTH - (ptrdiff_t)(out->size - start));
}

static void put_noise(struct buffer *out, const struct series *series)
{
    if (series_noise(series) != 0)
        put_format(out, "  ( +-%6.2f%% )", series_noise(series));
}

static void put_row(struct buffer *out, const struct count_page *page, const struct count_row *row,
                    struct count_widths columns, const struct count_style *style)
{
    put_line_start(out, page, row);
    autofree char *count =
        count_text(row->state, row->value.mean, count_decimals(row), style->grouped_digits);
    put_format(out, "%*s ", COUNT_WIDTH, count);
    put_padded(out, row->event->unit ?: "", -columns.unit);
    put_char(out, ' ');
    put_padded(out, row->name, -NAME_WIDTH);
    if (columns.cgroup) {
        put_char(out, ' ');
        put_padded(out, row->event->cgroup ?: "", -CGROUP_WIDTH);
    }
    put_figure(out, row->figures.count ? row->figures.items : NULL);
    put_noise(out, &row->value);
    if (count_coverage(row) < 99.995)
        put_format(out, "  (%.2f%%)", count_coverage(row));
    put_char(out, '\n');

    for (size_t i = 1; i < row->figures.count; i++) {
        put_line_start(out, page, row);
        put_repeated(out, ' ',
                     COUNT_WIDTH + 1 + columns.unit + 1 + NAME_WIDTH +
                         columns.cgroup * (1 + CGROUP_WIDTH));
        put_figure(out, &row->figures.items[i]);
        put_char(out, '\n');
    }
}

static void put_each_run(struct buffer *out, const struct count_table *table, int decimals)
{
    double mean = table->elapsed.mean;
    autofree char *sample = xasprintf("%.*f", decimals, mean);
    int indent = MAX(COUNT_WIDTH - (int)strlen(sample), 1);
    put_format(out, "%*s# Table of individual measurements:\n", indent, "");
    vec_each (time, &table->run_times) {
        put_format(out, " %17.*f (%+.*f) ", decimals, *time, decimals, *time - mean);
        double away = *time > 0 ? fabs(*time - mean) / *time : 0;
        put_repeated(out, '#', 1 + (ptrdiff_t)fmin(away * 20, 60)); // a mark for each 5%
        put_char(out, '\n');
    }
    put_format(out, "\n%*s# Final result:\n", indent, "");
}

static void put_times(struct buffer *out, const struct count_table *table,
                      const struct count_style *style)
{
    if (!style->repeated) {
        put_format(out, " %17.9f seconds time elapsed\n", table->elapsed.mean);
        if (table->user.count)
            put_format(out, "\n %17.9f seconds user\n %17.9f seconds sys\n\n", table->user.mean,
                       table->system.mean);
        return;
    }
    // Two more digits than the error leaves certain.
    double error = series_error(&table->elapsed);
    int decimals = error > 0 ? (int)fmin(fmax(ceil(-log10(error)), 0) + 2, 9) : 9;
    if (style->each_run)
        put_each_run(out, table, decimals);
    put_format(out, " %17.*f +- %.*f seconds time elapsed", decimals, table->elapsed.mean, decimals,
               error);
    put_noise(out, &table->elapsed);
    put_char(out, '\n');
}

void put_counts_text(struct buffer *out, const struct count_page *page,
                     const struct count_style *style)
{
    const struct count_table *table = page->table;
    struct count_widths columns = columns_of(table);
    if (!page->is_interval) {
        put_text(out, "\n Performance counter stats for ");
        put_printable(out, page->title);
        if (style->repeated)
            put_format(out, " (%" PRIu64 " runs)", table->elapsed.count);
        put_text(out, ":\n\n");
    } else if (page->wants_heading && !style->only_figures) {
        put_interval_heading(out, table->layout.place, columns);
    }
    if (style->only_figures)
        put_figure_grid(out, page, style);
    else
        vec_each (row, &table->rows)
            put_row(out, page, row, columns, style);
    if (page->is_interval)
        return;
    if (table->rows.count)
        put_char(out, '\n');
    put_times(out, table, style);
    put_char(out, '\n');
}

void put_readings_heading(struct buffer *out)
{
    put_format(out, "%3s %8s %15s %15s %15s %15s %s\n", "CPU", "THREAD", "VAL", "ENA", "RUN",
               "TIME", "EVENT");
}

void put_readings(struct buffer *out, const struct event_list *events,
                  const struct count_round *round)
{
    vec_each (tally, &round->tallies) {
        put_format(out, "%3d %8d %15" PRIu64 " %15" PRIu64 " %15" PRIu64 " %15" PRIu64 " ",
                   tally->cpu, tally->tid, tally->reading.value, tally->reading.enabled,
                   tally->reading.running, round->time);
        put_printable(out, events->items[tally->event].name);
        put_char(out, '\n');
    }
}

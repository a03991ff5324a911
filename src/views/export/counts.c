// perf stat's -x and -j, which have the same fields in the same order.
#include "views/counts.h"

#include "base/clock.h"
#include "views/export/fields.h"

enum {
    JSON_DECIMALS = 6
};

static void put_line_start(struct fields *line, const struct count_page *page,
                           const struct count_row *row, const struct count_style *style)
{
    enum count_place place = page->table->layout.place;
    if (page->is_interval)
        field_number(line, "interval", (double)page->time / SECOND, 9);
    else if (page->is_summary && style->label_summary && !style->json)
        field_text(line, "", "summary");
    if (place != PLACE_ALL)
        field_name(line, count_place_name(place),
                   row->place + (style->json && place == PLACE_CPU ? strlen("CPU") : 0));
    if (place >= PLACE_CORE)
        field_number(line, style->as_perf ? "counters" : "aggregate-number", row->cpus, 0);
}

static void put_count(struct fields *line, const struct count_row *row, bool with_cgroup,
                      const struct count_style *style)
{
    autofree char *count = count_text(row->state, row->value.mean,
                                      style->json ? JSON_DECIMALS : count_decimals(row), false);
    field_text(line, "counter-value", count);
    field_text(line, "unit", row->event->unit ?: "");
    field_text(line, "event", row->name);
    if (with_cgroup)
        field_name(line, "cgroup", row->event->cgroup ?: "");
    if (style->repeated) {
        field_number(line, "variance", series_noise(&row->value), 2);
        put_text(line->out, style->json ? "" : "%");
    }
    field_number(line, "event-runtime", row->running, 0);
    field_number(line, "pcnt-running", count_coverage(row), 2);
}

static void put_figure(struct fields *line, const struct figure *figure, bool json)
{
    autofree char *value =
        figure ? xasprintf("%.*f", json ? JSON_DECIMALS : figure->decimals, figure->value)
               : xstrdup(json ? "0.000000" : "");
    bool marked = figure && figure->is_metric && figure->is_percentage;
    autofree char *unit = xasprintf("%s%s", marked ? "%  " : "", figure ? figure->label : "");
    field_text(line, "metric-value", value);
    field_text(line, "metric-unit", unit);
    fields_end(line);
}

void put_counts_data(struct buffer *out, const struct count_page *page,
                     const struct count_style *style)
{
    if (style->only_figures) {
        put_figure_grid(out, page, style);
        return;
    }
    bool with_cgroup = false;
    vec_each (event, page->table->events)
        with_cgroup |= event->cgroup != NULL;
    struct fields line = {.out = out, .separator = style->separator};
    vec_each (row, &page->table->rows) {
        put_line_start(&line, page, row, style);
        put_count(&line, row, with_cgroup, style);
        put_figure(&line, row->figures.count ? row->figures.items : NULL, style->json);
        for (size_t i = 1; i < row->figures.count; i++) {
            put_line_start(&line, page, row, style);
            for (int blanks = 5 + with_cgroup + style->repeated; blanks > 0; blanks--)
                field_blank(&line);
            put_figure(&line, &row->figures.items[i], style->json);
        }
    }
}

void put_comparison_data(struct buffer *out, const struct comparison *comparison,
                         const struct count_style *style)
{
    struct fields line = {.out = out, .separator = style->separator};
    vec_each (row, &comparison->rows) {
        field_text(&line, "event", row->name);
        field_text(&line, "unit", row->unit);
        autofree char *absent = count_text(row->state, 0, 0, false);
        if (row->state == COUNT_KNOWN) {
            field_number(&line, "baseline", row->before.mean, JSON_DECIMALS);
            field_number(&line, "value", row->after.mean, JSON_DECIMALS);
        } else {
            field_text(&line, "baseline", absent);
            field_text(&line, "value", absent);
        }
        field_number(&line, "ratio", row->ratio.value, JSON_DECIMALS);
        field_number(&line, "ratio-low", row->ratio.low, JSON_DECIMALS);
        field_number(&line, "ratio-high", row->ratio.high, JSON_DECIMALS);
        field_number(&line, "pcnt-running", row->coverage, 2);
        field_number(&line, "runs", (double)comparison->runs, 0);
        field_text(&line, "command", comparison->after);
        fields_end(&line);
    }
}

// stat --compare, for people.
#include "views/counts.h"

#include "views/escape.h"
#include "views/table.h"

#include <math.h>

enum {
    COUNT_WIDTH = 18,
    NAME_COLUMN = 3,
};

struct comparison_line {
    const char *before, *after, *unit, *name;
    const struct compared *row;
};

static void put_verdict(struct buffer *out, const struct compared *row)
{
    const struct ratio *ratio = &row->ratio;
    if (isnan(ratio->value)) {
        put_text(out, row->after.mean > 0 ? "        -  A counted none" : "        -");
        return;
    }
    put_format(out, " %8.3f", ratio->value);
    if (isnan(ratio->low)) {
        put_text(out, "  too noisy to bound");
        return;
    }
    autofree char *interval = xasprintf("%.3f to %.3f", fmax(ratio->low, 0), ratio->high);
    put_format(out, "  %-18s ", interval);
    if (!is_significant(row))
        put_text(out, ratio->low == ratio->high ? "the same" : "no clear difference");
    else if (ratio->value >= 2)
        put_format(out, "%.1f times as much", ratio->value);
    else
        put_format(out, "%.1f%% %s", fabs(ratio->value - 1) * 100,
                   ratio->value > 1 ? "more" : "less");
}

static void put_findings(struct buffer *out, const void *line)
{
    const struct compared *row = ((const struct comparison_line *)line)->row;
    if (row->state == COUNT_KNOWN)
        put_verdict(out, row);
    if (row->coverage < 99.995)
        put_format(out, "  (%.2f%%)", row->coverage);
}

#define ROW struct comparison_line

void put_comparison_text(struct buffer *out, const struct comparison *comparison,
                         const struct count_style *style)
{
    int unit_width = 4, name_width = 16;
    vec_each (row, &comparison->rows) {
        unit_width = MAX(unit_width, (int)printable_width(row->unit));
        name_width = MAX(name_width, (int)printable_width(row->name));
    }
    put_format(out, "\n Means of %" PRIu64 " interleaved runs of each:\n   A: ", comparison->runs);
    put_printable(out, comparison->before);
    put_text(out, "\n   B: ");
    put_printable(out, comparison->after);
    put_text(out, "\n\n");

    struct table_column columns[] = {
        {CELL(TEXT, before), NULL, "A", COUNT_WIDTH},
        {CELL(TEXT, after), NULL, "B", COUNT_WIDTH, " "},
        {CELL(TEXT, unit), NULL, "", -unit_width, " "},
        [NAME_COLUMN] = {CELL(TEXT, name), NULL, "event", -name_width, " "},
        {CELL_NONE, .heading = "      B/A  95% confidence", .put = put_findings},
        {0},
    };
    put_table_heading(out, columns);
    vec_each (row, &comparison->rows) {
        bool is_small = row->before.mean < 100 && row->after.mean < 100;
        int decimals = row->decimals ?: is_small;
        autofree char *before =
            count_text(row->state, row->before.mean, decimals, style->grouped_digits);
        autofree char *after =
            count_text(row->state, row->after.mean, decimals, style->grouped_digits);
        columns[NAME_COLUMN].width = row->state == COUNT_KNOWN ? -name_width : 0;
        put_table_row(out, columns, &(ROW){before, after, row->unit, row->name, row});
    }
    put_char(out, '\n');
}

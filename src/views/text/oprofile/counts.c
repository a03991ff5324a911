#include "views/text/oprofile/counts.h"

#include "base/clock.h"
#include "views/escape.h"
#include "views/table.h"

#include <math.h>

enum {
    NAME_WIDTH = 24,
    PLACE_WIDTH = 10,
    COUNT_WIDTH = 24,
};

// As the kernel counted it: clocks are in nanoseconds.
static u64 count_of(const struct count_row *row)
{
    return (u64)llround(row->value.mean / row->event->scale);
}

static double coverage_of(const struct count_row *row)
{
    return row->state == COUNT_UNSUPPORTED ? 0 : count_coverage(row);
}

static void put_brief(struct buffer *out, const struct count_table *table, u64 now)
{
    if (now)
        put_format(out, "timestamp,%" PRIu64 ".%" PRIu64 "\n", now / SECOND,
                   now % SECOND * 10 / SECOND);
    vec_each (row, &table->rows) {
        if (table->layout.place != PLACE_ALL)
            put_format(out, "%" PRIu64 ",", row->rank);
        put_printable(out, row->name);
        put_char(out, ',');
        if (row->state != COUNT_UNSUPPORTED)
            put_decimal(out, count_of(row), 0, ' ');
        put_format(out, ",%.2f\n", coverage_of(row));
    }
}

static void put_title(struct buffer *out, const struct count_table *table, u64 now,
                      const struct ocount_style *style)
{
    double seconds = table->elapsed.mean;
    if (now)
        put_format(out, "\nCurrent time (seconds since epoch): %" PRIu64 ".%" PRIu64 "\n",
                   now / SECOND, now % SECOND * 10 / SECOND);
    else if (seconds < 1)
        put_format(out, "\nEvents were actively counted for %.0f nanoseconds.\n", seconds * SECOND);
    else
        put_format(out, "\nEvents were actively counted for %.1f seconds.\n", seconds);
    bool is_scaled = false;
    vec_each (row, &table->rows)
        is_scaled |= count_coverage(row) < 100;
    put_format(out, "Event counts (%s) for ", is_scaled ? "scaled" : "actual");
    put_printable(out, style->target);
    put_text(out, ":\n");
}

struct count_line {
    const char *name;
    u64 place;
    const char *count, *coverage;
};

#define ROW struct count_line

void put_op_count_table(struct buffer *out, const struct count_table *table, u64 now,
                        const struct ocount_style *style)
{
    if (style->brief) {
        put_brief(out, table, now);
        return;
    }
    put_title(out, table, now, style);
    int width = NAME_WIDTH;
    vec_each (row, &table->rows)
        width = MAX(width, (int)printable_width(row->name) + 4);
    enum count_place place = table->layout.place;
    const struct table_column columns[] = {
        {CELL(TEXT, name), NULL, "Event", -width, "\t"},
        {CELL(COUNT, place), NULL, place == PLACE_CPU ? "CPU" : "Task ID", -PLACE_WIDTH,
         .needs = place == PLACE_ALL ? JSON_ONLY : 0},
        {CELL(TEXT, count), NULL, "Count", -COUNT_WIDTH},
        {CELL(TEXT, coverage), NULL, "% time counted", 0, " "},
        {0},
    };
    put_table_heading(out, columns);
    vec_each (row, &table->rows) {
        autobuffer struct buffer count = {0};
        if (row->state == COUNT_UNSUPPORTED)
            put_text(&count, "<not supported>");
        else
            put_grouped(&count, count_of(row));
        autofree char *coverage = xasprintf("%.2f", coverage_of(row));
        put_table_row(out, columns, &(ROW){row->name, row->rank, buffer_string(&count), coverage});
    }
}

#include "views/text/oprofile/counts.h"

#include "base/clock.h"
#include "views/escape.h"

#include <math.h>

enum {
    NAME_WIDTH = 24,
    PLACE_WIDTH = 10,
    COUNT_WIDTH = 25,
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
    put_format(out, "\t%-*s", width, "Event");
    if (place != PLACE_ALL)
        put_padded(out, place == PLACE_CPU ? "CPU" : "Task ID", -PLACE_WIDTH);
    put_format(out, "%-*s%% time counted\n", COUNT_WIDTH, "Count");
    vec_each (row, &table->rows) {
        put_char(out, '\t');
        put_padded(out, row->name, -width);
        if (place != PLACE_ALL)
            put_format(out, "%-*" PRIu64, PLACE_WIDTH, row->rank);
        size_t start = out->size;
        if (row->state == COUNT_UNSUPPORTED)
            put_text(out, "<not supported>");
        else
            put_grouped(out, count_of(row));
        put_repeated(out, ' ', MAX(COUNT_WIDTH - (ptrdiff_t)(out->size - start), 1));
        put_format(out, "%.2f\n", coverage_of(row));
    }
}

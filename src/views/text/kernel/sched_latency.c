#include "views/text/kernel/sched.h"

#include "base/clock.h"
#include "views/escape.h"

enum {
    TASK_WIDTH = 22,
    BAR_WIDTH = 40,
    HISTOGRAM_WIDTH = 67,
};

static void put_task(struct buffer *out, const void *item)
{
    const struct latency_row *row = item;
    autofree char *label = row->tasks > 1 ? xasprintf("%s:(%" PRIu64 ") ", row->comm, row->tasks)
                                          : xasprintf("%s:%d ", row->comm, row->tid);
    put_padded(out, label, -TASK_WIDTH);
}

#define ROW struct latency_row
const struct table_column latency_columns[] = {
    {CELL(TEXT, comm), "comm", .before = "  ", .put = put_task},
    {CELL(ID, tid), "tid", .sort = "pid", .needs = JSON_ONLY},
    {CELL(COUNT, tasks), "tasks", .needs = JSON_ONLY},
    {CELL(ROUNDED_MS, runtime), "runtime_ns", NULL, 11, "|", "runtime"},
    {CELL(COUNT, count), "count", NULL, 9, " ms |", "switch"},
    {CELL(COUNT, total), "total_delay_ns", .sort = "total", .needs = JSON_ONLY},
    {CELL(ROUNDED_MS, average), "avg_delay_ns", NULL, 8, " | avg:", "avg"},
    {CELL(ROUNDED_MS, most), "max_delay_ns", NULL, 8, " ms | max:", "max"},
    {CELL(SECONDS, most_start), "max_delay_start_ns", NULL, 12, " ms | max start: "},
    {CELL(SECONDS, most_end), "max_delay_end_ns", NULL, 12, " s | max end: "},
    {CELL(ROUNDED_MS, p99), "p99_delay_ns", NULL, 8, " s | p99:", "p99"},
    {CELL_NONE, .before = " ms"},
    {0},
};

static const struct table_column total_columns[] = {
    {CELL(ROUNDED_MS, runtime), "runtime_ns", NULL, 11, "  TOTAL:                |"},
    {CELL(COUNT, count), "count", NULL, 9, " ms |"},
    {CELL(COUNT, average), "avg_delay_ns", .needs = JSON_ONLY},
    {CELL(COUNT, most), "max_delay_ns", .needs = JSON_ONLY},
    {CELL(COUNT, p99), "p99_delay_ns", .needs = JSON_ONLY},
    {CELL_NONE, .before = " |"},
    {0},
};

void write_sched_flaws(struct json *json, const struct sched_flaws *flaws)
{
    json_open(json, "flaws", '{');
    json_u64(json, "missed_switches", flaws->missed_switches);
    json_u64(json, "missed_wakeups", flaws->missed_wakeups);
    json_u64(json, "dropped_times", flaws->dropped_times);
    json_u64(json, "reused_tids", flaws->reused_tids);
    json_u64(json, "unordered_events", flaws->unordered);
    json_close(json, '}');
}

// As in perf, the ranges that double take 1024 us for a millisecond. The caller frees the name.
static char *name_range(const struct latencies *latencies, int range)
{
    u64 from = delay_range_start(latencies, range) / MICROSECOND;
    u64 to = delay_range_start(latencies, range + 1) / MICROSECOND;
    if (range == 0)
        return xasprintf("< %" PRIu64 " us", to);
    if (range == DELAY_RANGES - 1)
        return latencies->is_linear ? xasprintf(">= %.1f ms", (double)from / 1e3)
                                    : xasprintf(">= %.2f s", (double)from / 1e6);
    if (from < 1000)
        return xasprintf("%" PRIu64 " - %" PRIu64 " us", from, to);
    return latencies->is_linear ? xasprintf("%.1f - %.1f ms", (double)from / 1e3, (double)to / 1e3)
                                : xasprintf("%" PRIu64 " - %" PRIu64 " ms", from / 1024, to / 1024);
}

static void print_ranges(struct sheet *sheet, const struct latencies *latencies,
                         const struct latency_row *row, const char *title)
{
    sheet_text(sheet, "\n %s (total samples: %" PRIu64 ")\n ", title, row->count);
    sheet_rule(sheet, HISTOGRAM_WIDTH);
    sheet_text(sheet, "  Latency Range    |      Count |    Pct | Histogram Graph\n ");
    sheet_rule(sheet, HISTOGRAM_WIDTH);
    for (int range = 0; range < DELAY_RANGES; range++) {
        u64 count = row->in_range[range];
        if (!count)
            continue;
        autofree char *name = name_range(latencies, range);
        sheet_text(sheet, "  %-16s | %10" PRIu64 " | %5.1f%% | ", name, count,
                   percent(count, row->count));
        put_repeated(&sheet->out->text, '#', MAX((ptrdiff_t)(count * BAR_WIDTH / row->count), 1));
        sheet_text(sheet, "\n");
    }
    sheet_text(sheet, " ");
    sheet_rule(sheet, HISTOGRAM_WIDTH);
}

static void write_ranges(struct json *json, const struct latencies *latencies,
                         const struct latency_row *row)
{
    json_open(json, "histogram", '[');
    for (int range = 0; range < DELAY_RANGES; range++) {
        json_open(json, NULL, '{');
        json_u64(json, "from_ns", delay_range_start(latencies, range));
        json_u64(json, "count", row->in_range[range]);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void print_rows_with_ranges(struct sheet *sheet, const struct latencies *latencies)
{
    struct json *json = &sheet->json;
    if (!sheet->is_json) {
        vec_each (row, &latencies->rows) {
            sheet_row(sheet, NULL, latency_columns, row);
            print_ranges(sheet, latencies, row, "Task Latency Histogram");
        }
        return;
    }
    json_open(json, "tasks", '[');
    vec_each (row, &latencies->rows) {
        json_open(json, NULL, '{');
        write_cells(json, latency_columns, row);
        write_ranges(json, latencies, row);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void print_latencies(struct sheet *sheet, struct latencies *latencies,
                     const struct delay_style *style)
{
    table_sort(latency_columns, TABLE_ROWS(&latencies->rows), &style->order);
    sheet_text(sheet, "\n ");
    sheet_rule(sheet, 156);
    sheet_text(
        sheet,
        "  Task                  |   Runtime ms  |  Count   | Avg delay ms    | Max delay ms    "
        "| Max delay start           | Max delay end           | P99 delay ms    |\n ");
    sheet_rule(sheet, 156);
    if (style->row_histograms)
        print_rows_with_ranges(sheet, latencies);
    else
        sheet_rows(sheet, "tasks", latency_columns, TABLE_ROWS(&latencies->rows));
    sheet_text(sheet, " ");
    sheet_rule(sheet, 113);
    sheet_row(sheet, "total", total_columns, &latencies->total);
    sheet_text(sheet, " ");
    sheet_rule(sheet, 51);
    sheet_text(sheet, "\n");
    if (style->histogram && sheet->is_json)
        write_ranges(&sheet->json, latencies, &latencies->total);
    else if (style->histogram && latencies->total.count)
        print_ranges(sheet, latencies, &latencies->total,
                     "CPU Wait Latency Distribution Histogram (between snapshots)");
    if (sheet->is_json)
        write_sched_flaws(&sheet->json, &latencies->scheduler.flaws);
}

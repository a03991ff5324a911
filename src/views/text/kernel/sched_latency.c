#include "views/text/kernel/sched.h"

#include "views/escape.h"

enum {
    TASK_WIDTH = 22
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

void print_latencies(struct sheet *sheet, struct latencies *latencies, const string_vec *order)
{
    table_sort(latency_columns, TABLE_ROWS(&latencies->rows), order);
    sheet_text(sheet, "\n ");
    sheet_rule(sheet, 156);
    sheet_text(
        sheet,
        "  Task                  |   Runtime ms  |  Count   | Avg delay ms    | Max delay ms    "
        "| Max delay start           | Max delay end           | P99 delay ms    |\n ");
    sheet_rule(sheet, 156);
    sheet_rows(sheet, "tasks", latency_columns, TABLE_ROWS(&latencies->rows));
    sheet_text(sheet, " ");
    sheet_rule(sheet, 113);
    sheet_row(sheet, "total", total_columns, &latencies->total);
    sheet_text(sheet, " ");
    sheet_rule(sheet, 51);
    sheet_text(sheet, "\n");
    if (sheet->is_json)
        write_sched_flaws(&sheet->json, &latencies->scheduler.flaws);
}

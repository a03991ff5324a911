#include "views/text/kernel/work.h"

#include "base/clock.h"

enum {
    RULE_WIDTH = 128
};

static void put_cpu(struct buffer *out, const void *row)
{
    put_format(out, "%04d", ((const struct kernel_work *)row)->cpu);
}

#define ROW struct kernel_work
// clang-format off
#define WORK_COLUMNS(times, first, key, sort_key)                                         \
    {CELL(TEXT, name), "name", NULL, -30, .before = "  "},                                \
    {CELL(ID, cpu), "cpu", .before = " | ", .put = put_cpu},                              \
    {CELL(ROUNDED_MS, times.first), key, NULL, 10, .before = " | ", .sort = (sort_key)},  \
    {CELL(COUNT, times.count), "count", NULL, 9, .before = " ms | ", .sort = "count"},    \
    {CELL(ROUNDED_MS, times.longest), "max_ns", NULL, 10, .before = " | ", .sort = "max"}, \
    {CELL(SECONDS, times.longest_start), "max_start_ns", NULL, 17, .before = " ms | "},   \
    {CELL(SECONDS, times.longest_end), "max_end_ns", NULL, 17, .before = " s | "},        \
    {CELL_NONE, .before = " s |"},                                                        \
    {0}
// clang-format on
const struct table_column work_run_columns[] = {WORK_COLUMNS(run, total, "runtime_ns", "runtime")};
const struct table_column work_delay_columns[] = {WORK_COLUMNS(delay, mean, "mean_ns", "avg")};
#undef ROW

static void print_rule(struct sheet *sheet)
{
    sheet_text(sheet, " ");
    sheet_rule(sheet, RULE_WIDTH);
}

static void print_table(struct sheet *sheet, struct works *works,
                        const struct table_column *columns, const string_vec *keys,
                        const char *first, const char *of)
{
    sheet_text(
        sheet,
        "\n  %-30s | Cpu  | %-13s | Count     | Max %-9s | Max %s start%*s | Max %s end%*s |\n",
        "Kwork Name", first, of, of, 9 - (int)strlen(of), "", of, 11 - (int)strlen(of), "");
    print_rule(sheet);
    table_sort(columns, TABLE_ROWS(&works->list), keys);
    sheet_rows(sheet, "works", columns, TABLE_ROWS(&works->list));
    print_rule(sheet);
}

static void print_unpaired(struct sheet *sheet, const struct works *works)
{
    if (sheet->is_json)
        json_u64(&sheet->json, "unpaired", works->unpaired);
    else if (works->unpaired)
        sheet_text(sheet, "  INFO: %" PRIu64 " starts or ends had no partner\n", works->unpaired);
    sheet_text(sheet, "\n");
}

void print_work_runs(struct sheet *sheet, struct works *works, const string_vec *keys,
                     bool with_summary)
{
    print_table(sheet, works, work_run_columns, keys, "Total Runtime", "runtime");
    u64 count = 0, total = 0, span = works->last - works->first;
    vec_each (work, &works->list) {
        count += work->run.count;
        total += work->run.total;
    }
    if (with_summary) {
        sheet_text(sheet,
                   "  Total count            : %9" PRIu64 "\n"
                   "  Total runtime   (msec) : %9.3f (%.3f%% load average)\n"
                   "  Total time span (msec) : %9.3f\n",
                   count, (double)total / MILLISECOND, percent(total, span),
                   (double)span / MILLISECOND);
        print_rule(sheet);
    }
    print_unpaired(sheet, works);
}

void print_work_delays(struct sheet *sheet, struct works *works, const string_vec *keys)
{
    size_t kept = 0;
    vec_each (work, &works->list)
        if (work->delay.count)
            works->list.items[kept++] = *work;
    works->list.count = kept;
    print_table(sheet, works, work_delay_columns, keys, "Avg delay", "delay");
    print_unpaired(sheet, works);
}

void print_work_history_heading(struct sheet *sheet)
{
    sheet_text(sheet, " %-17s  %-17s  %-6s  %-30s  %-10s  %-10s\n", "Runtime start", "Runtime end",
               "Cpu", "Kwork name", "Runtime", "Delaytime");
    sheet_text(sheet, " %44s  %-30s  %-10s  %-10s\n", "", "(TYPE)NAME:NUM", "(msec)", "(msec)");
    sheet_text(sheet,
               " -----------------  -----------------  ------  ------------------------------"
               "  ----------  ----------\n");
}

static void put_run_cpu(struct buffer *out, const void *row)
{
    put_format(out, "[%04d]", ((const struct work_run *)row)->cpu);
}

static void put_delay(struct buffer *out, const void *row)
{
    const struct work_run *run = row;
    if (run->delay != UINT64_MAX)
        put_cell(out, CELL_ROUNDED_MS, &run->delay, 10);
}

void print_work_run(void *context, const struct work_run *run)
{
#define ROW struct work_run
    static const struct table_column columns[] = {
        {CELL(SECONDS, start), "start_ns", NULL, 17, .before = " "},
        {CELL(SECONDS, end), "end_ns", NULL, 17, .before = "  "},
        {CELL(ID, cpu), "cpu", .before = "  ", .put = put_run_cpu},
        {CELL(TEXT, name), "name", NULL, -30, .before = "  "},
        {CELL(ROUNDED_MS, length), "runtime_ns", NULL, 10, .before = "  "},
        {CELL(ROUNDED_MS, delay), "delay_ns", .before = "  ", .put = put_delay},
        {0},
    };
    sheet_row(context, NULL, columns, run);
}

#include "views/text/kernel/work.h"

#include "base/clock.h"

enum {
    RULE_WIDTH = 128,
    USAGE_RULE_WIDTH = 52,
    BAR_WIDTH = 30,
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

static void print_unpaired(struct sheet *sheet, u64 unpaired)
{
    if (sheet->is_json)
        json_u64(&sheet->json, "unpaired", unpaired);
    else if (unpaired)
        sheet_text(sheet, "  INFO: %" PRIu64 " starts or ends had no partner\n", unpaired);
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
    print_unpaired(sheet, works->unpaired);
}

void print_work_delays(struct sheet *sheet, struct works *works, const string_vec *keys)
{
    vec_keep(work, &works->list, work->delay.count);
    print_table(sheet, works, work_delay_columns, keys, "Avg delay", "delay");
    print_unpaired(sheet, works->unpaired);
}

static void put_task_percent(struct buffer *out, const void *row)
{
    put_format(out, "%6.2f", ((const struct task_usage *)row)->percent);
}

#define ROW struct task_usage
const struct table_column task_usage_columns[] = {
    {CELL(ID, tid), "tid", NULL, 7, .before = "  ", .sort = "tid", .ascends = true},
    {CELL(SHARE, percent), "cpu_percent", .before = "  ", .sort = "rate", .put = put_task_percent},
    {CELL(ROUNDED_MS, runtime), "runtime_ns", NULL, 13, .before = "  ", .sort = "runtime"},
    {CELL(TEXT, comm), "comm", NULL, -16, .before = " ms  "},
    {0},
};
#undef ROW

static void put_load(struct buffer *out, const void *row)
{
    const struct cpu_usage *cpu = row;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '|', (size_t)(cpu->percent * BAR_WIDTH / 100));
    put_format(out, "[%-*s %6.2f%%]", BAR_WIDTH, bar, cpu->percent);
}

void print_machine_usage(struct sheet *sheet, struct machine_usage *usage, const string_vec *keys)
{
#define ROW struct cpu_usage
    static const struct table_column columns[] = {
        {CELL(ID, cpu), "cpu", NULL, -4, .before = "%Cpu"},
        {CELL(SHARE, percent), "busy_percent", .put = put_load},
        {CELL(COUNT, total), "total_ns", .needs = JSON_ONLY},
        {CELL(COUNT, idle), "idle_ns", .needs = JSON_ONLY},
        {CELL(COUNT, irq), "irq_ns", .needs = JSON_ONLY},
        {CELL(COUNT, softirq), "softirq_ns", .needs = JSON_ONLY},
        {0},
    };
#undef ROW
    const struct cpu_usage *all = &usage->all;
    sheet_text(sheet, "\nTotal  : %10.3f ms, %zu cpus\n", (double)all->total / MILLISECOND,
               usage->cpus.count);
    sheet_text(sheet, "%%Cpu(s): %6.2f%% id, %6.2f%% hi, %6.2f%% si\n",
               percent(all->idle, all->total), percent(all->irq, all->total),
               percent(all->softirq, all->total));
    sheet_rows(sheet, "cpus", columns, TABLE_ROWS(&usage->cpus));
    sheet_text(sheet, "\n  %7s  %6s  %16s  COMMAND\n  ", "PID", "%CPU", "RUNTIME");
    sheet_rule(sheet, USAGE_RULE_WIDTH);
    table_sort(task_usage_columns, TABLE_ROWS(&usage->tasks), keys);
    sheet_rows(sheet, "tasks", task_usage_columns, TABLE_ROWS(&usage->tasks));
    print_unpaired(sheet, usage->unpaired);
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

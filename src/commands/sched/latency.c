#include "commands/sched/sched.h"
#include "views/text/kernel/sched.h"

struct sched_latency_settings {
    struct table_settings table;
    const char *sort;
    bool by_task;
    int_vec cpus;
};

#define SETTINGS struct sched_latency_settings
static const struct option options[] = {
    OPTION('s', "sort", sort, "KEY,...",
           "By avg, max, p99, total, switch, runtime or pid (avg,max,switch,runtime)"),
    OPTION_FLAG('p', "pids", by_task, "A row for each task, not for each name"),
    OPTION_PARSED('C', "CPU", cpus, "CPUS", "Only turns on these CPUs", option_cpus),
    OPTION_GROUP(table_options, table, NULL),
    {0},
};

static void settings_deinit(struct sched_latency_settings *settings)
{
    vec_free(&settings->cpus);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct sched_latency_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    scoped(string_vec_free) string_vec order = {0};
    split_keys(&order, settings.sort, "avg,max,switch,runtime");
    struct error *error = table_check_keys(latency_columns, &order);
    if (error)
        return usage_error(call, error_context(error, "--sort"));

    scoped(table_job_deinit) struct table_job table_job = {0};
    TRY(table_job_open(&table_job, call, &settings.table, SWITCH_EVENT, SCHED_RECORDER));
    scoped(latencies_deinit) struct latencies latencies = {settings.by_task, &settings.cpus};
    TRY(latencies_read(&latencies, &table_job.recording.stream));
    TRY(need_switches(&latencies.scheduler, SCHED_RECORDER));
    TRY(table_job_begin(&table_job, &settings.table));
    sheet_open(&table_job.sheet, &table_job.out, settings.table.json);
    print_latencies(&table_job.sheet, &latencies, &order);
    TRY(table_job_end(&table_job, call));
    warn_of_sched_flaws(call, &latencies.scheduler);
    return NULL;
}

const struct command sched_latency = {
    .name = "sched latency",
    .summary = "How long each task waited for a CPU",
    .usage = "[OPTION]...",
    .description = "A delay runs from a wakeup or a preemption until the task has a CPU.",
    .examples = "stethos sched latency --sort max\n"
                "stethos sched latency -p --json | jq '.tasks[0]'",
    .options = options,
    .run = run,
};

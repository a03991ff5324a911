#include "commands/sched/sched.h"
#include "views/text/kernel/sched.h"

struct sched_latency_settings {
    struct table_settings table;
    const char *sort;
    struct delay_style style;
    bool by_task, is_linear;
};

static struct error *option_ranges(void *field, const char *text)
{
    struct sched_latency_settings *settings = field;
    settings->style.histogram = true;
    settings->is_linear = streq(text, "linear");
    return settings->is_linear || streq(text, "log") ? NULL
                                                     : error_new("'%s' is not log or linear", text);
}

#define SETTINGS struct sched_latency_settings
static const struct option options[] = {
    OPTION('s', "sort", sort, "KEY,...",
           "By avg, max, p99, total, switch, runtime or pid (avg,max,switch,runtime)"),
    OPTION_FLAG('p', "pids", by_task, "A row for each task, not for each name"),
    OPTION_PARSED('C', "CPU", table.input.filter.cpus, "CPUS", "Only turns on these CPUs",
                  option_cpus),
    OPTION_PARSED(0, "time", table.input.filter, "START,END",
                  "Only the delays that end in this span, and the run time in it", option_time),
    OPTION_FLAG('H', "histogram", style.histogram,
                "End with how many delays there were of each length; -v does so for each row"),
    OPTION_PARSED(0, "hist-mode", table, "STEPS",
                  "The same, in ranges that double (log) or are 100 us wide (linear)",
                  option_ranges),
    OPTION_GROUP(table_options, table, NULL),
    {0},
};

static void settings_deinit(struct sched_latency_settings *settings)
{
    filter_deinit(&settings->table.input.filter);
    string_vec_free(&settings->style.order);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct sched_latency_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    settings.style.row_histograms = settings.style.histogram && call->notes->verbosity > 0;
    split_keys(&settings.style.order, settings.sort, "avg,max,switch,runtime");
    struct error *error = table_check_keys(latency_columns, &settings.style.order);
    if (error)
        return usage_error(call, error_context(error, "--sort"));

    scoped(table_job_deinit) struct table_job table_job = {0};
    TRY(table_job_open(&table_job, call, &settings.table, SWITCH_EVENT, SCHED_RECORDER));
    scoped(latencies_deinit) struct latencies latencies = {settings.by_task, settings.is_linear,
                                                           &settings.table.input.filter};
    TRY(latencies_read(&latencies, &table_job.recording.stream));
    TRY(need_switches(&latencies.scheduler, SCHED_RECORDER));
    TRY(table_job_begin(&table_job, &settings.table));
    sheet_open(&table_job.sheet, &table_job.out, settings.table.json);
    print_latencies(&table_job.sheet, &latencies, &settings.style);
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
                "stethos sched latency --histogram --time +1s,+2s\n"
                "stethos sched latency -p --json | jq '.tasks[0]'",
    .options = options,
    .run = run,
};

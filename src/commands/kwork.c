#include "commands/cli/presets.h"
#include "commands/input/table_job.h"
#include "views/text/kernel/work.h"

static struct error *option_kinds(void *field, const char *text)
{
    // As in enum work_kind.
    return pick_names(field, text, NAMES("irq", "softirq", "workqueue", "sched"));
}

#define OPTION_KINDS                                                                     \
    OPTION_PARSED('k', "kwork", kinds, "KINDS", "Only irq, softirq, workqueue or sched", \
                  option_kinds)

// ---- record

struct kwork_record_settings {
    struct record_settings record;
    unsigned kinds;
};

#define SETTINGS struct kwork_record_settings
static const struct option recording_options[] = {
    OPTION_KINDS,
    OPTION_GROUP(record_options, record, "As for record"),
    {0},
};
#undef SETTINGS

static struct error *choose_events(struct record_request *request, void *context)
{
    static const struct {
        enum work_kind kind;
        const char *name;
    } events[] = {
        {WORK_IRQ, "irq:irq_handler_entry"},
        {WORK_IRQ, "irq:irq_handler_exit"},
        {WORK_SOFTIRQ, "irq:softirq_raise"},
        {WORK_SOFTIRQ, "irq:softirq_entry"},
        {WORK_SOFTIRQ, "irq:softirq_exit"},
        {WORK_ITEM, "workqueue:workqueue_activate_work"},
        {WORK_ITEM, "workqueue:workqueue_execute_start"},
        {WORK_ITEM, "workqueue:workqueue_execute_end"},
        {WORK_TASK, "sched:sched_switch"},
    };
    const struct kwork_record_settings *settings = context;
    preset_narrow_target(&request->target);
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        if (events[i].kind & (settings->kinds ?: WORK_ANY))
            TRY(preset_add(request, events[i].name, PRESET_NEEDED));
    return NULL;
}

static struct error *run_record(struct invocation *call)
{
    struct kwork_record_settings settings = {.record.request.target.all_cpus = true};
    return record_with_preset(call, &settings.record, choose_events);
}

static const struct command kwork_record = {
    .name = "kwork record",
    .summary = "Record the whole machine's interrupts, softirqs, work items and switches",
    .usage = "[OPTION]... [-- COMMAND [ARGUMENT]...]",
    .examples = "stethos kwork record -- sleep 5",
    .options = recording_options,
    .operands = OPERANDS_COMMAND,
    .run = run_record,
};

// ---- report, latency, timehist and top

struct kwork_settings {
    struct table_settings table;
    string_vec keys;
    unsigned kinds;
    const char *name, *sort;
    bool with_summary;
};

#define SETTINGS struct kwork_settings
static const struct option reading_options[] = {
    OPTION_KINDS,
    OPTION('n', "name", name, "NAME", "Only this interrupt, softirq, work function or task"),
    OPTION_PARSED('C', "cpu", table.input.filter.cpus, "CPUS", "Only these CPUs", option_cpus),
    OPTION_PARSED(0, "time", table.input.filter, "SPAN", "Only START,END, as for report",
                  option_time),
    OPTION_GROUP(table_options, table, NULL),
    OPTION_GROUP(locating_options, table.input, "Names"),
    OPTION_REFUSED('b', "use-bpf", "Record first, with 'stethos kwork record'."),
    OPTION_REFUSED('g', "call-graph", "'stethos script' shows the stacks."),
    OPTION_REFUSED(0, "max-stack", "'stethos script' shows the stacks."),
    {0},
};

static const struct option report_options[] = {
    OPTION('s', "sort", sort, "KEYS", "runtime, max or count (runtime,max,count)"),
    OPTION_FLAG('S', "with-summary", with_summary, "End with the totals"),
    {OPTION_KIND_GROUP, .group = reading_options},
    {0},
};

static const struct option latency_options[] = {
    OPTION('s', "sort", sort, "KEYS", "avg, max or count (avg,max,count)"),
    {OPTION_KIND_GROUP, .group = reading_options},
    {0},
};

static const struct option top_options[] = {
    OPTION('s', "sort", sort, "KEYS", "rate, runtime or tid (rate,runtime)"),
    {OPTION_KIND_GROUP, .group = reading_options},
    {0},
};

static void settings_deinit(struct kwork_settings *settings)
{
    filter_deinit(&settings->table.input.filter);
    string_vec_free(&settings->keys);
}

static struct error *parse(struct invocation *call, struct kwork_settings *settings,
                           const struct table_column *columns, const char *usual_keys)
{
    TRY(invocation_parse(call, settings));
    split_keys(&settings->keys, settings->sort, usual_keys);
    struct error *error = columns ? table_check_keys(columns, &settings->keys) : NULL;
    if (!error && settings->kinds == WORK_TASK && columns != task_usage_columns)
        error = error_new("-k sched is for 'kwork top'");
    if (!error && settings->kinds == WORK_ITEM && columns == task_usage_columns)
        error = error_new(
            "-k workqueue is not for 'kwork top', where work items count for their tasks");
    settings->kinds = settings->kinds ?: WORK_ANY;
    return error ? usage_error(call, error) : NULL;
}

static bool has_work(const struct stream *stream)
{
    return stream->header->piped || stream_find_tracepoint(stream, "irq:irq_handler_entry") ||
           stream_find_tracepoint(stream, "workqueue:workqueue_execute_start");
}

// Without `columns`, it lists each run.
static struct error *show(struct invocation *call, const struct table_column *columns,
                          const char *usual_keys)
{
    scoped(settings_deinit) struct kwork_settings settings = {0};
    TRY(parse(call, &settings, columns, usual_keys));
    scoped(table_job_deinit) struct table_job job = {0};
    TRY(table_job_open(&job, call, &settings.table, NULL, "kwork record"));
    TRY(has_work(job.stream) ? NULL
                             : need_tracepoint(job.stream, "irq:softirq_entry", "kwork record"));
    TRY(table_job_begin(&job, &settings.table));
    struct sheet lines = {&job.out, settings.table.json, .json.out = &job.out.text};
    scoped(works_deinit) struct works works = {settings.kinds, settings.name,
                                               columns ? NULL : print_work_run, &lines};
    if (!columns)
        print_work_history_heading(&lines);
    TRY(works_read(&works, job.stream, &settings.table.input.filter));
    if (columns)
        sheet_open(&job.sheet, &job.out, settings.table.json);
    if (columns == work_run_columns)
        print_work_runs(&job.sheet, &works, &settings.keys, settings.with_summary);
    else if (columns)
        print_work_delays(&job.sheet, &works, &settings.keys);
    return table_job_end(&job, call);
}

static struct error *run_report(struct invocation *call)
{
    return show(call, work_run_columns, "runtime,max,count");
}

static struct error *run_latency(struct invocation *call)
{
    return show(call, work_delay_columns, "avg,max,count");
}

static struct error *run_timehist(struct invocation *call)
{
    return show(call, NULL, "");
}

static struct error *run_top(struct invocation *call)
{
    scoped(settings_deinit) struct kwork_settings settings = {0};
    TRY(parse(call, &settings, task_usage_columns, "rate,runtime"));
    scoped(table_job_deinit) struct table_job job = {0};
    TRY(table_job_open(&job, call, &settings.table, "sched:sched_switch", "kwork record"));
    TRY(table_job_begin(&job, &settings.table));
    scoped(machine_usage_deinit) struct machine_usage usage = {settings.kinds, settings.name};
    TRY(machine_usage_read(&usage, job.stream, &settings.table.input.filter));
    sheet_open(&job.sheet, &job.out, settings.table.json);
    print_machine_usage(&job.sheet, &usage, &settings.keys);
    return table_job_end(&job, call);
}

static const struct command kwork_report = {
    .name = "kwork report",
    .summary = "Show how long each ran, on each CPU",
    .usage = "[OPTION]...",
    .examples = "stethos kwork report -S",
    .options = report_options,
    .run = run_report,
};

static const struct command kwork_latency = {
    .name = "kwork latency",
    .summary = "Show how long each softirq and work item waited to run",
    .usage = "[OPTION]...",
    .examples = "stethos kwork latency --sort max",
    .options = latency_options,
    .run = run_latency,
};

static const struct command kwork_timehist = {
    .name = "kwork timehist",
    .summary = "List every run, with its delay",
    .usage = "[OPTION]...",
    .examples = "stethos kwork timehist --name NET_RX",
    .options = reading_options,
    .run = run_timehist,
};

static const struct command kwork_top = {
    .name = "kwork top",
    .summary = "Show each CPU's load, and each task's time without the interrupts",
    .usage = "[OPTION]...",
    .examples = "stethos kwork top --sort runtime",
    .options = top_options,
    .run = run_top,
};

static const struct command kwork = {
    .name = "kwork",
    .group = GROUP_MEASURE,
    .summary = "Time the kernel's interrupts, softirqs and work items",
    .usage = "record [OPTION]... [-- COMMAND]\nreport | latency | timehist | top [OPTION]...",
    .examples = "stethos kwork record -- sleep 5 && stethos kwork report",
    .options = reading_options,
    .subcommands = (const struct command *const[]){&kwork_record, &kwork_report, &kwork_latency,
                                                   &kwork_timehist, &kwork_top, NULL},
};
COMMAND(kwork);

#include "views/svg/timechart.h"
#include "base/clock.h"
#include "base/parse.h"
#include "commands/input/joining.h"
#include "commands/sched/sched.h"
#include "views/text/quality.h"

#include <sys/prctl.h>
#include <unistd.h>

#define CHART_RECORDER "timechart record"

// ---- record

struct chart_record_choice {
    struct record_settings record;
    bool power_only, tasks_only, io_only;
};

#define SETTINGS struct chart_record_choice
static const struct option recording_options[] = {
    OPTION_FLAG('P', "power-only", power_only, "Only the CPUs' idle states and frequencies"),
    OPTION_FLAG('T', "tasks-only", tasks_only, "Only the scheduler"),
    OPTION_FLAG('I', "io-only", io_only,
                "Instead, the system calls that read, write, sync and poll"),
    OPTION_ACTION(0, "callchain", record.request.sampling, NULL, option_stacks),
    OPTION_GROUP(record_options, record, NULL),
    {0},
};
#undef SETTINGS

// Our own calls would otherwise be recorded, and cause more.
static struct error *add_call(struct record_request *request, const char *prefix, const char *call,
                              unsigned wishes)
{
    autofree char *name = xasprintf("%s%s", prefix, call);
    char comm[COMM_SIZE] = "";
    prctl(PR_GET_NAME, comm); // which all our threads have
    autofree char *others = strchr(comm, '"') ? xasprintf("common_pid != %d", getpid())
                                              : xasprintf("comm != \"%s\"", comm);
    size_t before = request->events.count;
    TRY(preset_add(request, name, wishes | PRESET_NO_STACKS));
    return request->events.count > before ? event_list_filter(&request->events, others) : NULL;
}

static struct error *choose_events(struct record_request *request, void *settings)
{
    const struct chart_record_choice *choice = settings;
    if (choice->power_only + choice->tasks_only + choice->io_only > 1)
        return error_status(error_new("-P, -T and -I exclude each other"), STATUS_USAGE);
    preset_narrow_target(&request->target);
    for (enum io_kind kind = 0; choice->io_only && kind < IO_FAILED; kind++) {
        for (const char *const *call = io_calls[kind]; *call; call++) {
            TRY(add_call(request, CALL_PREFIX, *call, streq(*call, "read") ? PRESET_NEEDED : 0));
            TRY(add_call(request, RETURN_PREFIX, *call, 0));
        }
    }
    if (choice->io_only)
        return NULL;
    TRY(choice->power_only ? NULL : choose_sched_events(request, NULL));
    // An idle CPU is no task's, so following tasks would never see it.
    if (choice->tasks_only || (!choice->power_only && request->sampling.switches))
        return NULL;
    TRY(preset_add(request, IDLE_EVENT,
                   PRESET_NO_STACKS | (choice->power_only ? PRESET_NEEDED : 0)));
    return preset_add(request, FREQUENCY_EVENT, PRESET_NO_STACKS);
}

static struct error *run_record(struct invocation *call)
{
    struct chart_record_choice choice = {.record.request.target.all_cpus = true};
    return record_with_preset(call, &choice.record, choose_events);
}

static const struct command timechart_record = {
    .name = CHART_RECORDER,
    .summary = "Record the scheduler and the CPUs' power states, or I/O",
    .usage = "[OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]... [-p PID] [-- sleep SECONDS]",
    .description =
        "Records the whole machine, unless -p, -t, --tree or -u names tasks or --no-all-cpus "
        "keeps it to the\n"
        "command.",
    .examples = "stethos timechart record -- sleep 1\n"
                "stethos timechart record -I git pull",
    .options = recording_options,
    .operands = OPERANDS_COMMAND,
    .run = run_record,
};

// ---- Drawing

struct timechart_settings {
    struct table_settings table;
    struct chart_style style;
    struct chart chart;
};

static bool parse_length(const char *text, u64 *length)
{
    u64 unit = ends_with(text, "ms") ? MILLISECOND : ends_with(text, "us") ? MICROSECOND : 1;
    autofree char *number =
        xstrndup(text, strlen(text) - (unit > 1 || ends_with(text, "ns") ? 2 : 0));
    return parse_u64(number, length) && !__builtin_mul_overflow(*length, unit, length) &&
           *length <= INT64_MAX;
}

static struct error *option_length(void *field, const char *text)
{
    return parse_length(text, field)
               ? NULL
               : error_new("'%s' is not a time such as 500ns, 20us or 1ms", text);
}

static struct error *option_highlight(void *field, const char *text)
{
    struct chart_style *style = field;
    u64 length;
    if (parse_length(text, &length))
        style->highlighted_length = length;
    else
        style->highlighted_name = text;
    return NULL;
}

#define SETTINGS struct timechart_settings
static const struct option options[] = {
    OPTION_GROUP(joining_options, table.input, NULL),
    OPTION('o', "output", table.output, "FILE",
           "Write to FILE instead of output.svg; - is standard output"),
    OPTION('w', "width", style.width, "PIXELS", "A fixed width, instead of the window's"),
    OPTION_FLAG('P', "power-only", style.power_only, "Only the CPUs"),
    OPTION_FLAG('T', "tasks-only", style.tasks_only, "Only the tasks"),
    OPTION('p', "process", style.processes, "NAME|PID",
           "Only this process's threads, or this thread; may be repeated"),
    OPTION('n', "proc-num", style.tasks_min, "N", "Show at least the N busiest tasks (15)"),
    OPTION_PARSED(0, "highlight", style, "NAME|TIME",
                  "Mark that task's turns, or those at least that long", option_highlight),
    OPTION_PARSED(0, "time", table.input.filter, "START,END",
                  "Only this span, in seconds or as in 10%-20%", option_time),
    OPTION_FLAG(0, "io-skip-eagain", chart.skips_eagain, "Leave out calls that failed with EAGAIN"),
    OPTION_PARSED(0, "io-min-time", style.call_min, "TIME", "Draw a shorter call this long (1ms)",
                  option_length),
    OPTION_PARSED(0, "io-merge-dist", chart.merge_distance, "TIME",
                  "Join calls of one kind that are this close (1us)", option_length),
    OPTION_VERBOSITY,
    OPTION_REFUSED('t', "topology", "CPUs are drawn in the order of their numbers."),
    OPTION_REFUSED(0, "symfs", "The chart has no stacks: 'stethos sched timehist' shows them."),
    {0},
};

static void settings_deinit(struct timechart_settings *settings)
{
    input_settings_deinit(&settings->table.input);
    string_vec_free(&settings->style.processes);
    chart_deinit(&settings->chart);
}

static struct error *check_settings(const struct timechart_settings *settings)
{
    const struct chart_style *style = &settings->style;
    if (style->power_only && (style->tasks_only || style->processes.count))
        return error_new("-P draws no tasks, so it excludes -T and -p");
    if (style->width < CHART_WIDTH_MIN || style->width > CHART_WIDTH_MAX)
        return error_new("--width must be from %d to %d", CHART_WIDTH_MIN, CHART_WIDTH_MAX);
    return settings->table.input.filter.spans.count > 1 ? error_new("--time takes one span here")
                                                        : NULL;
}

static struct error *fit_span(struct timechart_settings *settings)
{
    const struct filter *filter = &settings->table.input.filter;
    struct chart_style *style = &settings->style;
    const struct chart *chart = &settings->chart;
    if (chart->start == chart->end)
        TRY(need_switches(&chart->scheduler, CHART_RECORDER));
    style->start = MAX(chart->start, filter->spans.count ? filter->spans.items->start : 0);
    style->end = MIN(chart->end, filter->spans.count ? filter->spans.items->end : UINT64_MAX);
    if (style->start < style->end)
        return NULL;
    return error_remedy(error_new("there is no time to draw"), "The events are from %.6f to %.6f.",
                        (double)chart->start / SECOND, (double)chart->end / SECOND);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct timechart_settings settings = {
        .table.output = "output.svg",
        .style = {.tasks_min = 15, .call_min = MILLISECOND},
        .chart.merge_distance = MICROSECOND,
    };
    TRY(invocation_parse(call, &settings));
    settings.style.stretches = !settings.style.width;
    settings.style.width = settings.style.width ?: CHART_WIDTH_USUAL;
    struct error *error = check_settings(&settings);
    if (error)
        return usage_error(call, error);
    scoped(table_job_deinit) struct table_job table_job = {0};
    TRY(table_job_open(&table_job, call, &settings.table, NULL, CHART_RECORDER));
    TRY(chart_read(&settings.chart, &table_job.recording.stream));
    TRY(fit_span(&settings));

    autobuffer struct buffer subtitle = {0};
    put_format(&subtitle, "%s: ", table_job.recording.reader.input.name);
    put_quality_briefly(&subtitle, recording_quality(&table_job.recording));
    settings.style.subtitle = buffer_string(&subtitle);
    TRY(table_job_begin(&table_job, &settings.table));
    TRY(draw_timechart(&table_job.out, &settings.chart, &settings.style));
    TRY(table_job_end(&table_job, call));
    if (settings.chart.scheduler.switches)
        warn_of_sched_flaws(call, &settings.chart.scheduler);
    if (!streq(settings.table.output, "-"))
        console_say(call->console, "[ stethos timechart: wrote %.3f seconds to %s ]",
                    (double)(settings.style.end - settings.style.start) / SECOND,
                    settings.table.output);
    return NULL;
}

static const struct command timechart = {
    .name = "timechart",
    .group = GROUP_SHOW,
    .summary = "Draw what the CPUs and the tasks did over time",
    .usage = "record [OPTION]... [--] COMMAND [ARGUMENT]...\n"
             "[OPTION]...",
    .description = "Writes an SVG file to open in a browser. It also draws what 'stethos sched "
                   "record' recorded.",
    .examples = "stethos timechart record -- sleep 1 && stethos timechart\n"
                "stethos timechart -p nginx --time 10%-20% -o nginx.svg",
    .options = options,
    .run = run,
    .subcommands = (const struct command *const[]){&timechart_record, NULL},
};
COMMAND(timechart);

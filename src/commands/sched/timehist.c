#include "base/parse.h"
#include "commands/sched/sched.h"
#include "views/text/kernel/sched.h"

enum {
    LOWEST_PRIORITY = 139
};

struct sched_timehist_settings {
    struct table_settings table;
    struct timehist_style style;
    int_vec priorities;
    bool idle_only;
};

static struct error *option_priorities(void *field, const char *text)
{
    return parse_ranges(text, LOWEST_PRIORITY, field)
               ? NULL
               : error_new("'%s' is not a list of priorities up to %d, such as 0-99,120", text,
                           LOWEST_PRIORITY);
}

#define SETTINGS struct sched_timehist_settings
static const struct option options[] = {
    OPTION_FLAG('s', "summary", style.summary_only, "Only each task's sums"),
    OPTION_FLAG('S', "with-summary", style.with_summary, "End with those"),
    OPTION_FLAG('w', "wakeups", style.wakeups, "Also show wakeups"),
    OPTION_FLAG('P', "pre-migrations", style.pre_migrations,
                "Add how much of each delay passed before the task was moved to this CPU"),
    OPTION_FLAG('M', "migrations", style.migrations, "Also show migrations"),
    OPTION_FLAG('n', "next", style.next, "Show the task that came next"),
    OPTION_FLAG('V', "cpu-visual", style.cpu_visual, "Show the CPU as a place in a row"),
    OPTION_FLAG(0, "state", style.state,
                "Show the state that the task was left in, and sum the waits by state"),
    OPTION_FLAG(0, "show-prio", style.priority, "Show its priority"),
    OPTION_FLAG('g', "call-graph", style.stacks,
                "Show where it stopped, if that was recorded (the default)"),
    OPTION(0, "max-stack", style.max_stack, "N", "Only the innermost N functions (5)"),
    OPTION_FLAG('I', "idle-hist", idle_only,
                "Only idle time, summed under the task that ran before it"),
    OPTION_PARSED('p', "pid", table.input.filter.pids, "PIDS", "Only these processes", option_ids),
    OPTION_PARSED('t', "tid", table.input.filter.tids, "TIDS", "Only these threads", option_ids),
    OPTION_PARSED('C', "cpu", table.input.filter.cpus, "CPUS", "Only these CPUs", option_cpus),
    OPTION_PARSED(0, "prio", priorities, "LIST", "Only tasks of these priorities",
                  option_priorities),
    OPTION_PARSED(0, "time", table.input.filter, "START,END", "Only this span, in seconds",
                  option_time),
    OPTION_GROUP(table_options, table, NULL),
    OPTION_GROUP(locating_options, table.input, "Names"),
    OPTION_FRAMES(table.input.frames),
    {0},
};

static void settings_deinit(struct sched_timehist_settings *settings)
{
    filter_deinit(&settings->table.input.filter);
    vec_free(&settings->priorities);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct sched_timehist_settings settings = {
        .style = {.stacks = true, .max_stack = 5}, .table.input.no_inline = true};
    TRY(invocation_parse(call, &settings));
    const struct timehist_style *style = &settings.style;
    if (style->summary_only && (style->wakeups || style->next))
        return usage_error(call, error_new("-s shows no events, so it excludes -w and -n: use -S"));
    scoped(table_job_deinit) struct table_job table_job = {0};
    TRY(table_job_open(&table_job, call, &settings.table, SWITCH_EVENT, SCHED_RECORDER));
    TRY(table_job_begin(&table_job, &settings.table));
    scoped(history_deinit) struct history history = {&settings.table.input.filter,
                                                     &settings.priorities, settings.idle_only};
    TRY(print_timehist(&table_job.out, settings.table.json, style, &history, &table_job.recording));
    TRY(need_switches(&history.scheduler, SCHED_RECORDER));
    TRY(table_job_end(&table_job, call));
    warn_of_sched_flaws(call, &history.scheduler);
    return NULL;
}

const struct command sched_timehist = {
    .name = "sched timehist",
    .summary = "Every turn on a CPU, with the wait and the delay before it",
    .usage = "[OPTION]...",
    .description = "A line is printed when a task leaves its CPU. Its wait is all the time since "
                   "it last ran,\n"
                   "and its delay the part of that in which it could have run.",
    .examples = "stethos sched timehist -w -p 1234\n"
                "stethos sched timehist -s --state\n"
                "stethos sched timehist --json | jq 'select(.delay_ns > 1e6)'",
    .options = options,
    .run = run,
};

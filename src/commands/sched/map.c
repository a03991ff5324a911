#include "commands/sched/sched.h"
#include "views/text/kernel/sched.h"

struct sched_map_settings {
    struct table_settings table;
    struct map_style style;
};

#define SETTINGS struct sched_map_settings
static const struct option options[] = {
    OPTION_FLAG(0, "compact", style.compact, "Only CPUs that have had a switch, in that order"),
    OPTION_PARSED(0, "cpus", style.cpus, "CPUS", "Only switches on these CPUs", option_cpus),
    OPTION(0, "task-name", style.names, "NAMES", "Only switches to and from tasks of these names"),
    OPTION_FLAG(0, "fuzzy-name", style.fuzzy, "Part of a name is enough"),
    OPTION_PARSED(0, "color-pids", style.coloured_tids, "TIDS", "Highlight these tasks",
                  option_ids),
    OPTION_PARSED(0, "color-cpus", style.coloured_cpus, "CPUS", "Highlight these CPUs",
                  option_cpus),
    OPTION_GROUP(table_options, table, NULL),
    {0},
};

static void settings_deinit(struct sched_map_settings *settings)
{
    vec_free(&settings->style.cpus);
    vec_free(&settings->style.coloured_cpus);
    vec_free(&settings->style.coloured_tids);
    string_vec_free(&settings->style.names);
}

static struct error *run(struct invocation *call)
{
    scoped(settings_deinit) struct sched_map_settings settings = {0};
    TRY(invocation_parse(call, &settings));
    if (settings.style.fuzzy && !settings.style.names.count)
        return usage_error(call, error_new("--fuzzy-name needs --task-name"));
    scoped(table_job_deinit) struct table_job table_job = {0};
    TRY(table_job_open(&table_job, call, &settings.table, SWITCH_EVENT, SCHED_RECORDER));
    TRY(table_job_begin(&table_job, &settings.table));
    scoped(scheduler_deinit) struct scheduler scheduler = {0};
    TRY(print_sched_map(&table_job.out, settings.table.json, &settings.style, &scheduler,
                        &table_job.recording));
    TRY(need_switches(&scheduler, SCHED_RECORDER));
    TRY(table_job_end(&table_job, call));
    warn_of_sched_flaws(call, &scheduler);
    return NULL;
}

const struct command sched_map = {
    .name = "sched map",
    .summary = "Which task is on each CPU, after every switch",
    .usage = "[OPTION]...",
    .description =
        "There is a column for each CPU. A task has a tag such as A0; . is an idle CPU, - a task\n"
        "that is left out, and * marks the CPU that switched.",
    .examples = "stethos sched map\n"
                "stethos sched map --compact --task-name nginx",
    .options = options,
    .run = run,
};

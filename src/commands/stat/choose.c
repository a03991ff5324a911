// From options to a plan: what is refused, and which events are counted.
#include "analysis/gate.h"
#include "commands/stat/settings.h"

#include "events/pmu.h"
#include "events/topdown.h"
#include "host/cpus.h"

#include <unistd.h>

#include <math.h>

enum {
    USUAL_COMPARED_RUNS = 10
};

// What each further -d adds.
static const char *const details[] = {
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
};

static struct error *check_combination(const struct stat_settings *settings, char *const *operands)
{
    const struct target_request *target = &settings->target;
    const struct display *display = &settings->display;
    enum count_place place = display->layout.place;
    bool tasks = target_chooses_tasks(target);
    bool cpus = !tasks && (target->all_cpus || target->cpus || target->cgroups || !*operands);
    bool repeats = settings->runs != RUNS_UNSAID && settings->runs != 1,
         compare = settings->compare;
    bool has_late_option = false;
    for (char *const *operand = operands; *operand; operand++)
        has_late_option |= **operand == '-';
    // clang-format off
    const struct {
        bool holds;
        const char *cause, *remedy;
    } mistakes[] = {
        {compare && has_late_option, "--compare found an option among its commands",
         "Options go first, and each command in quotes: stethos stat -e EVENT --compare 'CMD A' 'CMD B'"},
        {compare && (!operands[0] || !operands[1]), "--compare needs two commands or more",
         "Quote each one: stethos stat -r 10 --compare 'CMD A' 'CMD B'"},
        {!compare && !isnan(settings->fail_above), "--fail-above judges a comparison", "Add --compare."},
        {settings->timeout && !isnan(settings->fail_above), "a gate cannot judge runs that --timeout cuts short",
         "Leave it out, or run all of it under timeout(1)."},
        {compare && settings->runs == 1, "one run cannot show how much runs vary", "Use -r 2 or more."},
        {compare && (settings->interval || place || settings->records || display->style.only_figures ||
                     display->style.each_run || settings->metric_names.count || settings->topdown),
         "--compare compares plain totals",
         "Leave out -I, -A, --per-*, -M, --topdown, --metric-only, --table and 'record'."},
        {repeats && settings->records, "'stat record' keeps one run", "Leave out -r."},
        {repeats && !*operands && !settings->timeout && !settings->most_intervals,
         "-r has nothing to repeat", "Give a command, or --timeout."},
        {display->style.each_run && !repeats, "--table lists the runs of -r", "Add -r N."},
        {settings->most_intervals && !settings->interval, "--interval-count needs -I", "Add -I MS."},
        {display->clear_screen && !settings->interval, "--interval-clear needs -I", "Add -I MS."},
        {settings->append && !settings->output && settings->log_fd == STDERR_FILENO,
         "--append needs a file", "Add -o FILE."},
        {settings->append && settings->records, "a recording cannot be appended to",
         "Leave out --append."},
        {settings->output && settings->log_fd != STDERR_FILENO && !settings->records,
         "-o cannot be combined with --log-fd", "Choose one."},
        {settings->each_cgroup && display->style.only_figures, "the grid has no column for cgroups",
         "Leave out --metric-only."},
        {settings->all_user && settings->all_kernel, "--all-user and --all-kernel leave nothing",
         "Choose one."},
        {settings->no_events && (settings->events.count || settings->detail ||
                                 settings->metric_names.count || settings->topdown || settings->records),
         "-n counts no events", "Leave out -n, or -e, -d, -M, --topdown and 'record'."},
        {place == PLACE_THREAD && (cpus ? target->cpus || target->cgroups : !tasks),
         "--per-thread is for threads that already run", "Choose them with -p, -t, --tree, -u or -a."},
        {place && place != PLACE_THREAD && !cpus, "counts by CPU, core or socket need whole CPUs",
         "Use -a or -C. To tell core types apart, use --no-merge."},
    };
    // clang-format on
    for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++)
        if (mistakes[i].holds)
            return error_remedy(error_new("%s", mistakes[i].cause), "%s", mistakes[i].remedy);
    return NULL;
}

struct error *stat_check(struct stat_settings *settings, char *const *operands)
{
    if (settings->each_cgroup && settings->target.cgroups)
        return error_remedy(error_new("-G cannot be combined with --for-each-cgroup"),
                            "Choose one.");
    settings->target.cgroups = settings->target.cgroups ?: settings->each_cgroup;
    TRY(check_combination(settings, operands));
    settings->until_settled = settings->runs == RUNS_UNSAID && !isnan(settings->fail_above);
    if (settings->until_settled)
        settings->runs = GATE_RUNS_MAX;
    if (settings->runs == RUNS_UNSAID)
        settings->runs = settings->compare ? USUAL_COMPARED_RUNS : 1;
    struct target_request *target = &settings->target;
    struct display *display = &settings->display;
    display->style.repeated = settings->runs != 1 && !settings->interval;
    if (display->layout.place == PLACE_THREAD && !target_chooses_tasks(target)) {
        target->every_thread = display->layout.busiest_first = true;
        target->all_cpus = false;
    }
    return NULL;
}

static struct error *add_defaults(struct event_list *events, const char *names)
{
    TRY(event_list_parse(events, names));
    for (size_t i = events->latest; i < events->count; i++)
        events->items[i].is_default = true;
    return NULL;
}

static struct error *add_default_set(struct event_list *events, const struct target *target)
{
    static const char *const if_offered[] = {"stalled-cycles-frontend", "stalled-cycles-backend"};
    TRY(add_defaults(events, target->kind == TARGET_CPUS ? "cpu-clock" : "task-clock"));
    TRY(add_defaults(events, "context-switches,cpu-migrations,page-faults,cycles"));
    scoped(pmu_list_free) struct pmu_list pmus = {0};
    pmu_list_read_cores(&pmus);
    for (size_t i = 0; i < ARRAY_SIZE(if_offered) && pmus.cores; i++)
        if (pmu_has_alias(pmus.items, if_offered[i]))
            TRY(add_defaults(events, if_offered[i]));
    return add_defaults(events, "instructions,branches,branch-misses");
}

static struct error *check_terms(const struct event *event, struct notes *notes)
{
    const struct event_terms *terms = &event->terms;
    const char *sampling = terms->call_graph    ? "call-graph"
                           : terms->stack_size  ? "stack-size"
                           : terms->max_stack   ? "max-stack"
                           : terms->frequency   ? "freq"
                           : terms->branch_type ? "branch_type"
                           : terms->time        ? "time"
                           : terms->overwrite   ? "overwrite"
                                                : NULL;
    if (sampling)
        return error_remedy(error_new("%s: the term '%s' is for sampling", event->name, sampling),
                            "Leave it out, or use 'stethos record'.");
    if (terms->period)
        note_warning(notes, "%s: a period makes no difference to a count", event->name);
    return NULL;
}

static void repeat_for_each_cgroup(struct stat_settings *settings, const struct target *target)
{
    struct event_list *events = &settings->events;
    scoped(event_list_free) struct event_list once = *events;
    autovec metric_uses uses = settings->metrics.uses;
    *events = (struct event_list){0};
    settings->metrics.uses = (metric_uses){0};
    vec_each (cgroup, &target->cgroups) {
        vec_each (use, &uses)
            vec_push(&settings->metrics.uses, *use)->first_family += events->families;
        event_list_append(events, &once);
        for (size_t i = events->count - once.count; i < events->count; i++)
            events->items[i].cgroup = xstrdup(cgroup->name);
    }
}

static bool has_whole_cores(const int_vec *chosen)
{
    autovec int_vec online = {0};
    cpus_online(&online);
    scoped(map_deinit) struct map is_chosen = {0}; // by core
    vec_each (cpu, &online) {
        struct cpu_place at = cpu_place_of(*cpu);
        u32 has = int_vec_has(chosen, *cpu);
        if (map_intern(&is_chosen, pair_key((u32)at.socket << 16 | (u16)at.die, at.core), has) !=
            has)
            return false;
    }
    return true;
}

static struct error *check_topdown(const struct stat_settings *settings,
                                   const struct target *target)
{
    bool needs_cores = false;
    vec_each (use, &settings->metrics.uses)
        vec_each (event, &settings->events)
            needs_cores |= event->family == use->first_family && topdown_counts_whole_core(event);
    if (!needs_cores)
        return NULL;
    const char *remedy =
        target->kind != TARGET_CPUS || target->cgroups.count
            ? "Use -a, or pin the program to a core with taskset and name both its CPUs with -C."
        : settings->display.layout.place == PLACE_CPU ? "Use --per-core in place of -A."
        : !has_whole_cores(&target->cpus) ? "Give -C both CPUs of each core: 'lscpu -e' shows them."
                                          : NULL;
    return remedy ? error_remedy(error_new("on this CPU, top-down figures hold only for a whole "
                                           "core, with both of its threads"),
                                 "%s", remedy)
                  : NULL;
}

// Events are about to move, and -G names their cgroups by the order in which they were given.
static void settle_cgroups(struct event_list *events, const struct target *target)
{
    vec_each (event, events)
        if (target->cgroups.count > 1 && event->family < target->cgroups.count &&
            *target->cgroups.items[event->family].name)
            event->cgroup = xstrdup(target->cgroups.items[event->family].name);
}

struct error *stat_choose_events(struct stat_settings *settings, const struct target *target,
                                 struct notes *notes)
{
    struct event_list *events = &settings->events;
    if (settings->topdown_level > 1 && !settings->topdown)
        return error_status(error_new("--td-level needs --topdown"), STATUS_USAGE);
    if (settings->metrics_directory && !settings->metric_names.count && !settings->topdown)
        return error_status(error_new("--metrics-dir needs -M or --topdown"), STATUS_USAGE);
    if (settings->metrics_directory) {
        TRY(metric_files_read(&settings->metrics.files, settings->metrics_directory));
        settings->metrics.targets_cpus = target->kind == TARGET_CPUS;
        settings->metrics.has_whole_cores =
            target->kind == TARGET_CPUS && !target->cgroups.count && has_whole_cores(&target->cpus);
    }
    vec_each (name, &settings->metric_names)
        TRY(metrics_add(&settings->metrics, events, *name));
    if (settings->topdown) {
        settings->display.style.only_figures |= !events->count && !settings->each_cgroup;
        TRY(metrics_add_topdown(&settings->metrics, events, settings->topdown_level ?: 1));
    }
    if (!events->count && !settings->no_events)
        TRY(add_default_set(events, target));
    for (size_t i = 0; i < MIN((size_t)settings->detail, ARRAY_SIZE(details)); i++)
        TRY(add_defaults(events, details[i]));

    vec_each (event, events) {
        TRY(check_terms(event, notes));
        if (settings->all_user || settings->all_kernel) {
            event->attr.exclude_kernel = settings->all_user;
            event->attr.exclude_user = settings->all_kernel;
        }
    }
    TRY(check_topdown(settings, target));
    if (!settings->each_cgroup)
        settle_cgroups(events, target);
    TRY(topdown_group_events(events));
    if (settings->each_cgroup)
        repeat_for_each_cgroup(settings, target);
    return NULL;
}

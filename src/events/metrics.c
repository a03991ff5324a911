#include "events/metrics.h"

#include "base/suggest.h"
#include "events/generic.h"
#include "events/metric_names.h"
#include "events/pmu.h"

#include <assert.h>
#include <strings.h>

// Since Ice Lake the kernel gives the four shares directly, in a group that `slots` must lead.
// Efficiency cores have them as ordinary events. Older cores have what they are made from.
#define SHARES "topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound"
#define PARTS                                                                               \
    "topdown-total-slots,topdown-slots-issued,topdown-slots-retired,topdown-fetch-bubbles," \
    "topdown-recovery-bubbles"

// clang-format off
#define TOPDOWN(name, of_slots, of_shares, of_parts, description)                     \
    {name, TOPDOWN_GROUP, "slots," SHARES, of_slots, "b+c+d+e", 100, "%", description}, \
    {name, TOPDOWN_GROUP, SHARES, of_shares, "a+b+c+d", 100, "%", description},         \
    {name, TOPDOWN_GROUP, PARTS, of_parts, "a", 100, "%", description}

const struct metric metrics[] = {
    {"IPC", "Pipeline", "instructions,cycles", "a", "b", 1, NULL, "Instructions a cycle"},
    {"CPI", "Pipeline", "instructions,cycles", "b", "a", 1, NULL, "Cycles an instruction"},
    {"GHz", "Pipeline", "cycles,task-clock", "a", "b", 1e-6, NULL, "Clock rate while running"},
    {"branch_miss_rate", "Branches", "branch-misses,branches", "a", "b", 100, "%",
     "Share of branches that were mispredicted"},
    {"branch_mpki", "Branches", "branch-misses,instructions", "a", "b", 1000, NULL,
     "Mispredicted branches in a thousand instructions"},
    {"cache_miss_rate", "Memory", "cache-misses,cache-references", "a", "b", 100, "%",
     "Share of cache references that missed"},
    {"cache_mpki", "Memory", "cache-misses,instructions", "a", "b", 1000, NULL,
     "Cache misses in a thousand instructions"},
    {"l1d_miss_rate", "Memory", "L1-dcache-load-misses,L1-dcache-loads", "a", "b", 100, "%",
     "Share of loads that missed the level 1 data cache"},
    {"llc_miss_rate", "Memory", "LLC-load-misses,LLC-loads", "a", "b", 100, "%",
     "Share of last-level cache loads that missed"},
    {"dtlb_mpki", "Memory", "dTLB-load-misses,instructions", "a", "b", 1000, NULL,
     "Data TLB misses in a thousand instructions"},
    {"CPUs_utilized", "System", "task-clock", "a", "t", 1e-3, NULL,
     "CPU time over elapsed time"},
    {"kernel_share", "System", "system_time,user_time", "a", "a+b", 100, "%",
     "Share of CPU time spent in the kernel"},
    {"faults_per_second", "System", "page-faults", "a", "t", 1, NULL,
     "Page faults in a second of elapsed time"},
    {"switches_per_second", "System", "context-switches", "a", "t", 1, NULL,
     "Context switches in a second of elapsed time"},
    // By the names that perf has for the figures of its default set.
    {"cs_per_second", "Default", "context-switches,task-clock", "a", "b", 1000, NULL,
     "Context switches in a second of CPU time"},
    {"migrations_per_second", "Default", "cpu-migrations,task-clock", "a", "b", 1000, NULL,
     "Moves to another CPU in a second of CPU time"},
    {"page_faults_per_second", "Default", "page-faults,task-clock", "a", "b", 1000, NULL,
     "Page faults in a second of CPU time"},
    {"insn_per_cycle", "Default", "instructions,cycles", "a", "b", 1, NULL, "The same as IPC"},
    {"cycles_frequency", "Default", "cycles,task-clock", "a", "b", 1e-6, NULL, "The same as GHz"},
    {"branch_frequency", "Default", "branches,task-clock", "a", "b", 1e-3, NULL,
     "Millions of branches in a second of CPU time"},
    TOPDOWN("tma_retiring", "b", "a", "c", "Share of issue slots that did useful work"),
    TOPDOWN("tma_bad_speculation", "c", "b", "b-c+e", "Share of issue slots lost to wrong guesses"),
    TOPDOWN("tma_frontend_bound", "d", "c", "d", "Share of issue slots that had nothing to issue"),
    TOPDOWN("tma_backend_bound", "e", "d", "a-b-d-e",
            "Share of issue slots that waited for memory or an execution unit"),
    {0},
};
// clang-format on

static bool is_named_here(const struct pmu_list *pmus, const char *name)
{
    struct generic_event generic;
    bool found = generic_event_find(name, &generic);
    for (size_t i = 0; i < pmus->cores && !found; i++)
        found = pmu_has_alias(&pmus->items[i], name);
    return found;
}

bool metric_is_offered(const struct metric *metric)
{
    scoped(pmu_list_free) struct pmu_list pmus = {0};
    scoped(string_vec_free) string_vec names = {0};
    pmu_list_read_cores(&pmus);
    string_vec_split(&names, metric->events, ",");
    vec_each (name, &names)
        if (!is_named_here(&pmus, *name))
            return false;
    return true;
}

void metric_choice_deinit(struct metric_choice *choice)
{
    vec_free(&choice->uses);
    metric_files_deinit(&choice->files);
    arena_deinit(&choice->arena);
}

static void keep_formula(struct metric_use *use, struct arena *arena,
                         const struct formula_builder *formula)
{
    use->step_count = formula->steps.count;
    use->steps = arena_copy(arena, formula->steps.items, use->step_count * sizeof *use->steps);
}

// A metric's events form a group, so that they count over the same moments.
static struct error *add_use(struct metric_choice *choice, struct event_list *events,
                             struct metric_use added)
{
    added.first_family = events->families;
    vec_each (use, &choice->uses) {
        if (streq(use->name, added.name))
            return NULL;
        if (streq(use->events, added.events))
            added.first_family = use->first_family;
    }
    vec_push(&choice->uses, added);
    if (added.first_family != events->families)
        return NULL;
    autofree char *group = xasprintf("{%s}:W", added.events);
    TRY(event_list_parse(events, group));
    return events->families - added.first_family == added.family_count
               ? NULL
               : error_new("one of its names stands for several events");
}

// ---- Our own

static struct error *resolve_letter(struct formula_builder *builder, const char *function,
                                    const char *name, u32 *step)
{
    *step = formula_operand(builder, *name == 't' ? 0 : *name - 'a' + 1);
    return NULL;
}

struct metric_use metric_use_of(const struct metric *metric, struct arena *arena)
{
    struct metric_use use = {metric->name,
                             metric->events,
                             .family_count = 1,
                             .beside = *metric->above - 'a',
                             .factor = metric->factor,
                             .is_percentage = metric->unit != NULL};
    for (const char *at = metric->events; *at; at++)
        use.family_count += *at == ',';
    autofree char *text = xasprintf("(%s) / (%s)", metric->above, metric->below);
    struct formula_builder formula = {resolve_letter};
    bool parsed = succeeded(formula_parse(&formula, text, &(u32){0}));
    assert(parsed);
    keep_formula(&use, arena, &formula);
    vec_free(&formula.steps);
    return use;
}

// ---- A vendor's

// Numbers the events that the pruned formula still has, and lists them.
static void list_operands(struct metric_compiler *compiler, struct metric_use *use,
                          struct buffer *list)
{
    scoped(map_deinit) struct map numbers = {0};
    vec_each (step, &compiler->builder.steps) {
        if (step->operation != STEP_OPERAND)
            continue;
        const char *event = interned(&compiler->events, step->left);
        bool is_time = streq(event, "duration_time");
        step->left = is_time ? 0 : map_intern(&numbers, step->left, use->family_count + 1);
        if (step->left > use->family_count)
            put_format(list, "%s%s", use->family_count++ ? "," : "", event);
    }
    if (!use->family_count) // it needs a row to stand beside
        put_text(list, "duration_time");
    use->family_count = MAX(use->family_count, 1);
}

static struct error *add_listed(struct metric_choice *choice, struct event_list *events,
                                const struct listed_metric *metric)
{
    scoped(metric_compiler_deinit) struct metric_compiler compiler = {
        &choice->files, choice->has_whole_cores, choice->targets_cpus};
    TRY(metric_compile(&compiler, metric));
    char *unit;
    double factor = strtod(metric->scale, &unit);
    bool is_hybrid = starts_with(metric->pmu, "cpu_"), is_percentage = *unit == '%';
    struct metric_use use = {arena_format(&choice->arena, "%s%s%s%s%s", is_percentage ? "" : unit,
                                          *unit && !is_percentage ? " " : "",
                                          is_hybrid ? metric->pmu : "", is_hybrid ? "/" : "",
                                          metric->name),
                             .factor = unit == metric->scale ? 1 : factor,
                             .is_percentage = is_percentage, .takes_raw_counts = true};
    autobuffer struct buffer list = {0};
    list_operands(&compiler, &use, &list);
    use.events = arena_strdup(&choice->arena, buffer_string(&list));
    keep_formula(&use, &choice->arena, &compiler.builder);
    return add_use(choice, events, use);
}

static struct error *add_all_listed(struct metric_choice *choice, struct event_list *events,
                                    const char *name, bool *known)
{
    vec_each (metric, &choice->files.metrics) {
        if (strcasecmp(name, metric->name) != 0 && !metric_is_in_group(metric, name))
            continue;
        *known = true;
        struct error *error = add_listed(choice, events, metric);
        TRY(error ? error_context(error, "the metric %s", metric->name) : NULL);
    }
    return NULL;
}

// ---- Choosing

static struct error *no_such_metric(const struct metric_choice *choice, const char *name)
{
    struct suggestions near = {.typed = name};
    for (const struct metric *metric = metrics; metric->name; metric++) {
        suggest(&near, metric->name);
        suggest(&near, metric->group);
    }
    vec_each (metric, &choice->files.metrics)
        suggest(&near, metric->name);
    struct error *error = error_suggest(error_new("there is no metric '%s'", name), &near, "");
    return error_remedy(error,
                        "'stethos list metric' shows ours, and --metrics-dir adds a vendor's.");
}

struct error *metrics_add(struct metric_choice *choice, struct event_list *events, const char *name)
{
    bool known = false, offered = false;
    TRY(add_all_listed(choice, events, name, &known));
    if (known)
        return NULL;
    for (const struct metric *metric = metrics; metric->name; metric++) {
        if (strcasecmp(name, metric->name) != 0 && strcasecmp(name, metric->group) != 0)
            continue;
        known = true;
        if (metric_is_offered(metric)) {
            offered = true;
            TRY(add_use(choice, events, metric_use_of(metric, &choice->arena)));
        }
    }
    if (!known)
        return no_such_metric(choice, name);
    return offered
               ? NULL
               : error_remedy(error_new("this machine's PMU does not offer the top-down events"),
                              "Intel cores have them, outside most virtual machines. Elsewhere, "
                              "-M Pipeline,Branches,Memory comes nearest.");
}

// AMD calls its groups PipelineL1 and PipelineL2.
struct error *metrics_add_topdown(struct metric_choice *choice, struct event_list *events,
                                  int level)
{
    for (int each = 1; each <= level; each++) {
        autofree char *intel = xasprintf("TopdownL%d", each), *amd = xasprintf("PipelineL%d", each);
        bool known = false;
        TRY(add_all_listed(choice, events, intel, &known));
        TRY(known ? NULL : add_all_listed(choice, events, amd, &known));
        if (!known && level > 1)
            return error_remedy(
                error_new("level %d takes a vendor's metrics", level),
                "Name a directory that has TopdownL%d or PipelineL%d with --metrics-dir.", level,
                level);
        TRY(known ? NULL : metrics_add(choice, events, TOPDOWN_GROUP));
    }
    return NULL;
}

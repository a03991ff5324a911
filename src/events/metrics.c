#include "events/metrics.h"

#include "base/suggest.h"
#include "events/generic.h"
#include "events/pmu.h"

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
    {"CPUs_utilized", "System", "task-clock", "a", "t", 1e6, NULL,
     "CPU time over elapsed time"},
    {"kernel_share", "System", "system_time,user_time", "a", "a+b", 100, "%",
     "Share of CPU time spent in the kernel"},
    {"faults_per_second", "System", "page-faults", "a", "t", 1e9, NULL,
     "Page faults in a second of elapsed time"},
    {"switches_per_second", "System", "context-switches", "a", "t", 1e9, NULL,
     "Context switches in a second of elapsed time"},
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
    for (size_t i = 0; i < pmus->cores && !found; i++) {
        scoped(pmu_alias_free) struct pmu_alias alias = {0};
        found = pmu_alias_find(&pmus->items[i], name, &alias);
    }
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

// A metric's events form a group, so that they count over the same moments.
static struct error *add_metric(metric_uses *uses, struct event_list *events,
                                const struct metric *metric)
{
    struct metric_use added = {metric, events->families};
    vec_each (use, uses) {
        if (streq(use->metric->name, metric->name))
            return NULL;
        if (streq(use->metric->events, metric->events))
            added.first_family = use->first_family;
    }
    vec_push(uses, added);
    autofree char *group = xasprintf("{%s}:W", metric->events);
    return added.first_family == events->families ? event_list_parse(events, group) : NULL;
}

static struct error *no_such_metric(const char *name)
{
    struct suggestions near = {.typed = name};
    for (const struct metric *metric = metrics; metric->name; metric++) {
        suggest(&near, metric->name);
        suggest(&near, metric->group);
    }
    struct error *error = error_suggest(error_new("there is no metric '%s'", name), &near, "");
    return error_remedy(error, "'stethos list metric' shows them.");
}

struct error *metrics_add(metric_uses *uses, struct event_list *events, const char *name)
{
    bool known = false, offered = false;
    for (const struct metric *metric = metrics; metric->name; metric++) {
        if (strcasecmp(name, metric->name) != 0 && strcasecmp(name, metric->group) != 0)
            continue;
        known = true;
        if (metric_is_offered(metric)) {
            offered = true;
            TRY(add_metric(uses, events, metric));
        }
    }
    if (!known)
        return no_such_metric(name);
    return offered
               ? NULL
               : error_remedy(error_new("this machine's PMU does not offer the top-down events"),
                              "Intel cores have them, outside most virtual machines. Elsewhere, "
                              "-M Pipeline,Branches,Memory comes nearest.");
}

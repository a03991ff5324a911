#include "events/memory.h"

#include "base/file.h"
#include "events/pmu.h"

static void add_intel_events(string_vec *events, const struct pmu *pmu, unsigned operations,
                             u64 least_latency)
{
    // A virtual machine may have the events but not the precise sampling that gives addresses.
    if (read_number(1, "%s/caps/max_precise", pmu->directory) == 0)
        return;
    autofree char *loads = xasprintf("%s/mem-loads,ldlat=%" PRIu64 "/", pmu->name, least_latency);
    // Some cores tell where a load was served only if this other event leads its group.
    if (operations & MEMORY_LOADS && pmu_has_alias(pmu, "mem-loads"))
        vec_push(events, pmu_has_alias(pmu, "mem-loads-aux")
                             ? xasprintf("{%s/mem-loads-aux/,%s}:P", pmu->name, loads)
                             : xasprintf("%sP", loads));
    if (operations & MEMORY_STORES && pmu_has_alias(pmu, "mem-stores"))
        vec_push(events, xasprintf("%s/mem-stores/P", pmu->name));
}

void memory_events(string_vec *events, unsigned operations, u64 least_latency)
{
    scoped(pmu_list_free) struct pmu_list pmus = {0};
    pmu_list_read(&pmus);
    vec_each (pmu, &pmus) {
        if (pmu->is_core)
            add_intel_events(events, pmu, operations, least_latency);
        else if (streq(pmu->name, "ibs_op"))
            vec_push(events, xstrdup(AMD_MEMORY_EVENT));
    }
}

#include "events/metric_names.h"

#include "base/file.h"
#include "base/parse.h"
#include "events/pmu.h"
#include "host/cpus.h"
#include "host/sysfs.h"

#include <math.h>

// ---- Facts

// How many distinct packages, dies or cores the online CPUs are in.
static size_t count_places(bool dies, bool cores)
{
    autovec int_vec cpus = {0};
    cpus_online(&cpus);
    scoped(map_deinit) struct map places = {0};
    vec_each (cpu, &cpus) {
        struct cpu_place at = cpu_place_of(*cpu);
        map_set(&places,
                pair_key((u32)at.socket << 16 | (dies ? (u16)at.die : 0), cores ? at.core : 0), 0);
    }
    return places.count;
}

static double core_slots(void)
{
    scoped(pmu_list_free) struct pmu_list pmus = {0};
    pmu_list_read_cores(&pmus);
    autofree char *text = pmus.count ? read_text("%s/caps/slots", pmus.items[0].directory) : NULL;
    return text ? strtod(text, NULL) : NAN;
}

static double fact_named(const struct metric_compiler *compiler, const char *name)
{
    autovec int_vec online = {0};
    cpus_online(&online);
    bool has_smt = count_places(true, true) < online.count;
    autofree char *nfit = xasprintf("%s/firmware/acpi/tables/NFIT", sysfs_root());
    const struct {
        const char *name;
        double value;
    } facts[] = {
        {"#smt_on", has_smt},
        {"#core_wide", !has_smt || compiler->has_whole_cores},
        {"#target_cpu", compiler->targets_cpus},
        {"#num_cpus", cpus_present()},
        {"#num_cpus_online", (double)online.count},
        {"#num_cores", (double)count_places(true, true)},
        {"#num_dies", (double)count_places(true, false)},
        {"#num_packages", (double)count_places(false, false)},
        {"#has_pmem", stat(nfit, &(struct stat){0}) == 0},
        {"#slots", core_slots()},
    };
    for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
        if (strcasecmp(name, facts[i].name) == 0)
            return facts[i].value;
    return NAN;
}

// Whether this is the Arm core that `wanted` identifies, in that revision or a later one.
static struct error *compare_core(const char *wanted, bool *matches)
{
    enum {
        REVISION_BITS = 0xf0000f // the major and the minor number
    };
    autofree char *text =
        read_text("%s/devices/system/cpu/cpu0/regs/identification/midr_el1", sysfs_root());
    u64 least, own = text ? strtoull(text, NULL, 16) : 0;
    if (!own || !parse_u64(wanted, &least))
        return error_new("it asks whether this is the Arm core %s, which is not known", wanted);
    *matches = (own | REVISION_BITS) == (least | REVISION_BITS) && own >= least;
    return NULL;
}

// ---- Events

// "EVENT:k", "PMU/EVENT,cmask=1/k" or "EVENT/cmask=1/k" as -e takes it. The caller frees it.
static char *spell_event(const struct metric_compiler *compiler, const char *written)
{
    const char *slash = strchr(written, '/'), *start = slash ? slash + 1 : written;
    autofree char *named_pmu = xstrndup(written, slash ? slash - written : 0);
    if (*named_pmu && listed_event(compiler->files, named_pmu, compiler->pmu)) {
        autofree char *usual = xasprintf("/%s,%s", named_pmu, start);
        return spell_event(compiler, usual);
    }
    autofree char *name = xstrndup(start, strcspn(start, slash ? ",/" : ":"));
    const char *rest = start + strlen(name), *pmu = *named_pmu ? named_pmu : compiler->pmu;
    int extra = slash ? (int)strcspn(rest, "/") : 0;
    const char *modifiers = rest + extra + (rest[extra] != '\0');
    const struct listed_event *event = listed_event(compiler->files, name, pmu);
    if (strcasecmp(name, "topdown.slots") == 0) // the kernel's name, which leads its group
        return *pmu ? xasprintf("%s/slots/%s", pmu, modifiers) : xasprintf("slots%s", rest);
    if (!event)
        return xstrdup(written);
    scoped(pmu_list_free) struct pmu_list cores = {0};
    pmu_list_read_cores(&cores);
    pmu = *event->pmu ? event->pmu : cores.count ? cores.items[0].name : "cpu";
    return xasprintf("%s/%s%.*s,name='%s%.*s%s%s'/%s", pmu, event->terms, extra, rest, event->name,
                     extra, rest, *modifiers ? ":" : "", modifiers, modifiers);
}

// How many PMUs count it: an uncore has one for each of its boxes.
static size_t count_sources(const char *event)
{
    scoped(event_list_free) struct event_list events = {0};
    return succeeded(event_list_parse(&events, event)) ? events.count : 0;
}

static struct error *resolve_metric(struct metric_compiler *compiler,
                                    const struct listed_metric *metric, u32 *step)
{
    if ((*step = map_get(&compiler->step_of_metric, (uintptr_t)metric)) != NO_ID)
        return NULL;
    TRY(formula_parse(&compiler->builder, metric->formula, step));
    map_set(&compiler->step_of_metric, (uintptr_t)metric, *step);
    return NULL;
}

static struct error *resolve(struct formula_builder *builder, const char *function,
                             const char *name, u32 *step)
{
    struct metric_compiler *compiler = container_of(builder, struct metric_compiler, builder);
    if (*name == '#') {
        double value = fact_named(compiler, name);
        *step = formula_number(builder, value);
        return isnan(value) ? error_new("%s is not known here", name) : NULL;
    }
    if (function && streq(function, "strcmp_cpuid_str")) {
        bool matches = false;
        TRY(compare_core(name, &matches));
        *step = formula_number(builder, matches);
        return NULL;
    }
    const struct listed_metric *metric = listed_metric(compiler->files, name, compiler->pmu);
    if (metric && !function)
        return resolve_metric(compiler, metric, step);
    autofree char *event = spell_event(compiler, name);
    if (!function)
        *step = formula_operand(builder, intern(&compiler->events, event));
    else if (streq(function, "has_event"))
        *step = formula_number(builder, count_sources(event) > 0);
    else if (streq(function, "source_count"))
        *step = formula_number(builder, (double)count_sources(event));
    else
        return error_new("the function %s is not supported", function);
    return NULL;
}

struct error *metric_compile(struct metric_compiler *compiler, const struct listed_metric *metric)
{
    compiler->builder.resolve = resolve;
    compiler->pmu = metric->pmu;
    u32 result;
    TRY(resolve_metric(compiler, metric, &result));
    formula_prune(&compiler->builder, result);
    return NULL;
}

void metric_compiler_deinit(struct metric_compiler *compiler)
{
    vec_free(&compiler->builder.steps);
    interner_deinit(&compiler->events);
    map_deinit(&compiler->step_of_metric);
}

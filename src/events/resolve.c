// Finds what an event's name stands for. The kinds are tried from the cheapest to the dearest.
#include "base/file.h"
#include "base/parse.h"
#include "events/generic.h"
#include "events/grammar.h"
#include "events/vendor.h"
#include "host/permissions.h"
#include "host/tracefs.h"

#include <errno.h>

// Each of these appends the events of its own kind that the phrase names, if any.
typedef struct error *resolver(struct parser *parser, const struct phrase *phrase);
typedef VEC(const struct pmu *) pmu_choice;

static struct event *add_event(struct parser *parser, const struct phrase *phrase)
{
    autofree char *written = xstrndup(phrase->at, phrase->end - phrase->at);
    struct event *event = event_list_add(parser->list, written);
    event->attr.exclude_guest = 1;
    return event;
}

// "cycles:u" on cpu_atom is "cpu_atom/cycles/u"; "imc/reads/" on one box is "uncore_imc_0/reads/".
static char *name_on(const struct pmu *pmu, const struct phrase *phrase)
{
    const char *rest = phrase->at + strlen(phrase->what);
    int modifiers = (int)(phrase->end - phrase->modifiers);
    if (pmu_matches(pmu, phrase->what))
        return xasprintf("%s%.*s", pmu->name, (int)(phrase->end - rest), rest);
    if (phrase->terms.count)
        return xasprintf("%s/%s,%.*s", pmu->name, phrase->what, (int)(phrase->end - rest - 1),
                         rest + 1);
    return xasprintf("%s/%s/%.*s", pmu->name, phrase->what, modifiers, phrase->modifiers);
}

// Adds the event for one of the chosen PMUs, which must be taken in order.
static struct event *add_on_pmu(struct parser *parser, const struct phrase *phrase,
                                const pmu_choice *chosen, const struct pmu *pmu)
{
    struct event *event = add_event(parser, phrase);
    event->attr.type = pmu->type;
    event->pmu = xstrdup(pmu->name);
    event->hybrid = pmu->is_hybrid;
    event->uncore = !pmu->is_core && pmu->cpus.count;
    if (event->hybrid || event->uncore)
        vec_each (cpu, &pmu->cpus)
            vec_push(&event->cpus, *cpu);
    if (chosen->count > 1) {
        event->family_name = event->name;
        event->name = name_on(pmu, phrase);
    }
    if (pmu != chosen->items[0]) {
        event->family = event[-1].family;
        parser->list->families--;
    }
    return event;
}

// Arm kernels before 6.6 have several core PMUs, but cannot be told which is to count an event.
static bool kernel_chooses_core(const struct pmu_list *cores)
{
    vec_each (core, cores)
        if (perf_event_probe(PERF_TYPE_HARDWARE, (u64)core->type << PERF_PMU_TYPE_SHIFT) != ENOENT)
            return false;
    return perf_event_probe(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES) == 0;
}

// An event that any core has. A hybrid CPU counts it once for each core type.
static struct error *add_on_cores(struct parser *parser, const struct phrase *phrase, u32 type,
                                  u64 config)
{
    scoped(pmu_list_free) struct pmu_list pmus = {0};
    pmu_list_read_cores(&pmus);
    if (pmus.count <= 1 || (type != PERF_TYPE_RAW && kernel_chooses_core(&pmus))) {
        struct event *event = add_event(parser, phrase);
        event->attr.type = type;
        event->attr.config = config;
        const struct pmu *core = type == PERF_TYPE_RAW ? pmus.items : NULL;
        return terms_apply(parser, &phrase->terms, core, event);
    }
    autovec pmu_choice cores = {0};
    vec_each (pmu, &pmus)
        vec_push(&cores, pmu);
    vec_each (core, &cores) {
        struct event *event = add_on_pmu(parser, phrase, &cores, *core);
        event->attr.config = config;
        if (type != PERF_TYPE_RAW) {
            event->attr.type = type;
            event->attr.config |= (u64)(*core)->type << PERF_PMU_TYPE_SHIFT;
        }
        TRY(terms_apply(parser, &phrase->terms, type == PERF_TYPE_RAW ? *core : NULL, event));
    }
    return NULL;
}

static struct error *resolve_generic(struct parser *parser, const struct phrase *phrase)
{
    struct generic_event generic;
    if (!generic_event_find(phrase->what, &generic))
        return NULL;
    if (generic.type != PERF_TYPE_SOFTWARE)
        return add_on_cores(parser, phrase, generic.type, generic.config);
    struct event *event = add_event(parser, phrase);
    event->attr.type = generic.type;
    event->attr.config = generic.config;
    event->tool = generic.tool;
    event_set_time_unit(event);
    return terms_apply(parser, &phrase->terms, NULL, event);
}

static struct error *resolve_pmu(struct parser *parser, const struct phrase *phrase)
{
    if (!phrase->has_slashes)
        return NULL;
    autovec pmu_choice chosen = {0};
    const struct pmu_list *pmus = parser_pmus(parser);
    vec_each (pmu, pmus) {
        bool exact = streq(pmu->name, phrase->what);
        if (exact)
            chosen.count = 0;
        if (pmu_matches(pmu, phrase->what))
            vec_push(&chosen, pmu);
        if (exact)
            break;
    }
    vec_each (pmu, &chosen)
        TRY(terms_apply(parser, &phrase->terms, *pmu, add_on_pmu(parser, phrase, &chosen, *pmu)));
    return NULL;
}

// A PMU's event without the PMU, such as "slots": it is counted on each that has it.
static struct error *resolve_alias(struct parser *parser, const struct phrase *phrase)
{
    if (strchr(phrase->what, ':'))
        return NULL;
    autovec pmu_choice chosen = {0};
    const struct pmu_list *pmus = parser_pmus(parser);
    vec_each (pmu, pmus)
        if (pmu_has_alias(pmu, phrase->what))
            vec_push(&chosen, pmu);
    vec_each (pmu, &chosen) {
        scoped(pmu_alias_free) struct pmu_alias alias = {0};
        struct event *event = add_on_pmu(parser, phrase, &chosen, *pmu);
        struct error *error = pmu_alias_find(*pmu, phrase->what, &alias)
                                  ? alias_apply(&alias, &phrase->terms, *pmu, event)
                                  : NULL;
        if (error)
            return point_at(parser->text, phrase->at, error);
        TRY(terms_apply(parser, &phrase->terms, *pmu, event));
    }
    return NULL;
}

bool raw_code_parse(const char *name, u64 *code)
{
    if (*name != 'r')
        return false;
    const char *digits = name + (starts_with(name, "r0x") ? 3 : 1), *end = digits;
    *code = scan_hex(&end);
    return !*end && end > digits && end - digits <= 16;
}

static struct error *resolve_raw(struct parser *parser, const struct phrase *phrase)
{
    u64 code;
    return raw_code_parse(phrase->what, &code) ? add_on_cores(parser, phrase, PERF_TYPE_RAW, code)
                                               : NULL;
}

static struct error *resolve_memory(struct parser *parser, const struct phrase *phrase)
{
    if (!starts_with(phrase->what, "mem:"))
        return NULL;
    struct event *event = add_event(parser, phrase);
    TRY(breakpoint_parse(parser, phrase, &event->attr));
    return terms_apply(parser, &phrase->terms, NULL, event);
}

static struct error *resolve_tracepoint(struct parser *parser, const struct phrase *phrase)
{
    const char *colon = strchr(phrase->what, ':');
    if (!colon || !colon[1] || (!parser->tracefs && !succeeded(tracefs_find(&parser->tracefs))))
        return NULL;
    autofree char *system = xstrndup(phrase->what, colon - phrase->what);
    scoped(string_vec_free) string_vec names = {0};
    tracefs_match(parser->tracefs, system, colon + 1, &names);
    vec_each (name, &names) {
        struct event *event = event_list_add(parser->list, *name);
        event->system = xstrndup(*name, strcspn(*name, ":"));
        event->tracepoint = xstrdup(*name + strlen(event->system) + 1);
        i64 id = read_number(-1, "%s/events/%s/%s/id", parser->tracefs, event->system,
                             event->tracepoint);
        if (id < 0)
            return error_remedy(error_new("cannot read the id of %s in %s", *name, parser->tracefs),
                                "Run this with sudo.");
        event->attr.type = PERF_TYPE_TRACEPOINT;
        event->attr.config = id;
        event->attr.exclude_guest = 1;
        TRY(terms_apply(parser, &phrase->terms, NULL, event));
    }
    return NULL;
}

static struct error *resolve_vendor(struct parser *parser, const struct phrase *phrase)
{
    struct perf_event_attr attr = {.size = sizeof attr, .exclude_guest = 1};
    const char *objection;
    if (!vendor_event_encode(phrase->what, &attr, &objection))
        return NULL;
    autovec pmu_choice chosen = {0};
    const struct pmu_list *pmus = parser_pmus(parser);
    vec_each (pmu, pmus)
        if (pmu->type == attr.type && !chosen.count)
            vec_push(&chosen, pmu);
    const struct pmu *pmu = chosen.count ? chosen.items[0] : NULL;
    struct event *event =
        pmu ? add_on_pmu(parser, phrase, &chosen, pmu) : add_event(parser, phrase);
    event->attr = attr;
    event->levels_given = attr.exclude_user || attr.exclude_kernel;
    return terms_apply(parser, &phrase->terms, pmu, event);
}

struct error *resolve_phrase(struct parser *parser, const struct phrase *phrase)
{
    static resolver *const resolvers[] = {resolve_generic, resolve_memory, resolve_pmu,
                                          resolve_alias,   resolve_raw,    resolve_tracepoint,
                                          resolve_vendor};
    size_t before = parser->list->count;
    for (size_t i = 0; i < ARRAY_SIZE(resolvers); i++) {
        TRY(resolvers[i](parser, phrase));
        if (parser->list->count > before)
            return NULL;
    }
    return unknown_event(parser, phrase);
}

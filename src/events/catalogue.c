#include "events/catalogue.h"

#include "events/generic.h"
#include "events/metrics.h"
#include "events/pmu.h"
#include "events/vendor.h"
#include "host/permissions.h"
#include "host/refusal.h"
#include "host/tracefs.h"

#include <fnmatch.h>

static const struct {
    const char *word;
    enum entry_kind kind;
} kind_words[] = {
    {"hw", ENTRY_HARDWARE},
    {"hardware", ENTRY_HARDWARE},
    {"sw", ENTRY_SOFTWARE},
    {"sw", ENTRY_TOOL},
    {"software", ENTRY_SOFTWARE},
    {"software", ENTRY_TOOL},
    {"tool", ENTRY_TOOL},
    {"cache", ENTRY_CACHE},
    {"hwcache", ENTRY_CACHE},
    {"pmu", ENTRY_PMU},
    {"pmu", ENTRY_VENDOR},
    {"vendor", ENTRY_VENDOR},
    {"pfm", ENTRY_VENDOR},
    {"tracepoint", ENTRY_TRACEPOINT},
    {"metric", ENTRY_METRIC},
    {"metrics", ENTRY_METRIC},
    {"metricgroup", ENTRY_METRIC_GROUP},
    {"metricgroups", ENTRY_METRIC_GROUP},
};

struct event_survey {
    struct catalogue *catalogue;
    const struct catalogue_query *query;
    struct pmu_list pmus;
};

void catalogue_query_add(struct catalogue_query *query, const char *word)
{
    unsigned kinds = 0;
    for (size_t i = 0; i < ARRAY_SIZE(kind_words); i++)
        if (streq(word, kind_words[i].word))
            kinds |= 1U << kind_words[i].kind;
    query->kinds |= kinds;
    if (kinds)
        return;
    const char *before = strchr(word, ':') && *word != ':' ? "" : "*";
    const char *after = strchr(word, ':') && !ends_with(word, ":") ? "" : "*";
    vec_push(&query->patterns,
             strpbrk(word, "*?[") ? xstrdup(word) : xasprintf("%s%s%s", before, word, after));
}

static bool wants_all(const struct catalogue_query *query, enum entry_kind kind)
{
    return query->kinds & 1U << kind || (!query->kinds && !query->patterns.count);
}

static bool wants_some(const struct catalogue_query *query, enum entry_kind kind)
{
    bool some = wants_all(query, kind);
    vec_each (pattern, &query->patterns)
        some |= kind == ENTRY_TRACEPOINT || !strchr(*pattern, ':');
    return some;
}

// A PMU's event or a tracepoint also answers to the last part of its name.
static bool matches(const struct catalogue_query *query, const char *name)
{
    if (!name)
        return false;
    const char *last = name + strcspn(name, ":/");
    autofree char *bare = *last ? xstrndup(last + 1, strcspn(last + 1, "/")) : xstrdup(name);
    vec_each (pattern, &query->patterns)
        if (fnmatch(*pattern, name, FNM_CASEFOLD) == 0 ||
            fnmatch(*pattern, bare, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool is_wanted(const struct event_survey *survey, const struct catalogue_entry *entry)
{
    const struct catalogue_query *query = survey->query;
    return wants_all(query, entry->kind) ||
           (entry->kind != ENTRY_FORM &&
            (matches(query, entry->name) || matches(query, entry->alias) ||
             matches(query, entry->group)));
}

// Copies the entry and its strings, if it is wanted.
static void offer(struct event_survey *survey, struct catalogue_entry entry)
{
    if (!is_wanted(survey, &entry))
        return;
    const char **strings[] = {&entry.name,     &entry.description, &entry.pmu,
                              &entry.encoding, &entry.scale,       &entry.unit};
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
        if (*strings[i])
            *strings[i] = arena_strdup(&survey->catalogue->strings, *strings[i]);
    vec_push(&survey->catalogue->entries, entry);
}

// Where we may not ask the kernel, a core PMU is taken to have them all.
static bool cpu_has(const struct event_survey *survey, u32 type, u64 config)
{
    int number = perf_event_probe(type, config);
    return !number || (!refusal_means_unsupported(number) && survey->pmus.cores);
}

static void survey_generic(struct event_survey *survey)
{
    for (const struct generic_event *event = generic_events; event->name; event++) {
        bool hardware = event->type == PERF_TYPE_HARDWARE;
        struct catalogue_entry entry = {hardware      ? ENTRY_HARDWARE
                                        : event->tool ? ENTRY_TOOL
                                                      : ENTRY_SOFTWARE,
                                        event->name, event->alias,
                                        .description = event->description};
        if (is_wanted(survey, &entry) && (!hardware || cpu_has(survey, event->type, event->config)))
            offer(survey, entry);
    }
    autovec u64_vec configs = {0};
    cache_event_configs(&configs);
    vec_each (config, &configs) {
        autofree char *name = cache_event_name(*config),
                      *description = cache_event_description(*config);
        struct catalogue_entry entry = {ENTRY_CACHE, name, .description = description};
        if (is_wanted(survey, &entry) && cpu_has(survey, PERF_TYPE_HW_CACHE, *config))
            offer(survey, entry);
    }
}

static void survey_pmu(struct event_survey *survey, const struct pmu *pmu)
{
    scoped(string_vec_free) string_vec names = {0};
    pmu_alias_names(pmu, &names);
    vec_each (bare, &names) {
        scoped(pmu_alias_free) struct pmu_alias alias = {0};
        if (!pmu_alias_find(pmu, *bare, &alias))
            continue;
        autofree char *name = xasprintf("%s/%s/", pmu->name, *bare);
        autofree char *encoding = xasprintf("%s/%s/", pmu->name, alias.terms);
        offer(survey,
              (struct catalogue_entry){ENTRY_PMU, name, .pmu = pmu->name, .encoding = encoding,
                                       .scale = alias.scale, .unit = alias.unit});
    }
}

static void offer_vendor(void *survey, const char *pmu, const char *name, const char *description)
{
    offer(survey,
          (struct catalogue_entry){ENTRY_VENDOR, name, .description = description, .pmu = pmu});
}

static void survey_forms(struct event_survey *survey)
{
    offer(survey,
          (struct catalogue_entry){ENTRY_FORM, "rNNN",
                                   .description = "A core event by its code, in hexadecimal"});
    vec_each (pmu, &survey->pmus) {
        scoped(string_vec_free) string_vec terms = {0};
        autobuffer struct buffer form = {0};
        pmu_format_names(pmu, &terms);
        vec_each (term, &terms)
            put_format(&form, "%s%s=N", form.size ? "," : "", *term);
        autofree char *name = xasprintf("%s/%s/", pmu->name, buffer_string(&form));
        if (terms.count)
            offer(survey, (struct catalogue_entry){ENTRY_FORM, name, .pmu = pmu->name});
    }
    offer(survey,
          (struct catalogue_entry){ENTRY_FORM, "mem:ADDRESS[/LENGTH][:rwx]",
                                   .description = "A hardware breakpoint: accesses to an address"});
}

static struct error *survey_tracepoints(struct event_survey *survey)
{
    autofree char *tracefs = NULL;
    TRY(tracefs_find(&tracefs));
    scoped(string_vec_free) string_vec names = {0};
    tracefs_match(tracefs, "*", "*", &names);
    vec_each (name, &names) {
        struct catalogue_entry entry = {ENTRY_TRACEPOINT, .name = *name};
        if (survey->query->with_formats && is_wanted(survey, &entry))
            error_free(tracepoints_load(&survey->catalogue->tracepoints, tracefs, *name,
                                        &entry.tracepoint));
        offer(survey, entry);
    }
    return NULL;
}

static bool cpu_can_count(const struct event_survey *survey, const struct metric *metric)
{
    scoped(string_vec_free) string_vec names = {0};
    string_vec_split(&names, metric->events, ",");
    struct generic_event event;
    vec_each (name, &names)
        if (generic_event_find(*name, &event) && event.type != PERF_TYPE_SOFTWARE &&
            !cpu_has(survey, event.type, event.config))
            return false;
    return metric_is_offered(metric);
}

static void survey_metrics(struct event_survey *survey)
{
    const char *previous = "";
    for (const struct metric *metric = metrics; metric->name; metric++) {
        struct catalogue_entry entry = {ENTRY_METRIC, metric->name,
                                        .description = metric->description,
                                        .encoding = metric->events, .group = metric->group};
        if (!streq(metric->name, previous) && is_wanted(survey, &entry) &&
            cpu_can_count(survey, metric)) {
            offer(survey, entry);
            previous = metric->name;
        }
    }
}

static void survey_metric_groups(struct event_survey *survey)
{
    const char *previous = "";
    for (const struct metric *metric = metrics; metric->name; metric++)
        if (!streq(metric->group, previous) && cpu_can_count(survey, metric))
            offer(survey, (struct catalogue_entry){ENTRY_METRIC_GROUP, previous = metric->group});
}

struct error *catalogue_fill(struct catalogue *catalogue, const struct catalogue_query *query,
                             struct notes *notes)
{
    struct event_survey survey = {catalogue, query, {0}};
    pmu_list_read(&survey.pmus);
    survey_generic(&survey);
    if (wants_some(query, ENTRY_PMU))
        vec_each (pmu, &survey.pmus)
            survey_pmu(&survey, pmu);
    if (wants_some(query, ENTRY_VENDOR) && survey.pmus.cores)
        vendor_events_each(offer_vendor, &survey);
    survey_forms(&survey);
    struct error *error = wants_some(query, ENTRY_TRACEPOINT) ? survey_tracepoints(&survey) : NULL;
    survey_metrics(&survey);
    if (query->kinds & 1U << ENTRY_METRIC_GROUP)
        survey_metric_groups(&survey);
    pmu_list_free(&survey.pmus);

    if (!error || !catalogue->entries.count)
        return error;
    note_warning(notes, "tracepoints are left out: %s\n%s", error->cause, error->remedy);
    error_free(error);
    return NULL;
}

void catalogue_deinit(struct catalogue *catalogue)
{
    vec_free(&catalogue->entries);
    arena_deinit(&catalogue->strings);
    tracepoints_deinit(&catalogue->tracepoints);
}

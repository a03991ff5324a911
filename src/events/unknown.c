// What to say about a name that stands for no event.
#include "base/suggest.h"
#include "events/generic.h"
#include "events/grammar.h"
#include "events/vendor.h"
#include "host/tracefs.h"

static void suggest_vendor(void *near, const char *pmu, const char *name, const char *description)
{
    suggest(near, name);
}

static void suggest_names(struct parser *parser, const struct phrase *phrase,
                          struct suggestions *near)
{
    for (const struct generic_event *event = generic_events; event->name; event++) {
        suggest(near, event->name);
        if (event->alias)
            suggest(near, event->alias);
    }
    scoped(string_vec_free) string_vec names = {0};
    autovec u64_vec configs = {0};
    cache_event_configs(&configs);
    vec_each (config, &configs)
        vec_push(&names, cache_event_name(*config));
    const struct pmu_list *pmus = parser_pmus(parser);
    vec_each (pmu, pmus) {
        pmu_alias_names(pmu, &names);
        if (phrase->has_slashes)
            suggest(near, pmu->name);
    }
    vec_each (name, &names)
        suggest(near, *name);
    vendor_events_each(suggest_vendor, near);
}

static void suggest_tracepoints(const char *tracefs, struct suggestions *near)
{
    scoped(string_vec_free) string_vec names = {0};
    tracefs_match(tracefs, "*", "*", &names);
    const char *typed_name = strchr(near->typed, ':');
    vec_each (name, &names) {
        // Compare a pattern with patterns: "shed:*" is near "sched:*", and nothing like its events.
        autofree char *whole_system = xasprintf("%.*s:*", (int)strcspn(*name, ":"), *name);
        suggest(near, typed_name && strlen(typed_name) <= 2 ? whole_system : *name);
    }
}

static struct error *unknown_tracepoint(struct parser *parser, const struct phrase *phrase)
{
    struct error *error = parser->tracefs ? NULL : tracefs_find(&parser->tracefs);
    if (error)
        return error_context(error, "cannot look for %s", phrase->what);
    size_t system_length = strcspn(phrase->what, ":");
    autofree char *system = xstrndup(phrase->what, system_length);
    scoped(string_vec_free) string_vec siblings = {0};
    tracefs_match(parser->tracefs, system, "*", &siblings);

    struct suggestions near = {.typed = phrase->what};
    suggest_tracepoints(parser->tracefs, &near);
    error = error_suggest(error_new("there is no tracepoint '%s'", phrase->what), &near, "");
    if (!siblings.count)
        return point_at(parser->text, phrase->at,
                        error_remedy(error, "'stethos list tracepoint' shows them all."));
    return point_at(parser->text, phrase->at + system_length + 1,
                    error_remedy(error, "'stethos list %s:' shows those of %s.", system, system));
}

// If all before the last colon is an event, what follows was meant as modifiers.
static struct error *wrong_modifier(const struct parser *parser, const struct phrase *phrase)
{
    size_t length = strrchr(phrase->what, ':') - phrase->what;
    autofree char *head = xstrndup(phrase->what, length);
    scoped(event_list_free) struct event_list events = {0};
    if (!succeeded(event_list_parse(&events, head)))
        return NULL;
    struct parser scratch = {.text = parser->text, .list = &events};
    return modifiers_apply(&scratch, phrase->at + length + 1, phrase->at + strlen(phrase->what), 0);
}

struct error *unknown_event(struct parser *parser, const struct phrase *phrase)
{
    struct perf_event_attr attr = {0};
    const char *objection = NULL;
    autofree char *head = xstrndup(phrase->what, strcspn(phrase->what, ":"));
    u64 code;
    if (!raw_code_parse(head, &code)) // libpfm4 knows those too, but says less about them
        vendor_event_encode(phrase->what, &attr, &objection);
    if (strchr(phrase->what, ':') && !objection)
        return wrong_modifier(parser, phrase) ?: unknown_tracepoint(parser, phrase);

    struct suggestions near = {.typed = phrase->what};
    suggest_names(parser, phrase, &near);
    if (!near.nearest.count &&
        (parser->tracefs || succeeded(tracefs_find_mounted(&parser->tracefs))))
        suggest_tracepoints(parser->tracefs, &near);
    struct error *error =
        error_new("there is no %s '%s'%s%s", phrase->has_slashes ? "PMU or event" : "event",
                  phrase->what, objection ? ": " : "", objection ?: "");
    error = error_remedy(error_suggest(error, &near, ""), "'stethos list' shows what there is.");
    if (strpbrk(phrase->what, "._") && !vendor_events_available())
        error = error_remedy(error, "The CPU maker's own names need libpfm4 to be installed.");
    return point_at(parser->text, phrase->at, error);
}

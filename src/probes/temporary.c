#include "probes/temporary.h"

#include "probes/registry.h"

#include <errno.h>
#include <unistd.h>

enum {
    BUSY_TRIES = 100,
    BUSY_PAUSE = 10000 // microseconds
};

static const struct probe_kind {
    const char *prefix;
    bool in_program, is_return, is_marker;
} kinds[] = {
    {"kprobe:"},
    {"kretprobe:", .is_return = true},
    {"uprobe:", .in_program = true},
    {"uretprobe:", .in_program = true, .is_return = true},
    {"usdt:", .in_program = true, .is_marker = true},
};

// An event that a dying child inherited keeps its probe busy for a moment.
static void remove_ours(void)
{
    scoped(probes_deinit) struct probes existing = {0};
    error_free(registry_read(&existing));
    int tries = BUSY_TRIES;
    vec_each (probe, &existing.list) {
        bool is_busy = temporary_owner(probe->group) == getpid();
        while (is_busy) {
            struct error *error = registry_remove(probe);
            is_busy = error && error->number == EBUSY && tries-- > 0 && usleep(BUSY_PAUSE) == 0;
            error_free(error);
        }
    }
}

// Appends "GROUP:EVENT,GROUP:EVENT" to `names`.
static struct error *add_probes(struct probes *probes, struct program *program,
                                const struct probe_request *request, struct probe_options options,
                                struct buffer *names)
{
    TRY(registry_check(program->kind != PROGRAM_USER));
    scoped(probes_deinit) struct probes existing = {0};
    TRY(registry_read(&existing));
    autofree char *group = xasprintf(TEMPORARY_GROUP "%d", getpid());
    options.group = group;
    options.existing = &existing;
    options.force = true;
    size_t first = probes->list.count;
    TRY(probes_define(probes, program, request, &options));
    if (first == 0)
        atexit(remove_ours);
    TRY(registry_add(probes, program->notes));
    for (size_t i = first; i < probes->list.count; i++) {
        struct probe *probe = &probes->list.items[i];
        if (probe_leads_event(probes, probe))
            put_format(names, "%s%s:%s", i > first ? "," : "", probe->group, probe->event);
    }
    return NULL;
}

static void rename_events(struct event_list *events, size_t first, const struct probes *probes)
{
    for (struct event *event = events->items + first; event < events->items + events->count;
         event++) {
        const struct probe *probe =
            event->system ? probes_find(probes, event->system, event->tracepoint) : NULL;
        if (probe) {
            free(event->name);
            event->name = xasprintf("%s:%s", probe->usual_group, probe->event);
        }
    }
}

struct error *temporary_probes_add(struct probes *probes, struct program *program,
                                   const struct probe_request *request,
                                   struct probe_options options, struct event_list *events)
{
    autobuffer struct buffer names = {0};
    TRY(add_probes(probes, program, request, options, &names));
    TRY(event_list_parse(events, buffer_string(&names)));
    rename_events(events, events->latest, probes);
    return NULL;
}

// ---- In a list of events

static const struct probe_kind *kind_of(const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (starts_with(text, kinds[i].prefix))
            return &kinds[i];
    return NULL;
}

bool names_probe(const char *text)
{
    return kind_of(text);
}

static struct error *expand(struct probes *probes, const struct probe_kind *kind, char *text,
                            struct buffer *names, struct notes *notes)
{
    struct program_request wanted = {.executable = kind->in_program ? strsep(&text, ":") : NULL};
    if (!text || !*text)
        return error_remedy(error_new("%s needs more", kind->prefix), "Write it as %s%s.",
                            kind->prefix, kind->in_program ? "PROGRAM:FUNCTION" : "FUNCTION");
    int length = (int)(name_end(text, " ") - text);
    autofree char *spelled = xasprintf("%s%.*s%s%s", kind->is_marker ? "%" : "", length, text,
                                       kind->is_return ? "%return" : "", text + length);
    scoped(probe_request_deinit) struct probe_request request = {0};
    TRY(probe_request_parse(&request, spelled));
    TRY(registry_check(!kind->in_program));
    scoped(program_close) struct program program = {0};
    TRY(program_open(&program, &wanted, notes));
    return add_probes(probes, &program, &request, (struct probe_options){0}, names);
}

struct error *event_list_parse_with_probes(struct event_list *list, const char *text,
                                           struct notes *notes)
{
    scoped(probes_deinit) struct probes probes = {0};
    autobuffer struct buffer plain = {0};
    for (const char *at = text; *at;) {
        const struct probe_kind *kind = kind_of(at + strspn(at, " "));
        const char *end = kind ? name_end(at, ",}") : at + strcspn(at, ",{");
        autofree char *phrase = xstrndup(at, end - at);
        if (kind)
            TRY(expand(&probes, kind, strchr(phrase, ':') + 1, &plain, notes));
        else
            put_text(&plain, phrase);
        put_bytes(&plain, end, *end ? 1 : 0);
        at = end + (*end ? 1 : 0);
    }
    TRY(event_list_parse(list, buffer_string(&plain)));
    rename_events(list, list->latest, &probes);
    return NULL;
}

#include "events/event.h"

#include "events/grammar.h"

#define OWNED_STRINGS(event)                                                                  \
    {                                                                                         \
        &(event)->name, &(event)->filter, &(event)->cgroup, &(event)->system,                 \
            &(event)->tracepoint, &(event)->group_name, &(event)->family_name, &(event)->pmu, \
            &(event)->unit                                                                    \
    }

struct event *event_list_add(struct event_list *list, const char *name)
{
    return vec_push(list, (struct event){
                              .name = xstrdup(name),
                              .attr.size = sizeof(struct perf_event_attr),
                              .leader = list->count,
                              .family = list->families++,
                              .scale = 1,
                          });
}

void event_list_append(struct event_list *list, const struct event_list *more)
{
    size_t first = list->count;
    vec_each (original, more) {
        struct event *copy = vec_push(list, *original);
        copy->leader += first;
        copy->family += list->families;
        char **strings[] = OWNED_STRINGS(copy);
        for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
            if (*strings[i])
                *strings[i] = xstrdup(*strings[i]);
        copy->cpus = (int_vec){0};
        vec_each (cpu, &original->cpus)
            vec_push(&copy->cpus, *cpu);
    }
    list->families += more->families;
}

void event_list_truncate(struct event_list *list, size_t count)
{
    while (list->count > count) {
        struct event *event = &list->items[--list->count];
        char **strings[] = OWNED_STRINGS(event);
        for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
            free(*strings[i]);
        vec_free(&event->cpus);
    }
}

void event_list_free(struct event_list *list)
{
    event_list_truncate(list, 0);
    free(list->items);
    *list = (struct event_list){0};
}

struct error *event_list_add_default(struct event_list *list)
{
    TRY(event_list_parse(list, "cycles:P"));
    for (size_t i = list->latest; i < list->count; i++)
        list->items[i].is_default = true;
    return NULL;
}

size_t event_group_size(const struct event_list *list, size_t index)
{
    size_t end = index;
    while (end < list->count && list->items[end].leader == index)
        end++;
    return end - index;
}

const struct event *event_list_cpu_time(const struct event_list *list)
{
    vec_each (event, list)
        if (!event->tool && (attr_is_clock(&event->attr) || attr_is_cycles(&event->attr)))
            return event;
    return NULL;
}

bool event_interrupts(const struct event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    return attr_is_clock(attr) || (attr->type != PERF_TYPE_SOFTWARE && !attr_samples_each(attr) &&
                                   !(event->pmu && ends_with(event->pmu, "probe")));
}

bool event_set_time_unit(struct event *event)
{
    if (!event->tool && !attr_is_clock(&event->attr))
        return false;
    free(event->unit);
    event->unit = xstrdup(event->tool ? "ns" : "msec");
    event->scale = event->tool ? 1 : 1e-6;
    return true;
}

static void add_modifier(char **name, char modifier, bool is_tracepoint)
{
    autofree char *before = *name;
    const char *colon = strrchr(before, ':');
    bool has_place =
        strchr(before, '/') || (colon && !colon[1 + strspn(colon + 1, MODIFIER_LETTERS)] &&
                                (!is_tracepoint || colon != strchr(before, ':')));
    *name = xasprintf("%s%s%c", before, has_place ? "" : ":", modifier);
}

void event_name_add_modifier(struct event *event, char modifier)
{
    add_modifier(&event->name, modifier, event->tracepoint);
    if (event->family_name)
        add_modifier(&event->family_name, modifier, false);
}

#include "profile/measures.h"

#include "events/event.h"

// "cycles:ppp" for "cpu_atom/cycles:ppp/" and "cpu_core/cycles/ppp"; NULL for other PMUs.
static char *name_without_core_type(const char *name)
{
    const char *open = strchr(name, '/'), *close = strrchr(name, '/');
    if (open == close || !(starts_with(name, "cpu_") || starts_with(name, "armv")))
        return NULL;
    return xasprintf("%.*s%s%s", (int)(close - open - 1), open + 1, close[1] ? ":" : "", close + 1);
}

// An earlier measure that holds the same event of another core type, or NO_ID.
static u32 find_sibling(const struct measures *measures, const struct recorded_event *event,
                        const char *shared_name)
{
    vec_each (measure, &measures->list) {
        autofree char *its_name = name_without_core_type(measure->first->name);
        if (its_name && streq(its_name, shared_name) && !streq(measure->first->name, event->name))
            return measure - measures->list.items;
    }
    return NO_ID;
}

// An earlier measure that holds another state of threads, or NO_ID.
static u32 find_states(const struct measures *measures, char **name)
{
    vec_each (measure, &measures->list) {
        enum thread_state first = attr_state(&measure->first->attr);
        if (first) {
            *name = xstrdup(first == STATE_RUNNING ? WALL_CLOCK_MEASURE : SLEEPING_EVENT);
            return measure - measures->list.items;
        }
    }
    return NO_ID;
}

bool event_is_time(const struct recorded_event *event)
{
    return attr_is_clock(&event->attr) || attr_state(&event->attr) ||
           streq(event->name, SLEEPING_EVENT);
}

bool names_a_clock(const char *name)
{
    return starts_with(name, "cpu-clock") || starts_with(name, "task-clock");
}

void measures_init(struct measures *measures, const struct header *header, bool split)
{
    *measures = (struct measures){0};
    vec_each (each, &header->events) {
        const struct recorded_event *event = *each;
        autofree char *shared_name = split ? NULL : name_without_core_type(event->name);
        u32 id = shared_name ? find_sibling(measures, event, shared_name) : NO_ID;
        if (!split && !shared_name && attr_state(&event->attr))
            id = find_states(measures, &shared_name);
        if (id == NO_ID) {
            id = measures->list.count;
            vec_push(&measures->list, (struct measure){xstrdup(event->name), event});
        } else {
            free(measures->list.items[id].name);
            measures->list.items[id].name = take(shared_name);
        }
        vec_push(&measures->by_event, id);
    }
}

void measures_deinit(struct measures *measures)
{
    vec_each (measure, &measures->list)
        free(measure->name);
    vec_free(&measures->list);
    vec_free(&measures->by_event);
}

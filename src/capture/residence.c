#include "capture/residence.h"

#include "host/permissions.h"

static u32 dummy_for(const struct residence *residence, const struct event *event)
{
    for (u32 i = 0; event->hybrid && !event->family_name && i < residence->dummies.count; i++)
        if (streq(residence->dummies.items[i].name, event->pmu))
            return i;
    return NO_ID;
}

struct error *residence_open(struct residence *residence, const struct counters *measured)
{
    vec_each (counter, measured) {
        const struct event *event = &measured->events->items[counter->event];
        if (counter->cpu >= 0 || !event->hybrid || event->family_name ||
            dummy_for(residence, event) != NO_ID)
            continue;
        struct event *dummy = event_list_add(&residence->dummies, event->pmu);
        dummy->attr =
            (struct perf_event_attr){DUMMY_EVENT_ATTR, .read_format = event->attr.read_format};
        dummy->terms.inherit = event->terms.inherit;
        vec_each (cpu, &event->cpus)
            vec_push(&dummy->cpus, *cpu);
    }
    if (!residence->dummies.count)
        return NULL;
    struct counter_options options = measured->options;
    options.per_cpu = true;
    return counters_open(&residence->counters, &residence->dummies, measured->target, options);
}

void residence_read(struct residence *residence)
{
    map_clear(&residence->time_index);
    residence->times.count = 0;
    vec_each (counter, &residence->counters) {
        struct reading reading;
        if (!counter_read(&residence->counters, counter, &reading))
            continue;
        u32 index = map_intern(&residence->time_index, pair_key(counter->event, counter->tid),
                               residence->times.count);
        vec_extend(&residence->times, index + 1, 0);
        residence->times.items[index] += reading.running;
    }
}

void residence_correct(const struct residence *residence, const struct event *event,
                       struct count_tally *tally)
{
    u32 index = map_get(&residence->time_index, pair_key(dummy_for(residence, event), tally->tid));
    struct reading *reading = &tally->reading;
    if (index != NO_ID)
        reading->enabled =
            MAX(MIN(reading->enabled, residence->times.items[index]), reading->running);
}

void residence_close(struct residence *residence)
{
    counters_close(&residence->counters);
    event_list_free(&residence->dummies);
    map_deinit(&residence->time_index);
    vec_free(&residence->times);
}

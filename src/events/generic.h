// The events that have the same name on every machine: hardware, cache, software and tool.
#pragma once

#include "events/event.h"

struct generic_event {
    const char *name, *alias; // the alias may be NULL
    u32 type;
    u64 config;
    const char *description;
    enum event_tool tool;
};

// All but the cache events. The last has no name.
extern const struct generic_event generic_events[];

// Looks up any spelling of one, cache events included. Those come without name or description.
bool generic_event_find(const char *name, struct generic_event *found);

// Adds the config of every cache event that makes sense.
void cache_event_configs(u64_vec *configs);
// "L1-dcache-load-misses", and the same in words. For the caller to free.
char *cache_event_name(u64 config);
char *cache_event_description(u64 config);

// The usual name for an event that a file gives only by number, for the caller to free.
char *generic_event_name(const struct perf_event_attr *attr);

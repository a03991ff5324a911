// What `c2c record` shares with `mem record`.
#pragma once

#include "commands/cli/presets.h"

struct memory_record_settings {
    struct record_settings record;
    unsigned operations;
    u64 least_latency; // 0 if not given
    bool faults;
};

#define LDLAT_HELP "On Intel, pass over quicker loads (30)"
#define MEMORY_EVENT_HELP "ldlat-loads, ldlat-stores, mem-ldst, or any event"
option_parser option_memory_event; // struct memory_record_settings
// Its settings are a `struct memory_record_settings`.
record_preset choose_memory_events;

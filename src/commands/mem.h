// What `c2c record` shares with `mem record`.
#pragma once

#include "commands/cli/presets.h"

struct memory_record_settings {
    struct record_settings record;
    unsigned operations;
    u64 least_latency; // 0 if not given
    bool faults;
};

extern const struct option memory_record_options[];
// Its settings are a `struct memory_record_settings`.
record_preset choose_memory_events;

// Turns a recording into a script for a replay. A sleep that another task ended becomes a wait for
// that task; one that an interrupt ended keeps its length. Each wait is for something that came
// before its end in the recording, so the script cannot deadlock.
#pragma once

#include "analysis/sched/scheduler.h"
#include "benchmarks/replay.h"

struct replay_part {
    u32 replayed_task; // its index plus one; 0 until the task does something
    u64 written_until;
};

// Zero-initialise it.
struct replay {
    struct replay_script replay_script;
    struct scheduler scheduler;
    VEC(struct replay_part) parts;
};

MUST_CHECK struct error *replay_read(struct replay *replay, struct stream *stream);
void replay_deinit(struct replay *replay);

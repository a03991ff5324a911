#pragma once

#include "analysis/sched/scheduler.h"
#include "commands/input/table_job.h"

#define SCHED_RECORDER "sched record"

extern const struct command sched_latency, sched_map, sched_replay, sched_timehist;

// The events of `sched record`.
record_preset choose_sched_events;

// Once a recording has been read: fails if it has no switches.
MUST_CHECK struct error *need_switches(const struct scheduler *scheduler, const char *recorder);
void warn_of_sched_flaws(struct invocation *call, const struct scheduler *scheduler);

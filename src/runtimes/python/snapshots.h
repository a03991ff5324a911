// Python's frames without BPF. They are read just after a sample, by a thread that has taken the
// sampled thread's CPU. So each snapshot is of a stack that existed, though not quite at the
// sample.
#pragma once

#include "capture/followups.h"
#include "runtimes/python/remote.h"

struct python_snapshots *python_snapshots_start(const struct rings *rings,
                                                const struct counters *counters);
void python_snapshots_stop(struct python_snapshots *all);

void python_snapshots_add_process(struct python_snapshots *all, i32 pid,
                                  const struct python_target *target);
void python_snapshots_remove_process(struct python_snapshots *all, i32 pid);

// The notes that stand for a thread's sample, or none. Ask in the order of time. They last until
// the next call of any of these functions.
struct bytes python_snapshot_at(struct python_snapshots *all, i32 tid, u64 time);

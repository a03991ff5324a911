// Reads the gauges of stream/gauges.h while --wall records. The samples say where to look: at the
// cgroup of a thread that has just waited long for a CPU, and at the reads and writes of one that
// has just run. So the cost is a few small files every round, however large the target is.
#pragma once

#include "capture/target.h"
#include "host/quotas.h"
#include "stream/gauges.h"
#include "stream/stream.h"

// Zero-initialise it. Times are by the samples' clock.
struct gauge_watch {
    struct cpu_hierarchy hierarchy;
    struct gauges gauges;
    u64_vec throttled;       // for each quota, the kernel's count when it was last read
    VEC(struct io_gauge) io; // likewise for each thread
    i32 queued, busy;        // the threads to look at next, or 0
    bool busy_is_new;        // its process began during the recording, so all its counts are ours
    u64 read_at;
    u64 own_time; // on a CPU, until the last chunk
};

// Call it before the target's command runs.
void gauge_watch_start(struct gauge_watch *watch, const struct target *target, u64 now);
void gauge_watch_see(struct gauge_watch *watch, const struct moment *sample);
void gauge_watch_attend(struct gauge_watch *watch, u64 now);
// Puts a CHUNK_GAUGES of all that has happened since the last one.
void gauge_watch_store(struct gauge_watch *watch, struct buffer *chunk, u64 now);
void gauge_watch_deinit(struct gauge_watch *watch);

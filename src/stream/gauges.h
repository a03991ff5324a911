// What --wall reads from the kernel's own counts, because no sample shows it: how long a cgroup's
// quota held the target back, and how much its reads and writes carried. record/gauge_watch.h
// takes the readings, and a recording stores them.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/interner.h"

struct quota_gauge {
    const char *cgroup;
    u64 quota, period; // it may use so much CPU time in each such period
    u64 since;         // when it was first read
    u64 throttled;     // from then on, added up over the CPUs
};

enum io_direction {
    IO_READING,
    IO_WRITING,
    IO_DIRECTION_COUNT,
};

// Of some part of a thread's life, so only the ratios mean anything.
struct io_gauge {
    i32 tid;
    u64 calls[IO_DIRECTION_COUNT], bytes[IO_DIRECTION_COUNT];
};

// Zero-initialise it.
struct gauges {
    bool were_read;    // if not, there may have been a quota all the same
    u64 recorder_time; // the CPU time of stethos itself, which the target may have queued behind
    VEC(struct quota_gauge) quotas;
    VEC(struct io_gauge) io;
    struct interner names;
};

void put_gauges(struct buffer *out, const struct gauges *gauges);
// Adds those of a CHUNK_GAUGES. False if it is damaged.
MUST_CHECK bool gauges_read(struct gauges *gauges, struct bytes chunk);
void gauges_deinit(struct gauges *gauges);

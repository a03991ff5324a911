// CPU time that the kernel charged to the target and that no sample stands for. The recorder works
// it out (record/accounts.h), and the stream turns it into stand-in samples, so that a profile's
// total is true and its shares are not inflated.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "perfdata/sample.h"
#include "stream/tasks.h"

#define UNSAMPLED_LABEL "[not sampled]"

// Samples that a thread should have had, spread evenly over a stretch of time.
struct unsampled_run {
    u32 event;
    i32 pid, tid; // -1 if unknown
    const char *comm;
    u64 start, end;
    u64 count, period; // of them all, in the event's unit
};

// Zero-initialise it.
struct unsampled {
    VEC(struct unsampled_run) runs;
    double scale; // for their weights, since a recorder's early estimates may prove too high; or 0

    // The rest is private: how far the runs have been handed out.
    size_t run;
    u64 given, count;
    struct thread thread;
    struct process process;
};

void put_unsampled_run(struct buffer *out, const struct unsampled_run *run);
// Adds the runs in a chunk. False if it is damaged.
MUST_CHECK bool unsampled_read(struct unsampled *unsampled, struct bytes chunk,
                               struct tasks *tasks);
void unsampled_deinit(struct unsampled *unsampled);

// Makes the next stand-in and returns its thread, or NULL when the runs are used up. The number of
// stand-ins is limited in proportion to the `samples` that were really taken. Beyond that limit,
// each gets a longer period.
struct thread *unsampled_next(struct unsampled *unsampled, const struct header *header, u64 samples,
                              struct sample *sample);

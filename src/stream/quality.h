// How far a recording can be trusted. The recorder and every reader count it the same way.
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "unwind/walk.h"

// Whether BPF copied the stacks.
enum copier_use {
    COPIER_UNASKED,
    COPIER_USED,
    COPIER_FORBIDDEN,
    COPIER_UNSUPPORTED,
};

enum wait_flaw {
    WAITS_LACK_STACKS = 1 << 0,  // the kernel could not be sampled
    WAITS_LACK_WAKEUPS = 1 << 1, // so a thread sleeps until it runs
};

// What only the recorder can know. It is stored in the recording.
struct recorder_facts {
    u64 samples;     // when the next two were measured
    u64 running;     // nanoseconds of CPU time for which the first event was sampling
    u64 scheduled;   // millionths of its time that the least favoured event had a counter
    u64 hidden;      // nanoseconds spent in the kernel, where sampling was not allowed
    u64 stack_limit; // bytes of stack copied for each sample
    u64 ring_size;   // bytes, for each CPU
    u64 walk_ends[WALK_END_COUNT];
    u64 copier;  // enum copier_use
    u64 skipped; // samples of very deep stacks that the next such sample stands for

    // Nanoseconds that threads spent off their CPUs, if that was recorded.
    u64 waited, waited_stackless;
    u64 wait_flaws; // enum wait_flaw
};

struct quality {
    u64 samples;
    u64 first_time, last_time;
    u64 asked_rate;   // samples a second, or 0 if the events have periods
    bool has_no_rate; // every event is a sample, as with tracepoints

    u64 lost_records, lost_samples; // two reports of much the same losses
    u64 throttles, throttled_time;
    u64 stacks, truncated;
    u64 walk_ends[WALK_END_COUNT];
    u64 unnamed;
    bool knows_unnamed;                           // every sampled frame has been looked up
    const struct image *most_unnamed;             // the one with the most of those
    const struct runtime *runtime, *mute_runtime; // the busiest; and that did not name its code
    u64 damaged_records, unknown_records;
    bool cut_short;

    bool has_facts;
    struct recorder_facts facts;
};

static inline u64 quality_lost(const struct quality *quality)
{
    return MAX(quality->lost_records, quality->lost_samples);
}

// For recordings that are merged.
void quality_add(struct quality *sum, const struct quality *more);

void put_recorder_facts(struct buffer *out, const struct recorder_facts *facts);
struct recorder_facts get_recorder_facts(struct bytes bytes);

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
    COPIER_OLD, // it was used, but copied no stacks that a thread switched from
};

enum wait_flaw {
    WAITS_LACK_STACKS = 1 << 0,  // the kernel could not be sampled
    WAITS_LACK_WAKEUPS = 1 << 1, // so a thread sleeps until it runs
    WAKERS_ARE_SAMPLED = 1 << 2, // some of their stacks stand for others: see stream/wakeups.c
};

// The largest part of the CPU time that was not sampled.
enum unsampled_cause {
    UNSAMPLED_UNINTERRUPTED, // the kernel had its interrupts off, or was switching tasks
    UNSAMPLED_IN_KERNEL,
    UNSAMPLED_SHORT_LIVES, // of threads that each have a timer of their own
    UNSAMPLED_LOST,
    UNSAMPLED_THROTTLED,
    UNSAMPLED_MULTIPLEXED,
    UNSAMPLED_BY_CHANCE, // there are too few samples for their sum to be near the truth
    UNSAMPLED_IN_BPF,    // or uninterrupted: a hardware counter's dropped samples leave no trace
    UNSAMPLED_NO_TICKER, // short lives, although the recorder was root
};

enum {
    RATED_EVENTS_MAX = 4,
    RUNTIME_SHARE_MIN = 20, // one sample in so many makes a process worth advice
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
    u64 inferred; // walks that took a step without unwind tables
    u64 copier;   // enum copier_use
    u64 skipped;  // samples of very deep stacks that the next such sample stands for

    u64 wait_flaws;              // enum wait_flaw
    u64 rates[RATED_EVENTS_MAX]; // of the first events: samples for each second that they ran
    u64 rate_limit;              // the kernel's, if it was below the rate that we would have chosen

    // Nanoseconds of CPU time: see record/accounts.h. All are 0 if the books were not kept.
    u64 charged;     // to the target by the kernel, less the copying that was repaid
    u64 unsampled;   // 0 if it is within the tolerance
    u64 written_off; // in the runs that were stored
    u64 unsampled_cause;
    u64 copy_time; // that BPF spent on copying stacks, in the target's time
};

struct event_quality {
    const char *name;
    u64 samples;
    u64 rate; // 0 if it is unknown, or every event is a sample
};

// How much the rules of stream/shape.h were given, and how much they left.
struct kept_share {
    u64 samples, period, kept_samples, kept_period;
    bool is_mixed; // the periods are of different things
};

struct quality {
    u64 samples; // with the waits
    u64 first_time, last_time;
    u64 asked_rate; // samples a second, or 0 if the events have periods
    struct event_quality events[RATED_EVENTS_MAX]; // the first that have samples, waits aside
    size_t event_count;                            // of all such events
    u64 waits, waited, waited_stackless;           // how many, and their nanoseconds
    u64 charged, unsampled; // CPU time, in the unit of the event that samples it

    u64 lost_records, lost_samples; // two reports of much the same losses
    u64 throttles, throttled_time;
    u64 stacks, truncated; // 0 stacks if none was walked, or none looked at
    u64 walk_ends[WALK_END_COUNT], inferred;
    struct image *most_cut; // where the most stacks were cut for a fault of the code's, or NULL
    u64 unnamed;
    u64 ambiguous;              // at addresses that a perf map gives several names, with no times
    bool knows_unnamed;         // every sampled frame has been looked up
    struct image *most_unnamed; // the one with the most of those
    u64 most_unnamed_samples;
    const struct runtime *runtime, *mute_runtime; // the busiest; and that did not name its code
    const char *unread_runtime;                   // why the recorder could not read one, or NULL
    u64 damaged_records, unknown_records;
    bool cut_short, is_damaged; // damage ends the reading, so that too is cut short
    const char *shape;          // the options that shaped the samples, or NULL
    struct kept_share kept;
    bool is_summed; // by an agent, which keeps no reasons for what is missing
    u64 dropped_profiles, dropped_samples; // that it had no room for
    const char *path;                      // says which critical path the samples are of; or NULL
    bool shows_wakers;                     // with their stacks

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

// Events opened on a target: a descriptor for each event, CPU and thread.
//
//     …fill in sample_type and the like in each event's attr…
//     scoped(counters_close) struct counters counters = {0};
//     TRY(counters_open(&counters, &events, &target, (struct counter_options){…}));
//     …map the rings…
//     counters_start(&counters);
//     TRY(workload_release(&workload));
//
// Opening sets `disabled`, `enable_on_exec` and `inherit`, and settles for what the kernel will
// give: user code only, less precision, cpu-clock for cycles, no features newer than itself. So
// read each event's attr and name again afterwards.
#pragma once

#include "capture/target.h"
#include "capture/uprobes.h"
#include "events/event.h"

struct counter_options {
    bool per_cpu;    // open tasks once for each CPU, as rings shared with their children need
    bool sampling;   // an event that the machine lacks is an error; else it is marked `unsupported`
    bool no_inherit; // leave out the threads and processes that the target starts
    bool held;       // stay off until counters_enable(): see control_holds()
    bool is_switched;  // that may be called at any time
    bool tracks_apart; // there are rings for the records that track tasks: see capture/rings.h
    bool whole_cpus;   // open on each CPU instead of the target's tasks: see stream/sieve.h
    struct notes *notes;
};

struct counter {
    int fd;
    u32 event;      // an index into the list
    int cpu;        // -1 for wherever the thread runs
    pid_t pid, tid; // -1 for every task on the CPU
    u64 id;         // the kernel's, as records carry it
    bool is_helper; // it writes samples, and counts more than the target: see sampler/tickers.h

    // With `tracks_apart`, the counter of the event that tracks tasks either writes nothing else,
    // or leaves that to a dummy whose records pass for the event's.
    bool only_tracks;
    int tracker;
    u64 tracker_id; // 0 if it has no such dummy
};

struct counters {
    struct counter *items; // by event, then CPU, then thread; helpers last. The vec_ macros apply.
    size_t count, capacity;
    struct event_list *events;
    struct target *target;
    struct counter_options options;
    bool user_only;        // some event had to leave out the kernel: permissions_check() says why
    struct error *absence; // why the first event that the user named is `unsupported`, or NULL
    u64 file_limit;        // to go back to on closing, if we raised it
    bool target_forks;     // it started threads while we attached
    struct uprobe_guard guard;
};

struct reading {
    u64 value;
    u64 enabled, running; // nanoseconds; they differ when the PMU had too few counters
    u64 lost;             // samples
};

// Whether its readings are of the target alone.
static inline bool counter_counts_target(const struct counters *counters,
                                         const struct counter *counter)
{
    return !counter->is_helper && !counters->options.whole_cpus;
}

// Both the list and the target must outlive the counters. The target's threads are brought up to
// date; one that started meanwhile may have inherited its counters, and then has none in the list.
// A filter that the kernel rejects is an error here.
MUST_CHECK struct error *counters_open(struct counters *counters, struct event_list *events,
                                       struct target *target, struct counter_options options);
// Switches on what is neither held nor waiting for the command's exec.
void counters_start(const struct counters *counters);
// Call this soon after, for the children that were forked meanwhile. It may wait for a moment.
void counters_confirm_start(const struct counters *counters);
// Switches every event but those `always_on`; or with a `name`, that one. False if there is none.
bool counters_enable(const struct counters *counters, const char *name, bool on);
// Switches off everything.
void counters_stop(const struct counters *counters);
// What its read_format leaves out is zero. False if the kernel gave nothing, as for a pinned event
// that lost its counter.
bool counter_read(const struct counters *counters, const struct counter *counter,
                  struct reading *reading);
void counter_close(struct counter counter);
// Does nothing if it is still zeroed.
void counters_close(struct counters *counters);

// What each thread's calls add up to.
#pragma once

#include "analysis/syscalls/call.h"
#include "base/map.h"
#include "base/vec.h"

// Only the keys that occur, in order.
typedef VEC(struct keyed_count) keyed_counts;

struct keyed_count {
    u32 key;
    u64 count;
};

struct call_tally {
    const struct signature *signature;
    i64 number;
    u64 calls, failures;
    keyed_counts by_errno;

    // Of those whose entry was seen too:
    u64 timed, total, least, most;
    double squares;
    keyed_counts by_duration;
};

struct thread_tally {
    i32 pid, tid;
    const char *comm;
    u64 events; // an entry and a return are two
    u64 major_faults, minor_faults, runtime;
    VEC(struct call_tally) calls;
    struct map by_call;
};

// Zero-initialise it.
struct tally {
    VEC(struct thread_tally) threads;
    struct map by_tid;
};

void tally_deinit(struct tally *tally);

// Finds or makes a thread's, and gives it its latest name. Valid until the next one is made.
struct thread_tally *tally_thread(struct tally *tally, i32 pid, i32 tid, const char *comm);
// Leaves a thread's id free for another.
void tally_retire(struct tally *tally, i32 tid);
// For one that has returned.
void tally_call(struct tally *tally, const struct call *call);
// Ends the counting, and puts the busiest thread last and each one's costliest call first.
void tally_sort(struct tally *tally);

// The duration that `percentage` of the calls did not exceed, to within 1%.
u64 tally_percentile(const struct call_tally *call, unsigned percentage);
// The standard error of the mean as a percentage of it, which is what perf calls stddev.
double tally_deviation(const struct call_tally *call);

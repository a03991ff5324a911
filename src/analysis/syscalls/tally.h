// What each thread's calls add up to.
#pragma once

#include "analysis/syscalls/call.h"
#include "base/map.h"
#include "base/statistics.h"
#include "base/vec.h"

struct errno_count {
    u32 number;
    u64 count;
};

struct call_tally {
    const struct signature *signature;
    i64 number;
    u64 calls, failures;
    VEC(struct errno_count) by_errno; // those that occur, in order

    // The durations of those whose entry was seen too.
    struct distribution times;
    struct series spread;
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
struct syscall_tally {
    bool is_total; // all threads count as one, whose ids are -1
    VEC(struct thread_tally) threads;
    struct map by_tid;
};

void tally_deinit(struct syscall_tally *tally);

// Finds or makes a thread's tally, and gives it its latest name. Valid until the next one is made.
struct thread_tally *tally_thread(struct syscall_tally *tally, i32 pid, i32 tid, const char *comm);
// Ends a thread's tally, so that a later thread with the same id gets a new one.
void tally_retire(struct syscall_tally *tally, i32 tid);
// Counts a call that has returned.
void tally_call(struct syscall_tally *tally, const struct call *call);
// Ends the counting, and puts the busiest thread last and each one's costliest call first.
void tally_sort(struct syscall_tally *tally);

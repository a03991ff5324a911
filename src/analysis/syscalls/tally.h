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

// Threads that count as one have the ids -1, and their cgroup or "total" as their name.
enum tally_mode {
    TALLY_BY_THREAD,
    TALLY_TOTAL,
    TALLY_BY_CGROUP,
};

// Zero-initialise it.
struct syscall_tally {
    enum tally_mode mode;
    VEC(struct thread_tally) threads;
    struct map by_key;
};

void tally_deinit(struct syscall_tally *tally);

// Finds or makes a thread's tally, and gives it its latest name. Valid until the next one is made.
// `cgroup` is interned, or NULL.
struct thread_tally *tally_thread(struct syscall_tally *tally, i32 pid, i32 tid, const char *comm,
                                  const char *cgroup);
// The same, but NULL if there is none yet.
struct thread_tally *tally_find(const struct syscall_tally *tally, i32 tid, const char *cgroup);
// Ends a thread's tally, so that a later thread with the same id gets a new one.
void tally_retire(struct syscall_tally *tally, i32 tid);
// Counts a call that has returned.
void tally_call(struct syscall_tally *tally, const struct call *call);
// Ends the counting, and puts the busiest thread last and each one's costliest call first.
void tally_sort(struct syscall_tally *tally);

// Finds the CPU time that a profile's samples missed, by comparing their periods with the time that
// the kernel charged to the target. The missing time is stored as runs of stand-in samples
// (stream/unsampled.h), for the threads that lack it where those are known.
//
// The kernel has three measures of that time. Each leaves something out, so the largest is used:
//
//   - the event's own counters, which miss the work of switching tasks and of exiting, and include
//     time that a virtual machine's host took, which is subtracted;
//   - the scheduler's clock of each thread, which is gone when the thread is;
//   - the usage of a command or a tree with all that it has waited for, which is read at the end.
//
// A *statement* is a reading of these measures, and is taken several times a second. To *settle* it
// is to compare it with the samples. That waits until the stream has reached the statement's time,
// so that both cover the same span.
#pragma once

#include "capture/drain.h"
#include "host/cpus.h"
#include "host/tasks.h"
#include "host/workload.h"
#include "stream/stream.h"

// The CPU time and the sampled time of one thread.
struct account {
    i32 pid, tid;
    const char *comm;
    u64 settled, stated;   // its clock at the last two statements
    struct cpu_time times; // likewise, but the last alone
    u64 period;            // of its samples since the first of them
    i64 owed;              // nanoseconds that have been neither sampled nor written off
    double lack;           // the share of the time between them that went missing
    u64 since;             // when its clock was `settled`
    u64 exited_at;         // or 0
    bool was_stated;       // in some statement, so that its `lack` is known
    bool is_stated;        // in the statement that waits to be settled
};

// The kernel's totals since the start. Times are nanoseconds.
struct statement {
    u64 time;
    u64 running, enabled, count; // of the event
    struct machine_time machine;
    u64 repaid; // see struct drain
    u64 usage;  // or 0
};

// Zero-initialise it. Nothing happens unless accounts_start() finds a CPU profile.
struct accounts {
    bool on;
    struct buffer chunk; // runs that have yet to be stored

    // The rest is private.
    struct stream *stream;
    const struct counters *counters;
    const struct drain *drain;
    const struct event *event; // the first of its family
    bool knows_threads, has_tickers;
    VEC(struct account) list;
    struct map by_tid;

    struct machine_time machine_at_start;
    u64 usage_at_start;
    struct statement pending; // whose time is 0 if there is none
    u64 due;
    u64 samples, period, idle_period, exits;
    struct cpu_time times; // of the threads, if the kernel is not sampled
    i64 threads_owe;
    u64 written_off, written_until;
    struct recorder_facts totals, before_file;
};

// Call it as the counters start, at `time`.
void accounts_start(struct accounts *accounts, struct stream *stream,
                    const struct counters *counters, const struct drain *drain, u64 time);
void accounts_deinit(struct accounts *accounts);

// Sees each record, in order.
void accounts_see(struct accounts *accounts, const struct moment *moment);
// Takes a statement if one is due, or settles one that is not later than `settled`.
void accounts_attend(struct accounts *accounts, u64 now, u64 settled);
// Takes the last statement, as the counters stop. Settle it once the stream has ended.
void accounts_close(struct accounts *accounts, const struct workload *workload);
void accounts_settle(struct accounts *accounts);
// Call it when a new file starts, so that the recorder's facts count only from then.
void accounts_turn_page(struct accounts *accounts);
// Call it when the stream forgets.
void accounts_renew_names(struct accounts *accounts);

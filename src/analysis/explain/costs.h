// Divides the time among *costs*. A cost is all the time that was spent in one way, in one
// circumstance, at one stack of one program. The account adds costs up by their activity, and the
// rules of rules.c gather them into findings.
#pragma once

#include "analysis/explain/episodes.h"
#include "analysis/explain/traits.h"
#include "stream/gauges.h"

enum activity {
    ACTIVITY_COMPUTING,
    ACTIVITY_KERNEL,
    ACTIVITY_FAULTS,
    ACTIVITY_UNSAMPLED, // running, but no sample says where
    ACTIVITY_QUEUED,    // waiting for a CPU
    ACTIVITY_THROTTLED,
    ACTIVITY_DISK,
    ACTIVITY_NETWORK,
    ACTIVITY_PIPES,
    ACTIVITY_LOCKS,
    ACTIVITY_SLEEPING,
    ACTIVITY_CHILDREN,
    ACTIVITY_OTHER_WAITS,
    ACTIVITY_UNKNOWN_WAITS,
    ACTIVITY_COUNT,
};

enum circumstance {
    CIRCUMSTANCE_NONE,
    // Another thread waited for this one meanwhile. Of several, the first applies.
    AWAITED_AT_LOCK,
    AWAITED_AT_SOCKET,
    AWAITED_AT_PIPE,
    STRAGGLING,    // alone, at work that other threads shared earlier or later
    WORKING_ALONE, // at other work, in such a job
    BRIEF_PROCESS, // one of many
    LOOKING_ON,    // waiting for children whose own time is counted too
    // Of waiting for a CPU.
    BEHIND_OWN_THREADS,
    BEHIND_OTHERS,
    // The usual short delay after a wake-up. The activity is that of the wait which had ended.
    WAKING_UP,
};

// Whose time is accounted for.
enum basis {
    BASIS_PATH,    // the critical path, so that the total is the elapsed time
    BASIS_THREAD,  // one thread alone, where the recording has no wakers to follow
    BASIS_THREADS, // all the threads that were at work
    BASIS_CPU,     // only the running time, where the recording has no waits
};

// Compared as bytes, so there is no padding.
struct cost_key {
    const char *program; // the thread's name; interned
    const char *peer;    // that of the thread which waited for this one or else woke it; or NULL
    stack_id stack, peer_stack;
    enum activity activity;
    enum circumstance circumstance;
};

struct cost {
    struct cost_key key;
    unsigned traits, peer_traits; // enum trait
    struct code_place place, peer_place;
    const char *callee, *syscall;
    bool is_woken_from_outside;
    i32 tid; // of one of its threads
    u64 time;
    u64 episodes, whole; // how many it has a part of, and their whole length
};

struct cost_request {
    bool keeps_path;     // even where the work is done beside it
    const int_vec *pids; // only these processes' threads, unless it is empty
    const int_vec *tids; // likewise
};

struct costs {
    VEC(struct cost) list;
    enum basis basis;
    u64 total, elapsed;
    bool is_timed; // if not, the costs are in cycles
    bool sees_kernel, has_wakers;
    struct episode_thread root;
    size_t threads, processes; // that the costs are of
    size_t idle_threads;       // that are left out
    u64 gaps;                  // of a path: sleeps whose waker is unknown, or could not be followed
    size_t brief_processes;
    double crowd;                    // see cpu_loads_crowd()
    const struct quota_gauge *quota; // that throttled most, or NULL
    const struct gauges *gauges;
    struct trait_finder finder;
};

// The episodes, of which there must be some, and the gauges must outlive the costs.
void costs_build(struct costs *costs, const struct episodes *episodes, const struct gauges *gauges,
                 const struct cost_request *request);
void costs_deinit(struct costs *costs);

// Where the account has it.
static inline enum activity cost_heading(const struct cost *cost)
{
    return cost->key.circumstance == WAKING_UP         ? ACTIVITY_QUEUED
           : cost->key.circumstance == AWAITED_AT_LOCK ? ACTIVITY_LOCKS
                                                       : cost->key.activity;
}

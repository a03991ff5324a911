// Follows the threads of a stream through their system calls, and tells a view of those and of the
// other events, in time order. The stream may be live or recorded, by us or by perf.
#pragma once

#include "analysis/syscalls/descriptors.h"
#include "analysis/syscalls/tally.h"
#include "arch/syscalls/choice.h"
#include "events/tracepoint.h"
#include "stream/stream.h"

enum event_role {
    ROLE_UNDECIDED,
    ROLE_HIDDEN,
    ROLE_SHOWN,
    ROLE_ENTRY,
    ROLE_EXIT,
    ROLE_MAJOR_FAULT,
    ROLE_MINOR_FAULT,
    ROLE_RUNTIME, // sched:sched_stat_runtime, to be added up
};

enum call_stage {
    CALL_WHOLE,     // it is over, whether or not it returned
    CALL_BEGUN,     // something else has happened before its return
    CALL_CONTINUED, // it is over, and it was told of as begun or its entry was not seen
};

// A `stack` is resolved, or NULL.
struct follower_view {
    void (*call)(struct follower_view *view, const struct call *call, enum call_stage stage,
                 const struct callchain *stack);
    void (*event)(struct follower_view *view, const struct moment *moment, enum event_role role,
                  const struct callchain *stack);
    // `when` is NULL for the total.
    void (*loss)(struct follower_view *view, const struct sample *when, u64 count);
};

struct follower_options {
    bool failures_only;
    u64 longer_than;                      // nanoseconds
    u64 events_max, max_stack, min_stack; // 0 for any
    bool tallies;
    const int_vec *excluded; // processes and threads
};

// Fill in the first four fields and zero the rest.
struct follower {
    const struct follower_options *options;
    const struct syscall_choice *choice;
    struct stream *stream;
    struct follower_view *view; // NULL to only tally

    struct syscall_tally tally;
    struct descriptors descriptors;
    u64 first_time;
    u64 shown; // calls and events
    u64 lost;  // events, as far as the place of their loss is known
    u64 named_by_kernel;

    // The rest is private.
    VEC(struct calling_thread *) callers;
    struct map by_tid;
    struct calling_thread *unshown; // whose entry is the latest thing to have happened
    struct buffer exit_clips;
    struct callchain stack;
};

void follower_deinit(struct follower *follower);

// `role` is that of a sample's event.
void follower_see(struct follower *follower, const struct moment *moment, enum event_role role);
// Reports to the view a call that has not returned, if it is the latest thing and was entered
// before `time`.
void follower_catch_up(struct follower *follower, u64 time);
// Reports to the view all the calls that have not returned.
void follower_finish(struct follower *follower);

static inline bool follower_has_had_enough(const struct follower *follower)
{
    return follower->options->events_max && follower->shown >= follower->options->events_max;
}

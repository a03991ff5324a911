// One run of counting: start the command, wait for the end, and read the counters on the way.
#pragma once

#include "capture/control.h"
#include "capture/count_round.h"

struct counting {
    struct event_list *events;
    struct target *target;
    struct control *control;
    struct counter_options options;
    u64 interval;       // between rounds; 0 for one round, at the end
    u64 most_intervals; // or 0
    u64 timeout;        // or 0
    bool wants_topology;
    int cache_level;     // with caches up to this one, or 0
    bool needs_an_event; // so it is an error if the machine has none of them
    bool divert_output;  // see workload_prepare()
    count_listener *listener;
    void *context;

    // What the runs so far came to.
    int status;                  // the command's; 0 if there is none, or we ended it
    int signal;                  // that killed it, or 0
    bool stopped;                // by a signal or through --control: no more runs are wanted
    bool user_only;              // as in struct counters
    struct error *absence;       // likewise
    const struct event *starved; // the leader of a group that never got its counters, or NULL
    int_vec kept;                // private
};

// The context of that error, in the words that callers of perf look for.
#define NOTHING_TO_COUNT "No supported events found"

// `argv` may be empty. Call interrupt_catch() first.
MUST_CHECK struct error *counting_run(struct counting *counting, char *const *argv);
// Closing the counters can take seconds, so show the results before calling this.
void counting_deinit(struct counting *counting);

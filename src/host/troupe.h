// Processes that act out a script: each runs, sleeps, waits to be woken and wakes others.
#pragma once

#include "base/error.h"
#include "base/vec.h"

enum {
    ACTORS_MOST = 10000
};

enum act_kind {
    ACT_RUN,   // for `amount` of CPU time
    ACT_SLEEP, // for that long
    ACT_WAIT,  // until it is woken; a wakeup that came early counts
    ACT_WAKE,  // the actor whose index is `amount`
};

struct act {
    enum act_kind kind;
    u64 amount;
};

struct actor {
    const char *name;
    i32 tid; // of the task that it plays
    VEC(struct act) acts;
};

struct troupe {
    VEC(struct actor) actors;
};

struct performance {
    u64 elapsed, cpu_time;
};

// Starts a process for each actor, called ":NAME", and waits for them all. They end if we do.
MUST_CHECK struct error *troupe_perform(const struct troupe *troupe, struct performance *result);
void troupe_deinit(struct troupe *troupe);

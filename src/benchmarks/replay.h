// Processes that act out a script: each runs, sleeps, waits to be woken and wakes others.
#pragma once

#include "base/error.h"
#include "base/vec.h"

enum {
    REPLAYED_TASKS_MAX = 10000
};

enum atom_kind {
    ATOM_RUN,   // for `amount` of CPU time
    ATOM_SLEEP, // for that long
    ATOM_WAIT,  // until it is woken; a wakeup that came early counts
    ATOM_WAKE,  // the task whose index is `amount`
};

struct atom {
    enum atom_kind kind;
    u64 amount;
};

struct replayed_task {
    const char *name;
    i32 tid; // of the task that it plays
    VEC(struct atom) atoms;
};

struct replay_script {
    VEC(struct replayed_task) replayed_tasks;
};

struct replay_times {
    u64 elapsed, cpu_time;
};

// Starts a process for each task, called ":NAME", and waits for them all. They end if we do.
MUST_CHECK struct error *replay_script_run(const struct replay_script *replay_script,
                                           struct replay_times *result);
void replay_script_deinit(struct replay_script *replay_script);

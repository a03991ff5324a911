// Every turn that a task had on a CPU, in order, and each task's sums: what `sched timehist` shows.
#pragma once

#include "analysis/sched/scheduler.h"
#include "base/statistics.h"

struct turn {
    const struct sched_switch *change; // that ended it
    u64 time, wait, delay, run;        // cut to the chosen span of time
};

struct turn_sums {
    const char *comm;
    i32 tid, pid, parent, cpu;
    u64 count, migrations;
    u64 run, least, average, most;
    u64 sleep, blocked, preempted, delay;
    double deviation; // the standard error of the average, as a percentage of it
    struct series runs;
};

typedef VEC(struct turn_sums) turn_sums_vec;

// Fill in the first part and zero the rest.
struct history {
    const struct filter *filter; // its pids, tids, cpus, and one span of time
    const int_vec *priorities;   // only tasks of these, unless it is empty
    bool idle_only; // only the idle tasks' turns, summed under the task that ran before each
    void *context;  // for these, which may be NULL:
    void (*on_turn)(void *context, const struct turn *turn);
    void (*on_wakeup)(void *context, const struct sched_task *task, const struct sched_task *waker);
    void (*on_migration)(void *context, const struct sched_task *task,
                         const struct sched_task *mover, i32 from, i32 to);
    void (*on_loss)(void *context, u64 count);

    turn_sums_vec tasks, idle;
    u64 start, end; // of the switches in the span
    struct scheduler scheduler;

    turn_sums_vec live;
    VEC(struct sched_task *) before_idle; // by CPU
    u64 from, to;
};

MUST_CHECK struct error *history_read(struct history *history, struct stream *stream,
                                      const int *stop);
void history_deinit(struct history *history);

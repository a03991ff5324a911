// Follows the scheduler's tracepoints, and tells an observer what each task did and for how long.
//
//            woke            switched in          switched out
//   sleeping ───▶ runnable ──────────────▶ running ───────────▶ sleeping, blocked or runnable
//   ├───────── wait ──────────────────────┤├──── run ─────────┤
//                 ├──────── delay ────────┤
//
// A wakeup may come just before the switch out. The delay is then the whole wait.
//
// A time is known only if both of its ends were seen with no loss between them. Memory use grows
// with the tasks that are alive.
#pragma once

#include "stream/handlers.h"

#define UNKNOWN_TIME UINT64_MAX
#define SWITCH_EVENT "sched:sched_switch"

enum task_state {
    TASK_UNSEEN,
    TASK_RUNNING,
    TASK_RUNNABLE,
    TASK_SLEEPING,
    TASK_BLOCKED, // uninterruptibly, which is mostly for I/O
    TASK_STATE_COUNT
};

enum {
    COMM_SIZE = 16
};

// Each CPU has an idle task of its own, whose tid is 0.
struct sched_task {
    u32 slot;             // small, and reused once the task has ended: for an observer's arrays
    i32 tid, pid, parent; // the last two are -1 if unknown
    const char *comm;     // interned in the stream
    i32 cpu;              // the last that it ran on, or -1
    i32 priority;         // when it was last switched in, or -1
    enum task_state state;
    u64 since;
    bool alive, has_run;
    bool is_recorded; // and not only named by the events of others. Settled when it ends.

    // About its latest turn on a CPU; UNKNOWN_TIME where they were not measured.
    u64 wait, delay;
    u64 before_migration; // the part of that delay until it was last moved to another CPU, or 0
    char waited_as;       // the kernel's letter for the state in which it left its CPU before that

    // The rest is private.
    u64 in_at, out_at, ready_at; // or 0
    u64 early_wakeup;            // the last that another CPU sent during its latest turn, or 0
    char out_letter;
    char traced_comm[COMM_SIZE];
};

struct sched_switch {
    const struct moment *moment;
    struct sched_task *out, *in; // `in` is NULL if it is not known
    char letter;                 // of the state that `out` is left in: R, S, D, …
    i32 priority;                // of `out`
    u64 run;                     // of `out`, or UNKNOWN_TIME
};

// Any may be NULL. The scheduler's `now` and `cpu` say when and where.
struct sched_observer {
    void (*switched)(void *context, const struct sched_switch *change);
    void (*arrived)(void *context, struct sched_task *task); // it has got a CPU
    // `waker` was running; with `by_interrupt`, it only happened to be.
    void (*woke)(void *context, struct sched_task *task, struct sched_task *waker,
                 bool by_interrupt);
    void (*migrated)(void *context, struct sched_task *task, struct sched_task *mover, i32 from,
                     i32 to);
    void (*charged)(void *context, struct sched_task *task, u64 runtime); // by the kernel's count
    void (*spent)(void *context, struct sched_task *task); // its `state` has lasted until now
    void (*ended)(void *context, struct sched_task *task); // it, or the recording
    void (*lost)(void *context, u64 count);
};

// What was wrong with the events.
struct sched_flaws {
    u64 missed_switches; // a task left a CPU that it was not seen to get
    u64 missed_wakeups;  // a task got one straight from sleep
    u64 dropped_times;   // that reach across lost events
    u64 reused_tids;
    u64 unordered;
};

struct sched_cpu {
    struct sched_task *current, *idle; // or NULL
    bool has_switched;
};

// Fill in the first two fields and zero the rest.
struct scheduler {
    const struct sched_observer *observer;
    void *context;

    u64 first, now, lost_at;
    i32 cpu;
    VEC(struct sched_cpu) cpus;
    struct sched_flaws flaws;
    u64 switches, wakeups;
    bool follows_tasks; // only some were recorded, and their own records say when they get a CPU
    struct stream *stream;
    struct handlers handlers;

    // The rest is private.
    VEC(struct trace_handler) table;
    VEC(struct sched_task *) tasks;
    u32_vec free_slots;
    struct map by_tid, aliases, parents, letters;
    u64_vec used_tids; // a bit for each
};

// Reads the recording to its end, or until `*stop` is set. `stop` may be NULL.
MUST_CHECK struct error *scheduler_read(struct scheduler *scheduler, struct stream *stream,
                                        const int *stop);
void scheduler_deinit(struct scheduler *scheduler);

// The same in steps: between these two, give `handlers` the recording. `more` may be NULL.
void scheduler_begin(struct scheduler *scheduler, struct stream *stream,
                     const struct trace_handler *more);
void scheduler_finish(struct scheduler *scheduler);
// The handlers of `more` get the scheduler as their context, and start with this. False if the
// moment has no CPU or time.
bool scheduler_advance(struct scheduler *scheduler, const struct moment *moment);
// The task that was running when a tracepoint fired, given its common_pid.
struct sched_task *scheduler_current(struct scheduler *scheduler, const struct traced *event,
                                     i32 tid);

// An observer's own item for a task, in a VEC. It starts as zeros; clear it when the task ends.
#define task_item(vec, task)                          \
    ({                                                \
        vec_extend(vec, (size_t)(task)->slot + 1, 0); \
        &(vec)->items[(task)->slot];                  \
    })

static inline u64 known_or_zero(u64 time)
{
    return time == UNKNOWN_TIME ? 0 : time;
}

// What every CPU and every task did over time: the data of `timechart`, and the states of a
// timeline. It grows with the number of events.
#pragma once

#include "analysis/sched/scheduler.h"

#define IDLE_EVENT "power:cpu_idle"
#define FREQUENCY_EVENT "power:cpu_frequency"
#define CALL_PREFIX "syscalls:sys_enter_"
#define RETURN_PREFIX "syscalls:sys_exit_"

enum io_kind {
    IO_READ,
    IO_WRITE,
    IO_SYNC,
    IO_RECEIVE,
    IO_SEND,
    IO_POLL,
    IO_FAILED,
    IO_KIND_COUNT
};

// The system calls of each kind, as the syscalls: tracepoints name them. NULL-terminated.
extern const char *const io_calls[IO_FAILED][7];

struct bar {
    u64 start, end;
    u32 kind, detail; // see each list
};

typedef VEC(struct bar) bar_vec; // in time order

struct chart_wakeup {
    u64 time;
    u32 waker; // an index of `tasks`, or NO_ID for an interrupt
};

struct chart_task {
    const char *comm;
    i32 tid, pid;
    bool is_recorded;
    bar_vec states; // an enum task_state, and the CPU that it last ran on
    bar_vec calls;  // an enum io_kind, and the bytes moved or the errno
    VEC(struct chart_wakeup) wakeups;
};

struct chart_cpu {
    bar_vec turns;       // TASK_RUNNING, and an index of `tasks`
    bar_vec naps;        // 0, and the idle state's number
    bar_vec frequencies; // 0, and kilohertz
};

// Fill in the first two fields and zero the rest.
struct chart {
    bool skips_eagain;
    u64 merge_distance; // calls of one kind that are no further apart become one

    u64 start, end;
    VEC(struct chart_task) tasks;
    VEC(struct chart_cpu) cpus;
    struct scheduler scheduler;
    u32_vec task_by_slot; // plus one
    struct map kind_by_tracepoint;
    string_vec event_names;
};

MUST_CHECK struct error *chart_read(struct chart *chart, struct stream *stream);
// The same in steps: between these two, give `scheduler.handlers` the recording.
void chart_begin(struct chart *chart, struct stream *stream);
void chart_finish(struct chart *chart);
void chart_deinit(struct chart *chart);

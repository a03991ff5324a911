// Running processes and threads, as /proc shows them.
#pragma once

#include "base/vec.h"

#include <sys/types.h>

// These add ids in order. A process that has ended has no threads.
void processes_running(int_vec *pids);
void threads_of(pid_t pid, int_vec *tids);
// Adds the living descendants of the processes that `pids` holds, and sorts it. The caller and its
// own descendants are not added, nor are those of `barred`, which may be NULL, and theirs.
void processes_add_descendants(int_vec *pids, const int_vec *barred);

// The fields of a task's `stat` file, numbered as in proc(5).
enum {
    PROC_STAT_PARENT = 4,
    PROC_STAT_FLAGS = 9,
    PROC_STAT_USER_TIME = 14,
    PROC_STAT_SYSTEM_TIME,
    PROC_STAT_CHILDREN_USER_TIME,
    PROC_STAT_CHILDREN_SYSTEM_TIME,
    PROC_STAT_START_TIME = 22,
    PROC_STAT_START_CODE = 26,
    PROC_STAT_END_CODE,
    PROC_STAT_START_STACK,
    PROC_STAT_START_DATA = 45,
    PROC_STAT_END_DATA,
};

// All zeros for a task that is not there. Times are in clock ticks.
struct proc_stat {
    bool exists;
    u64 fields[PROC_STAT_END_DATA + 1];
};

struct proc_stat process_stat(pid_t pid);

// The process that a thread belongs to, or -1 if there is no such thread.
pid_t task_process(pid_t tid);
// Its real user, or -1.
uid_t task_user(pid_t tid);
// Its name, for the caller to free; or NULL.
char *task_name(pid_t tid);
// As ps shows it, such as 'R' or 'S'; or NUL once it has ended.
char thread_state_letter(pid_t tid);
// False once it has ended, even if nobody has waited for it yet.
bool thread_is_alive(pid_t tid);
bool process_is_alive(pid_t pid);
// False only for a thread that may still be waiting for its first turn on a CPU.
bool thread_has_run(pid_t tid);

// Nanoseconds, in steps of a clock tick.
struct cpu_time {
    u64 user, system;
};

// These are false if there is no such thing. A process includes the children it has waited for.
bool thread_cpu_time(pid_t tid, struct cpu_time *time);
bool process_cpu_time(pid_t pid, struct cpu_time *time);
bool cpu_busy_time(int cpu, struct cpu_time *time);
// Both kinds together, to the nanosecond as of the scheduler's last look at the thread.
bool thread_run_time(pid_t tid, u64 *time);
// The sum of a process's two times, in which its own part is exact; or 0.
u64 process_total_time(pid_t pid);

// Nanoseconds of all CPUs together, in steps of a clock tick.
struct machine_time {
    u64 busy;   // in tasks
    u64 stolen; // by the host, while a virtual CPU wanted to run
};

struct machine_time machine_time_now(void);

// A descriptor to poll, which becomes readable when the process may have ended: a pidfd, or where
// the kernel has none, the ticker below. Call watch_rearm() before each look.
int process_watch(pid_t pid);
// Readable many times a second, for an end that the kernel does not announce.
int watch_ticker(void);
void watch_rearm(int watch);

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

// A descriptor to poll, which becomes readable when the process may have ended: a pidfd, or where
// the kernel has none, the ticker below. Call watch_rearm() before each look.
int process_watch(pid_t pid);
// Readable many times a second, for an end that the kernel does not announce.
int watch_ticker(void);
void watch_rearm(int watch);

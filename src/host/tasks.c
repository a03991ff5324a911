#include "host/tasks.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/parse.h"

#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

static void list_numbers(const char *directory, int_vec *numbers)
{
    scoped(string_vec_free) string_vec names = {0};
    list_directory(&names, "%s", directory);
    int number;
    vec_each (name, &names)
        if (parse_int(*name, &number))
            vec_push(numbers, number);
    int_vec_normalise(numbers);
}

void processes_running(int_vec *pids)
{
    list_numbers("/proc", pids);
}

void threads_of(pid_t pid, int_vec *tids)
{
    autofree char *directory = xasprintf("/proc/%d/task", pid);
    list_numbers(directory, tids);
}

// A name cannot fake a field: the kernel escapes its newlines.
static i64 status_number(pid_t tid, const char *label)
{
    autofree char *status = read_text("/proc/%d/status", tid);
    const char *field = status ? strstr(status, label) : NULL;
    return field ? strtoll(field + strlen(label), NULL, 10) : -1;
}

// "412 (name) S 1 …", which the kernel writes much faster than the status.
static pid_t parent_of(pid_t pid)
{
    autofree char *stat = read_text("/proc/%d/stat", pid);
    const char *end = stat ? strrchr(stat, ')') : NULL;
    return end && strlen(end) > strlen(") S ") ? (pid_t)strtol(end + strlen(") S "), NULL, 10) : -1;
}

void processes_add_descendants(int_vec *pids, const int_vec *barred)
{
    autovec int_vec everyone = {0}, parents = {0};
    processes_running(&everyone);
    vec_each (pid, &everyone)
        vec_push(&parents, *pid == getpid() ? -1 : parent_of(*pid));
    for (size_t i = 0; barred && i < everyone.count; i++)
        if (int_vec_has(barred, everyone.items[i]))
            parents.items[i] = -1;
    scoped(map_deinit) struct map members = {0};
    vec_each (pid, pids)
        map_set(&members, *pid, 0);
    // Children mostly have higher ids than their parents, so few passes are needed.
    for (size_t before = 0; before != pids->count;) {
        before = pids->count;
        for (size_t i = 0; i < everyone.count; i++) {
            if (parents.items[i] <= 0 || map_get(&members, parents.items[i]) == NO_ID)
                continue;
            parents.items[i] = -1;
            if (map_get(&members, everyone.items[i]) != NO_ID)
                continue;
            map_set(&members, everyone.items[i], 0);
            if (process_is_alive(everyone.items[i]))
                vec_push(pids, everyone.items[i]);
        }
    }
    int_vec_normalise(pids);
}

pid_t task_process(pid_t tid)
{
    return (pid_t)status_number(tid, "\nTgid:");
}

uid_t task_user(pid_t tid)
{
    return (uid_t)status_number(tid, "\nUid:");
}

char *task_name(pid_t tid)
{
    return read_text("/proc/%d/comm", tid);
}

char thread_state_letter(pid_t tid)
{
    autofree char *status = read_text("/proc/%d/status", tid);
    const char *line = status ? strstr(status, "\nState:\t") : NULL;
    const char *letter = line ? line + strlen("\nState:\t") : "";
    return *letter == 'Z' || *letter == 'X' ? '\0' : *letter;
}

bool thread_is_alive(pid_t tid)
{
    return thread_state_letter(tid);
}

// The first thread may end long before the others, and is a zombie until they do.
bool process_is_alive(pid_t pid)
{
    return thread_is_alive(pid) || status_number(pid, "\nThreads:") > 1;
}

// Reads `count` tick counts, as nanoseconds, after skipping some words.
static bool scan_ticks(const char *text, int skipped, u64 *times, int count)
{
    for (int i = -skipped; i < count && text; i++) {
        text = strchr(text + 1, ' ');
        if (text && i >= 0)
            times[i] = strtoull(text, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK));
    }
    return text;
}

static bool task_cpu_time(const char *stat, bool with_children, struct cpu_time *time)
{
    u64 times[4] = {0}; // utime, stime, cutime and cstime: the twelfth word after the name, and on
    if (!stat || !scan_ticks(strrchr(stat, ')'), 11, times, with_children ? 4 : 2))
        return false;
    *time = (struct cpu_time){times[0] + times[2], times[1] + times[3]};
    return true;
}

bool thread_cpu_time(pid_t tid, struct cpu_time *time)
{
    autofree char *stat = read_text("/proc/%d/task/%d/stat", tid, tid);
    return task_cpu_time(stat, false, time);
}

bool process_cpu_time(pid_t pid, struct cpu_time *time)
{
    autofree char *stat = read_text("/proc/%d/stat", pid);
    return task_cpu_time(stat, true, time);
}

u64 process_total_time(pid_t pid)
{
    autofree char *stat = read_text("/proc/%d/stat", pid);
    u64 children[2]; // cutime and cstime
    clockid_t clock;
    struct timespec own;
    if (!stat || !scan_ticks(strrchr(stat, ')'), 13, children, 2) ||
        clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &own) != 0)
        return 0;
    return own.tv_sec * SECOND + own.tv_nsec + children[0] + children[1];
}

bool thread_has_run(pid_t tid)
{
    struct cpu_time time;
    return status_number(tid, "\nvoluntary_ctxt_switches:") != 0 ||
           status_number(tid, "\nnonvoluntary_ctxt_switches:") != 0 ||
           !thread_cpu_time(tid, &time) || time.user || time.system;
}

bool thread_run_time(pid_t tid, u64 *time)
{
    autofree char *times = read_text("/proc/%d/task/%d/schedstat", tid, tid);
    *time = times ? strtoull(times, NULL, 10) : 0;
    return times;
}

bool cpu_busy_time(int cpu, struct cpu_time *time)
{
    autofree char *stat = read_text("/proc/stat"), *label = xasprintf("\ncpu%d ", cpu);
    u64 times[3]; // user, nice and system
    if (!stat || !scan_ticks(strstr(stat, label), 0, times, 3))
        return false;
    *time = (struct cpu_time){times[0] + times[1], times[2]};
    return true;
}

int watch_ticker(void)
{
    const struct timespec tick = {.tv_nsec = 10 * MILLISECOND};
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (fd >= 0)
        timerfd_settime(fd, 0, &(struct itimerspec){tick, tick}, NULL);
    return fd;
}

int process_watch(pid_t pid)
{
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    return fd >= 0 ? fd : watch_ticker();
}

void watch_rearm(int watch)
{
    u64 ticks;
    (void)!read(watch, &ticks, sizeof ticks); // a pidfd refuses, and needs nothing
}

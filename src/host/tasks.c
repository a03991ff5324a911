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
    return number_after(status, label, -1);
}

// "412 (name) S 1 …", which the kernel writes much faster than the status. `text` may be NULL.
static struct proc_stat parse_stat(const char *text)
{
    const char *at = text ? strrchr(text, ')') : NULL;
    struct proc_stat stat = {.exists = at};
    for (size_t field = 3; at && field < ARRAY_SIZE(stat.fields) && (at = strchr(at, ' ')); field++)
        stat.fields[field] = strtoull(++at, NULL, 10);
    return stat;
}

struct proc_stat process_stat(pid_t pid)
{
    autofree char *text = read_text("/proc/%d/stat", pid);
    return parse_stat(text);
}

void processes_add_descendants(int_vec *pids, const int_vec *barred)
{
    autovec int_vec everyone = {0}, parents = {0};
    processes_running(&everyone);
    vec_each (pid, &everyone)
        vec_push(&parents,
                 *pid == getpid() ? -1 : (pid_t)process_stat(*pid).fields[PROC_STAT_PARENT]);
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

static u64 from_ticks(u64 ticks)
{
    return ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

bool thread_cpu_time(pid_t tid, struct cpu_time *time)
{
    autofree char *text = read_text("/proc/%d/task/%d/stat", tid, tid);
    struct proc_stat stat = parse_stat(text);
    if (stat.exists)
        *time = (struct cpu_time){from_ticks(stat.fields[PROC_STAT_USER_TIME]),
                                  from_ticks(stat.fields[PROC_STAT_SYSTEM_TIME])};
    return stat.exists;
}

bool process_cpu_time(pid_t pid, struct cpu_time *time)
{
    struct proc_stat stat = process_stat(pid);
    const u64 *ticks = stat.fields;
    if (stat.exists)
        *time = (struct cpu_time){
            from_ticks(ticks[PROC_STAT_USER_TIME] + ticks[PROC_STAT_CHILDREN_USER_TIME]),
            from_ticks(ticks[PROC_STAT_SYSTEM_TIME] + ticks[PROC_STAT_CHILDREN_SYSTEM_TIME])};
    return stat.exists;
}

u64 process_total_time(pid_t pid)
{
    struct proc_stat stat = process_stat(pid);
    clockid_t clock;
    struct timespec own;
    if (!stat.exists || clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &own) != 0)
        return 0;
    return timespec_nanoseconds(own) + from_ticks(stat.fields[PROC_STAT_CHILDREN_USER_TIME] +
                                                  stat.fields[PROC_STAT_CHILDREN_SYSTEM_TIME]);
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

// The columns of a line of /proc/stat.
enum {
    TICKS_USER,
    TICKS_NICE,
    TICKS_SYSTEM,
    TICKS_STOLEN = 7,
    TICKS_COLUMNS,
};

static bool read_cpu_ticks(const char *label, u64 ticks[TICKS_COLUMNS])
{
    autofree char *stat = read_text("/proc/stat");
    char *line = stat ? strstr(stat, label) : NULL, *at = line ? line + strlen(label) : NULL;
    for (size_t i = 0; i < TICKS_COLUMNS; i++)
        ticks[i] = at ? strtoull(at, &at, 10) : 0;
    return line;
}

bool cpu_busy_time(int cpu, struct cpu_time *time)
{
    autofree char *label = xasprintf("\ncpu%d ", cpu);
    u64 ticks[TICKS_COLUMNS];
    if (!read_cpu_ticks(label, ticks))
        return false;
    *time = (struct cpu_time){from_ticks(ticks[TICKS_USER] + ticks[TICKS_NICE]),
                              from_ticks(ticks[TICKS_SYSTEM])};
    return true;
}

struct machine_time machine_time_now(void)
{
    u64 ticks[TICKS_COLUMNS];
    read_cpu_ticks("cpu ", ticks);
    return (struct machine_time){
        from_ticks(ticks[TICKS_USER] + ticks[TICKS_NICE] + ticks[TICKS_SYSTEM]),
        from_ticks(ticks[TICKS_STOLEN])};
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

#include "analysis/explain/rules.h"

#include "base/clock.h"

static const struct {
    const char *key, *heading, *phrase;
} activities[ACTIVITY_COUNT] = {
    [ACTIVITY_COMPUTING] = {"computing", "computing", "Computing in"},
    [ACTIVITY_KERNEL] = {"kernel", "in the kernel", "In the kernel for"},
    [ACTIVITY_FAULTS] = {"page_faults", "page faults", "Page faults in"},
    [ACTIVITY_UNSAMPLED] = {"not_sampled", "running, not sampled", "Running in"},
    [ACTIVITY_QUEUED] = {"cpu_wait", "waiting for a CPU", "Waiting for a CPU in"},
    [ACTIVITY_THROTTLED] = {"throttled", "throttled by a quota", "Throttled in"},
    [ACTIVITY_DISK] = {"disk", "disk", "Waiting for the disk in"},
    [ACTIVITY_NETWORK] = {"network", "network", "Waiting on a socket in"},
    [ACTIVITY_PIPES] = {"pipes", "pipes and terminals", "Waiting on a pipe or terminal in"},
    [ACTIVITY_LOCKS] = {"locks", "locks", "Waiting for a lock in"},
    [ACTIVITY_SLEEPING] = {"sleeping", "sleeping", "Sleeping in"},
    [ACTIVITY_CHILDREN] = {"children", "children", "Starting or awaiting a child in"},
    [ACTIVITY_OTHER_WAITS] = {"other_waits", "other waits", "Waiting in"},
    [ACTIVITY_UNKNOWN_WAITS] = {"unknown_waits", "waiting, cause unknown", "Waiting in"},
};

const char *activity_key(enum activity activity)
{
    return activities[activity].key;
}

const char *activity_heading(enum activity activity)
{
    return activities[activity].heading;
}

const char *activity_phrase(enum activity activity)
{
    return activities[activity].phrase;
}

// ---- What each rule matches

#define MATCHER(name, condition)                                         \
    static bool name(const struct costs *costs, const struct cost *cost) \
    {                                                                    \
        return condition;                                                \
    }
#define DOES(name) (cost->key.activity == ACTIVITY_##name)
#define WHILE(name) (cost->key.circumstance == (name))
#define HAS(name) (cost->traits & TRAIT_##name)

MATCHER(is_throttled, DOES(THROTTLED))
MATCHER(is_behind_own_threads, WHILE(BEHIND_OWN_THREADS))
MATCHER(is_behind_others, WHILE(BEHIND_OTHERS))
MATCHER(holds_a_lock, WHILE(AWAITED_AT_LOCK))
MATCHER(serves_a_socket, WHILE(AWAITED_AT_SOCKET))
MATCHER(holds_up_a_pipe, WHILE(AWAITED_AT_PIPE))
MATCHER(straggles, WHILE(STRAGGLING))
MATCHER(works_alone, WHILE(WORKING_ALONE))
MATCHER(waits_for_a_lock, DOES(LOCKS))
MATCHER(makes_children, DOES(CHILDREN) && !WHILE(LOOKING_ON))
MATCHER(uses_the_disk, DOES(DISK) || (DOES(KERNEL) && HAS(DISK)))
MATCHER(gets_memory,
        DOES(FAULTS) || (DOES(COMPUTING) && HAS(FAULT)) || (DOES(KERNEL) && HAS(MAPPING)))
MATCHER(sleeps, DOES(SLEEPING))
MATCHER(wakes_up, WHILE(WAKING_UP))
MATCHER(waits_on_a_socket, DOES(NETWORK))
MATCHER(waits_on_a_pipe, DOES(PIPES))
MATCHER(waits_otherwise, DOES(OTHER_WAITS))
MATCHER(waits_unseen, DOES(UNKNOWN_WAITS))
MATCHER(calls_the_kernel,
        cost->syscall && (DOES(KERNEL) || (DOES(COMPUTING) && HAS(WRAPPER))) && costs->sees_kernel)
MATCHER(is_in_the_kernel, DOES(KERNEL) || (DOES(COMPUTING) && HAS(WRAPPER)))
MATCHER(allocates, DOES(COMPUTING) && HAS(ALLOCATOR))
MATCHER(computes, DOES(COMPUTING))
MATCHER(computes_elsewhere, DOES(COMPUTING) && cost->key.program != costs->root.comm)

// ---- What each rule says

static void put_time(struct buffer *out, u64 time)
{
    if (time >= SECOND)
        put_format(out, "%.1f s", (double)time / SECOND);
    else if (time >= 10 * MILLISECOND)
        put_format(out, "%.0f ms", (double)time / MILLISECOND);
    else
        put_format(out, "%.2g ms", (double)time / MILLISECOND);
}

// ": 1,200 waits of 0.4 ms on average"
static void put_repeats(struct buffer *out, u64 count, const char *things, u64 whole)
{
    if (count < 2)
        return;
    put_text(out, ": ");
    put_grouped(out, count);
    put_format(out, " %s of ", things);
    put_time(out, whole / count);
    put_text(out, " on average");
}

static void say_quota(struct buffer *out, const struct cost_group *group)
{
    const struct quota_gauge *quota = group->explanation->costs.quota;
    put_format(out, "A CPU quota holds it back: the cgroup %s may use %.3g CPUs", quota->cgroup,
               (double)quota->quota / (double)quota->period);
}

static void say_crowd(struct buffer *out, const struct cost_group *group)
{
    put_format(out, "It has more threads than it gets CPUs: %.1f take turns on each",
               group->explanation->costs.crowd);
}

static void say_others(struct buffer *out, const struct cost_group *group)
{
    const struct gauges *gauges = group->explanation->costs.gauges;
    put_text(out, "Other programs have the CPUs that it needs");
    if (!gauges->were_read) {
        put_text(out, ", or a quota holds it back");
    } else if (gauges->recorder_time > group->finding->time / 4) {
        put_text(out, ". One is stethos, which ran for ");
        put_time(out, gauges->recorder_time);
    }
}

static void say_holder(struct buffer *out, const struct cost_group *group)
{
    enum activity activity = group->finding->sites[0].activity;
    if (group->heaviest->peer_traits & TRAIT_GIL) {
        put_text(out, "Threads take turns, since only one can have Python's global lock");
        return;
    }
    put_format(out, "A thread %s while it holds a lock that others wait for",
               activity == ACTIVITY_SLEEPING    ? "sleeps"
               : activity == ACTIVITY_COMPUTING ? "computes"
               : activity < ACTIVITY_QUEUED     ? "works"
                                                : "waits");
}

static void say_server(struct buffer *out, const struct cost_group *group)
{
    put_format(out, "%s is slow to answer on a socket", group->program);
}

static void say_stage(struct buffer *out, const struct cost_group *group)
{
    put_format(out, "%s is the slow stage of a pipeline", group->program);
}

static void say_serial(struct buffer *out, const struct cost_group *group)
{
    put_text(out, "Only one thread is at work, in a job that is parallel at other times");
}

static void say_straggler(struct buffer *out, const struct cost_group *group)
{
    put_text(out, "The work is shared unevenly: one thread is at it while the others have none");
}

static void say_lock(struct buffer *out, const struct cost_group *group)
{
    put_text(out, group->heaviest->traits & TRAIT_GIL ? "Threads wait for Python's global lock"
                                                      : "Threads wait for a lock");
    put_repeats(out, group->episodes, "waits", group->whole);
}

static void say_children(struct buffer *out, const struct cost_group *group)
{
    const struct costs *costs = &group->explanation->costs;
    if (!costs->brief_processes) {
        put_text(out, "It starts, ends or waits for threads and processes");
        return;
    }
    put_text(out, "It starts many brief processes: ");
    put_grouped(out, costs->brief_processes);
    put_text(out, " in all");
}

static void say_disk(struct buffer *out, const struct cost_group *group)
{
    put_text(out, "It waits for the disk");
    if (group->syscall)
        put_format(out, ", mostly in %s", group->syscall);
}

static void say_memory(struct buffer *out, const struct cost_group *group)
{
    put_text(out, "It touches fresh memory, which the kernel must map page by page");
}

static void say_sleep(struct buffer *out, const struct cost_group *group)
{
    put_text(out, "It sleeps until a timer ends");
    put_repeats(out, group->episodes, "sleeps", group->whole);
}

static void say_wake_ups(struct buffer *out, const struct cost_group *group)
{
    put_text(out, "Threads hand over to each other very often");
    put_repeats(out, group->wake_ups, "wake-ups", group->finding->waking);
}

static void say_wait(struct buffer *out, const struct cost_group *group)
{
    const struct cost *cost = group->heaviest;
    put_text(out, "It waits");
    if (cost->key.activity == ACTIVITY_NETWORK)
        put_text(out, " on a socket");
    else if (cost->key.activity == ACTIVITY_PIPES)
        put_text(out, cost->traits & TRAIT_TERMINAL ? " on the terminal" : " on a pipe");
    else if (group->syscall)
        put_format(out, " in %s", group->syscall);
    if (cost->is_woken_from_outside && !(cost->traits & TRAIT_TERMINAL))
        put_text(out, " for another program");
    put_repeats(out, group->episodes, "waits", group->whole);
}

static void say_unseen(struct buffer *out, const struct cost_group *group)
{
    put_text(out, "It waits, and the recording does not show for what");
    put_repeats(out, group->episodes, "waits", group->whole);
}

// ", which carry 1 byte each", if the system call is one that the gauges count.
static void put_bytes_each(struct buffer *out, const struct cost_group *group)
{
    const char *call = group->syscall + (*group->syscall == 'p');
    enum io_direction way = starts_with(call, "write") ? IO_WRITING : IO_READING;
    if (way == IO_READING && !streq(call, "read") && !streq(call, "readv") &&
        !streq(call, "read64"))
        return;
    vec_each (gauge, &group->explanation->costs.gauges->io) {
        if (gauge->tid != group->heaviest->tid || !gauge->calls[way])
            continue;
        u64 bytes = (u64)((double)gauge->bytes[way] / (double)gauge->calls[way] + 0.5);
        put_text(out, ", with ");
        put_grouped(out, bytes);
        put_format(out, " byte%s a call on average", bytes == 1 ? "" : "s");
        return;
    }
}

static void say_calls(struct buffer *out, const struct cost_group *group)
{
    put_format(out, "It spends its time in system calls, mostly %s", group->syscall);
    put_bytes_each(out, group);
}

static void say_kernel(struct buffer *out, const struct cost_group *group)
{
    put_text(out, "The kernel is at work for it");
    if (!group->syscall)
        return;
    put_format(out, "; the call seen most is %s", group->syscall);
    put_bytes_each(out, group);
}

static void say_allocator(struct buffer *out, const struct cost_group *group)
{
    put_text(out, "It spends its time allocating and freeing memory");
}

static void say_function(struct buffer *out, const struct cost_group *group)
{
    put_text(out, "One function does much of the computing");
}

static void say_caller(struct buffer *out, const struct cost_group *group)
{
    put_text(out, "One function does much of the computing, through those that it calls");
}

static void say_program(struct buffer *out, const struct cost_group *group)
{
    put_format(out, "%s computes, spread over many functions", group->program);
}

// ---- The table

#define WOKEN "Woken by"
#define AWAITED "Awaited by"

// What a thread did for others comes before what it did, since it says why that mattered.
const struct finding_rule finding_rules[] = {
    {"quota", is_throttled, GROUP_ALL, say_quota, .more = "view"},
    {"too-many-threads", is_behind_own_threads, GROUP_ALL, say_crowd, .more = "view"},
    {"cpus-taken", is_behind_others, GROUP_ALL, say_others, .more = "top", MORE_OF_MACHINE},
    {"lock-holder", holds_a_lock, GROUP_ALL, say_holder, AWAITED, "lock contention --user",
     MORE_OF_TARGET},
    {"slow-server", serves_a_socket, GROUP_BY_PROGRAM, say_server, AWAITED},
    {"slow-stage", holds_up_a_pipe, GROUP_BY_PROGRAM, say_stage, AWAITED},
    {"children", makes_children, GROUP_ALL, say_children, .more = "trace -e %process",
     MORE_OF_TARGET},
    {"serial-phase", works_alone, GROUP_ALL, say_serial},
    {"straggler", straggles, GROUP_ALL, say_straggler, .more = "view", .percent_min = 20},
    {"lock-wait", waits_for_a_lock, GROUP_BY_FUNCTION, say_lock, "Released by",
     "lock contention --user", MORE_OF_TARGET},
    {"lock-wait", waits_for_a_lock, GROUP_ALL, say_lock, "Released by", "lock contention --user",
     MORE_OF_TARGET},
    {"disk", uses_the_disk, GROUP_ALL, say_disk, .more = "trace -s", MORE_OF_TARGET},
    {"page-faults", gets_memory, GROUP_ALL, say_memory, .more = "flame -e page-faults",
     MORE_OF_TARGET},
    {"sleep", sleeps, GROUP_BY_FUNCTION, say_sleep},
    {"sleep", sleeps, GROUP_ALL, say_sleep},
    {"wake-ups", wakes_up, GROUP_ALL, say_wake_ups, WOKEN},
    {"network", waits_on_a_socket, GROUP_ALL, say_wait, WOKEN},
    {"pipe", waits_on_a_pipe, GROUP_ALL, say_wait, WOKEN},
    {"other-wait", waits_otherwise, GROUP_ALL, say_wait, WOKEN},
    {"unknown-wait", waits_unseen, GROUP_ALL, say_unseen, WOKEN, "trace -s", MORE_OF_TARGET},
    {"system-calls", calls_the_kernel, GROUP_BY_FUNCTION, say_calls, .more = "trace -s",
     MORE_OF_TARGET},
    {"kernel", is_in_the_kernel, GROUP_ALL, say_kernel, .more = "trace -s", MORE_OF_TARGET,
     .percent_min = 20},
    {"allocation", allocates, GROUP_ALL, say_allocator, .more = "heap", MORE_OF_OWN_TARGET},
    {"hot-function", computes, GROUP_BY_FUNCTION, say_function},
    {"hot-caller", computes, GROUP_UNDER_CALLER, say_caller, .percent_min = 33},
    {"busy-program", computes_elsewhere, GROUP_BY_PROGRAM, say_program, .percent_min = 20},
    {0},
};

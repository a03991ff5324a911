#include "runtimes/python/snapshots.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    // A snapshot takes the target's time, so one is taken for every so many samples, and stands for
    // those that follow. The count is set by averages, so that it favours no function.
    TIME_SHARE = 64, // one part in so many
    AVERAGED = 128,  // samples
    STRIDE_MAX = 16,
    BACKLOG_MAX = 32 * MIB,
};

#define AGE_MAX SECOND

struct snapshot {
    i32 tid;
    u64 time; // of the first sample that it stands for
    struct buffer notes;
};

typedef VEC(struct snapshot) snapshot_vec;

struct watched {
    i32 pid;
    struct python_target target;
};

struct pace {
    u64 cost, gap; // averages of a snapshot's time, and of that between samples
    u64 last_time;
    u32 skipped;
    i32 tid;
};

struct python_snapshots {
    struct followups followups;
    struct pace *paces; // by CPU
    struct python_memo memo;

    pthread_mutex_t lock;
    VEC(struct watched) processes;
    struct map by_pid;
    snapshot_vec fresh;
    size_t backlog; // bytes in those

    // For the stream's thread.
    snapshot_vec waiting; // latest first
    snapshot_vec current; // one for each thread
    struct map by_tid;
};

// ---- Taking them

static bool find_target(struct python_snapshots *all, i32 pid, struct python_target *target)
{
    pthread_mutex_lock(&all->lock);
    u32 index = all->backlog < BACKLOG_MAX ? map_get(&all->by_pid, pid) : NO_ID;
    if (index != NO_ID)
        *target = all->processes.items[index].target;
    pthread_mutex_unlock(&all->lock);
    return index != NO_ID;
}

static u64 blend(u64 average, u64 value)
{
    return average ? average + MIN(value, 8 * average) / AVERAGED - average / AVERAGED : value;
}

// A thread that has just come to this CPU may have no recent snapshot.
static bool is_due(struct pace *pace, const struct followed_sample *sample)
{
    pace->gap = blend(pace->gap, MIN(sample->time - pace->last_time, 10 * MILLISECOND));
    pace->last_time = sample->time;
    u64 stride = MIN(pace->cost * TIME_SHARE / MAX(pace->gap, 1), STRIDE_MAX);
    if (++pace->skipped < stride && sample->tid == pace->tid)
        return false;
    pace->skipped = 0;
    pace->tid = sample->tid;
    return true;
}

// Whether it wants to run, and on the CPU that we have.
static bool waits_for_cpu(const struct followed_sample *sample)
{
    enum {
        STATE = 3, // the numbers of fields, as in proc(5)
        PROCESSOR = 39,
    };
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/task/%d/stat", sample->pid, sample->tid);
    autoclose int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text - 1);
    text[MAX(size, 0)] = '\0';
    const char *at = strrchr(text, ')');
    if (!at || !starts_with(at, ") R"))
        return false;
    for (int field = STATE; at && field <= PROCESSOR; field++)
        at = strchr(at + 1, ' ');
    return at && strtol(at, NULL, 10) == sample->cpu;
}

static long own_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

// If the thread waits for our CPU after the scan, and we never left that, it has not run meanwhile.
// One that has gone to sleep is no longer where it was sampled.
static void take_snapshot(void *context, const struct followed_sample *sample)
{
    struct python_snapshots *all = context;
    struct pace *pace = &all->paces[sample->cpu];
    struct python_target target;
    if (!find_target(all, sample->pid, &target) || !is_due(pace, sample))
        return;
    u64 began = clock_now();
    long switches = own_switches();
    struct remote_memory memory = remote_of_process(sample->tid);
    struct snapshot snapshot = {sample->tid, sample->time};
    python_scan_thread(&(struct python_remote){&target, &memory, &all->memo, sample->pid},
                       sample->tid, python_thread_descriptor(sample->tid), &snapshot.notes);
    if (!waits_for_cpu(sample) || own_switches() != switches) {
        buffer_free(&snapshot.notes);
        pace->tid = 0;
        return;
    }
    pace->cost = blend(pace->cost ?: 20 * MICROSECOND, clock_now() - began);
    pthread_mutex_lock(&all->lock);
    vec_push(&all->fresh, snapshot);
    all->backlog += snapshot.notes.capacity;
    pthread_mutex_unlock(&all->lock);
}

// ---- Using them

static int latest_first(const void *a, const void *b)
{
    return COMPARE(((const struct snapshot *)b)->time, ((const struct snapshot *)a)->time);
}

static void collect(struct python_snapshots *all)
{
    pthread_mutex_lock(&all->lock);
    size_t count = all->fresh.count;
    vec_each (snapshot, &all->fresh)
        vec_push(&all->waiting, *snapshot);
    all->fresh.count = all->backlog = 0;
    pthread_mutex_unlock(&all->lock);
    if (count)
        vec_sort(&all->waiting, latest_first);
}

// Threads come and go, so before the list grows it loses those that have not been seen lately.
static void forget_old(struct python_snapshots *all, u64 time)
{
    size_t kept = 0;
    map_clear(&all->by_tid);
    vec_each (snapshot, &all->current) {
        if (snapshot->time + AGE_MAX < time) {
            buffer_free(&snapshot->notes);
        } else {
            map_set(&all->by_tid, snapshot->tid, kept);
            all->current.items[kept++] = *snapshot;
        }
    }
    all->current.count = kept;
}

static void make_current(struct python_snapshots *all, struct snapshot snapshot)
{
    if (all->current.count == all->current.capacity)
        forget_old(all, snapshot.time);
    u32 index = map_intern(&all->by_tid, snapshot.tid, all->current.count);
    vec_extend(&all->current, index + 1, 0);
    buffer_free(&all->current.items[index].notes);
    all->current.items[index] = snapshot;
}

struct bytes python_snapshot_at(struct python_snapshots *all, i32 tid, u64 time)
{
    if (!all->waiting.count || all->waiting.items[0].time <= time + MILLISECOND)
        collect(all);
    while (all->waiting.count && vec_last(&all->waiting)->time <= time)
        make_current(all, vec_pop(&all->waiting));
    u32 index = map_get(&all->by_tid, tid);
    const struct snapshot *found = index == NO_ID ? NULL : &all->current.items[index];
    return found && time <= found->time + AGE_MAX ? bytes_of(found->notes.data, found->notes.size)
                                                  : (struct bytes){0};
}

// ---- Starting and stopping

struct python_snapshots *python_snapshots_start(const struct rings *rings,
                                                const struct counters *counters)
{
    struct python_snapshots *all = xcalloc(1, sizeof *all);
    int last_cpu = 0;
    vec_each (ring, &rings->list)
        last_cpu = MAX(last_cpu, ring->cpu);
    all->paces = xcalloc(last_cpu + 1, sizeof *all->paces);
    pthread_mutex_init(&all->lock, NULL);
    followups_start(&all->followups, rings, counters, take_snapshot, all);
    return all;
}

static void free_snapshots(snapshot_vec *snapshots)
{
    vec_each (snapshot, snapshots)
        buffer_free(&snapshot->notes);
    vec_free(snapshots);
}

void python_snapshots_stop(struct python_snapshots *all)
{
    followups_stop(&all->followups);
    free_snapshots(&all->fresh);
    free_snapshots(&all->waiting);
    free_snapshots(&all->current);
    vec_free(&all->processes);
    map_deinit(&all->by_pid);
    map_deinit(&all->by_tid);
    free(all->paces);
    free(all);
}

void python_snapshots_add_process(struct python_snapshots *all, i32 pid,
                                  const struct python_target *target)
{
    pthread_mutex_lock(&all->lock);
    u32 index = map_intern(&all->by_pid, pid, all->processes.count);
    vec_extend(&all->processes, index + 1, 0);
    all->processes.items[index] = (struct watched){pid, *target};
    pthread_mutex_unlock(&all->lock);
}

void python_snapshots_remove_process(struct python_snapshots *all, i32 pid)
{
    pthread_mutex_lock(&all->lock);
    u32 index = map_get(&all->by_pid, pid);
    if (index != NO_ID) {
        all->processes.items[index] = vec_pop(&all->processes);
        map_set(&all->by_pid, all->processes.items[index].pid, index);
        map_remove(&all->by_pid, pid);
    }
    pthread_mutex_unlock(&all->lock);
}

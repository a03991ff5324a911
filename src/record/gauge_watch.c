#include "record/gauge_watch.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "perfdata/states.h"

#define READ_EVERY (50 * MILLISECOND)
#define LONG_QUEUE MILLISECOND

enum {
    QUOTAS_MAX = 64,
    THREADS_MAX = 4096,
};

// ---- Quotas

static void add_quota(struct gauge_watch *watch, const char *cgroup, u64 now)
{
    vec_each (gauge, &watch->gauges.quotas)
        if (streq(gauge->cgroup, cgroup))
            return;
    struct cpu_quota found;
    if (watch->throttled.count == QUOTAS_MAX || !cpu_quota_read(&watch->hierarchy, cgroup, &found))
        return;
    vec_push(&watch->gauges.quotas, (struct quota_gauge){intern_text(&watch->gauges.names, cgroup),
                                                         found.quota, found.period, now});
    vec_push(&watch->throttled, found.throttled);
}

// The root has a quota where it is a container's view of its own cgroup.
static void find_quotas(struct gauge_watch *watch, pid_t tid, u64 now)
{
    autofree char *cgroup = cpu_cgroup_of(&watch->hierarchy, tid);
    if (!cgroup)
        return;
    for (char *slash; (slash = strrchr(cgroup, '/')) && slash[1]; *slash = '\0')
        add_quota(watch, cgroup, now);
    add_quota(watch, "/", now);
}

// A cgroup may be removed as soon as its command ends, so it is read all along.
static void read_quotas(struct gauge_watch *watch)
{
    vec_each (gauge, &watch->gauges.quotas) {
        u64 *last = &watch->throttled.items[gauge - watch->gauges.quotas.items];
        struct cpu_quota found;
        if (!cpu_quota_read(&watch->hierarchy, gauge->cgroup, &found))
            continue;
        gauge->throttled += found.throttled - MIN(*last, found.throttled);
        *last = found.throttled;
    }
}

// ---- Reads and writes

static void read_io(struct gauge_watch *watch, pid_t tid, bool is_new)
{
    autofree char *text = read_text("/proc/%d/task/%d/io", tid, tid);
    size_t index = 0;
    while (index < watch->io.count && watch->io.items[index].tid != tid)
        index++;
    if (!text || index == THREADS_MAX)
        return;
    struct io_gauge found = {tid,
                             {number_after(text, "syscr:", 0), number_after(text, "syscw:", 0)},
                             {number_after(text, "rchar:", 0), number_after(text, "wchar:", 0)}};
    if (index == watch->io.count) {
        vec_push(&watch->io, is_new ? (struct io_gauge){tid} : found);
        vec_push(&watch->gauges.io, (struct io_gauge){tid});
    }
    struct io_gauge *last = &watch->io.items[index], *gauge = &watch->gauges.io.items[index];
    for (int way = 0; way < IO_DIRECTION_COUNT; way++) {
        gauge->calls[way] += found.calls[way] - MIN(last->calls[way], found.calls[way]);
        gauge->bytes[way] += found.bytes[way] - MIN(last->bytes[way], found.bytes[way]);
    }
    *last = found;
}

// ---- Watching

void gauge_watch_start(struct gauge_watch *watch, const struct target *target, u64 now)
{
    watch->hierarchy = cpu_hierarchy_find();
    watch->read_at = now;
    watch->own_time = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    if (!target->threads.count)
        return;
    watch->busy = watch->queued = target->threads.items[0].tid;
    watch->busy_is_new = target->kind == TARGET_COMMAND;
    find_quotas(watch, watch->queued, now);
}

void gauge_watch_see(struct gauge_watch *watch, const struct moment *sample)
{
    enum thread_state state = attr_state(&sample->sample.event->attr);
    if (state == STATE_RUNNABLE && sample->sample.period >= LONG_QUEUE) {
        watch->queued = sample->thread->tid;
    } else if (state == STATE_RUNNING) {
        watch->busy = sample->thread->tid;
        watch->busy_is_new = sample->thread->process->started;
    }
}

void gauge_watch_attend(struct gauge_watch *watch, u64 now)
{
    if (now - watch->read_at < READ_EVERY)
        return;
    watch->read_at = now;
    read_quotas(watch);
    if (watch->queued)
        find_quotas(watch, watch->queued, now);
    if (watch->busy)
        read_io(watch, watch->busy, watch->busy_is_new);
    watch->queued = 0;
}

void gauge_watch_store(struct gauge_watch *watch, struct buffer *chunk, u64 now)
{
    read_quotas(watch);
    watch->gauges.recorder_time = clock_read(CLOCK_PROCESS_CPUTIME_ID) - watch->own_time;
    watch->own_time += watch->gauges.recorder_time;
    put_gauges(chunk, &watch->gauges);
    vec_each (gauge, &watch->gauges.quotas) {
        gauge->since = now;
        gauge->throttled = 0;
    }
    watch->gauges.io.count = watch->io.count = 0;
}

void gauge_watch_deinit(struct gauge_watch *watch)
{
    free(watch->hierarchy.root);
    gauges_deinit(&watch->gauges);
    vec_free(&watch->throttled);
    vec_free(&watch->io);
}

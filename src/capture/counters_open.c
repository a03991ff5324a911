// Opens each event on every CPU and thread of a target.
#include "capture/counters.h"

#include "base/file.h"
#include "capture/attach.h"
#include "capture/negotiate.h"
#include "events/topdown.h"
#include "host/cgroups.h"
#include "host/cpus.h"
#include "host/permissions.h"
#include "host/refusal.h"
#include "perfdata/format.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    ATTACH_TRIES = 8,
    GUARD_FILES = 3,   // for each thread: a lifeline, and the guards of its probes
    SPARE_FILES = 768, // for the rest of the program, once the counters have theirs
    TRACKERS_MAX = 4096,
};

struct opener {
    struct counters *counters;
    struct map leader_fds; // of the group being opened, by CPU and thread
    struct map forbidden;  // the user's threads that we may not trace
    bool is_settled;       // the events have been opened before, so nothing is negotiated
};

static void opener_deinit(struct opener *opener)
{
    map_deinit(&opener->leader_fds);
    map_deinit(&opener->forbidden);
}

static size_t threads_opened(const struct counters *counters)
{
    return counters->options.whole_cpus ? 1 : MAX(counters->target->threads.count, 1);
}

// They double the first event's descriptors, which a target with many threads cannot spare.
static bool affords_trackers(const struct counters *counters)
{
    const struct target *target = counters->target;
    size_t count = target->cpus.count * threads_opened(counters);
    struct rlimit files;
    return counters->options.tracks_apart && count <= TRACKERS_MAX &&
           getrlimit(RLIMIT_NOFILE, &files) == 0 &&
           (counters->events->count + 1) * count + SPARE_FILES <= files.rlim_max;
}

bool counters_make_room(struct counters *counters, size_t extra)
{
    const struct target *target = counters->target;
    size_t each = target->cpus.count * threads_opened(counters) + 1; // one may hold a program
    size_t most = (counters->events->count + affords_trackers(counters)) * each +
                  (extra + GUARD_FILES) * threads_opened(counters);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || most + SPARE_FILES <= files.rlim_cur)
        return true;
    counters->file_limit = counters->file_limit ?: files.rlim_cur;
    rlim_t wanted = MAX(files.rlim_max, most + SPARE_FILES); // beyond the maximum needs privilege
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){wanted, wanted}) == 0)
        return true;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return false;
}

static struct error *assign_cgroups(struct event_list *events, const struct target *target)
{
    size_t count = target->cgroups.count;
    vec_each (event, events) {
        size_t index = count == 1 ? 0 : event->family;
        if (!event->cgroup && index < count && *target->cgroups.items[index].name)
            event->cgroup = xstrdup(target->cgroups.items[index].name);
    }
    if (count > events->families)
        return error_remedy(error_new("there are more cgroups than events"),
                            "-G takes one cgroup for all events, or one for each in turn.");
    return NULL;
}

static int cgroup_fd(const struct target *target, const struct event *event)
{
    vec_each (cgroup, &target->cgroups)
        if (event->cgroup && streq(cgroup->name, event->cgroup))
            return cgroup->fd;
    return -1;
}

static void choose_cpus(const struct counters *counters, const struct event *event, int_vec *cpus)
{
    const struct target *target = counters->target;
    const struct event *leader = &counters->events->items[event->leader];
    if (target->kind != TARGET_CPUS && !counters->options.per_cpu && !event->uncore) {
        vec_push(cpus, -1);
        return;
    }
    // A task may start or map a file on any CPU. Switches are wanted only from the chosen ones.
    if (event->always_on && event->attr.task && !event->attr.context_switch) {
        cpus_online(cpus);
        return;
    }
    vec_each (cpu, &target->cpus)
        if ((!event->cpus.count || int_vec_has(&event->cpus, *cpu)) &&
            (!leader->cpus.count || int_vec_has(&leader->cpus, *cpu)))
            vec_push(cpus, *cpu);
}

static void prepare_attr(const struct counters *counters, struct event *event, bool leads)
{
    const struct counter_options *options = &counters->options;
    struct perf_event_attr *attr = &event->attr;
    bool follows_tasks = counters->target->kind != TARGET_CPUS && !event->uncore;
    attr->disabled = leads;
    attr->enable_on_exec = leads && follows_tasks && counters->target->kind == TARGET_COMMAND &&
                           (event->always_on || !options->held);
    attr->inherit =
        event->terms.inherit ? event->terms.inherit == CHOICE_YES : !options->no_inherit;
    attr->pinned &= leads;
    attr->exclusive &= leads;
}

static struct error *refused(const struct counters *counters, const struct event *event,
                             const struct refusal *refusal)
{
    if (refusal->number == ENOENT && event->cgroup &&
        !perf_event_probe(event->attr.type, event->attr.config))
        return cgroup_lacks_controller(event->cgroup);
    return error_context(refusal_explain(refusal), "cannot open %s",
                         event->is_default && counters->options.sampling ? "an event"
                                                                         : event->name);
}

// Some of a user's own processes, such as ssh-agent, forbid tracing. -u goes on without them.
static bool is_out_of_reach(const struct target *target, int number)
{
    return number == EACCES && target->request.user && target->user == getuid() &&
           perf_event_probe(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY) == 0;
}

static struct error *adopt(struct counters *counters, struct counter counter)
{
    const struct event *event = &counters->events->items[counter.event];
    ioctl(counter.fd, PERF_EVENT_IOC_ID, &counter.id);
    vec_push(counters, counter);
    if (!event->filter || ioctl(counter.fd, PERF_EVENT_IOC_SET_FILTER, event->filter) == 0)
        return NULL;
    return event_filter_rejected(event);
}

static bool writes_only_tracking(const struct perf_event_attr *attr)
{
    bool is_dummy = attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;
    return (is_dummy || !attr->sample_period) && !attr->context_switch;
}

// Moves the tracking from an attr to that of a dummy, whose records end with the same fields.
static struct perf_event_attr take_tracking(struct perf_event_attr *attr)
{
    struct perf_event_attr tracker = {
        DUMMY_EVENT_ATTR,
        .sample_type = attr->sample_type & SAMPLE_ID_FIELDS,
        .disabled = 1,
        .inherit = attr->inherit,
        .enable_on_exec = attr->enable_on_exec,
        .sample_id_all = attr->sample_id_all,
        .use_clockid = attr->use_clockid,
        .clockid = attr->clockid,
    };
#define MOVE(bit) (tracker.bit = attr->bit, attr->bit = 0)
    MOVE(mmap), MOVE(mmap2), MOVE(mmap_data), MOVE(build_id), MOVE(comm), MOVE(comm_exec);
    MOVE(task), MOVE(ksymbol), MOVE(namespaces), MOVE(cgroup);
    return tracker;
}

// Replaces a counter that also samples with a pair, if the kernel will have them.
static void track_apart(const struct counters *counters, struct counter *counter,
                        struct placement at)
{
    struct perf_event_attr attr = counters->events->items[counter->event].attr;
    if (!attr.task || !counters->options.tracks_apart)
        return;
    if ((counter->only_tracks = writes_only_tracking(&attr)) || !affords_trackers(counters))
        return;
    struct perf_event_attr tracking = take_tracking(&attr);
    autoclose int tracker = perf_event_open(&tracking, at.pid, at.cpu, -1, at.flags);
    int fd = tracker < 0 ? -1 : perf_event_open(&attr, at.pid, at.cpu, at.group, at.flags);
    if (fd < 0)
        return;
    close(counter->fd);
    counter->fd = fd;
    ioctl(tracker, PERF_EVENT_IOC_ID, &counter->tracker_id);
    counter->tracker = tracker;
    tracker = -1;
}

// Opens one counter, unless its thread or CPU has gone in the meantime.
static struct error *open_counter(struct opener *opener, struct counter counter)
{
    struct counters *counters = opener->counters;
    struct event *event = &counters->events->items[counter.event];
    bool leads = event->leader == counter.event;
    bool first =
        !opener->is_settled && (!counters->count || vec_last(counters)->event != counter.event);
    u64 slot = pair_key(counter.cpu, counter.tid);
    int cgroup = cgroup_fd(counters->target, event);
    struct placement at = {
        .pid = cgroup < 0 ? counter.tid : cgroup,
        .cpu = counter.cpu,
        .group = leads ? -1 : (int)map_get(&opener->leader_fds, slot),
        .flags = cgroup < 0 ? 0 : PERF_FLAG_PID_CGROUP,
    };
    if (!leads && at.group < 0)
        return NULL;
    const struct perf_event_attr asked = event->attr;
    counter.fd =
        first ? event_negotiate(event, at, counters->options.sampling, counters->options.notes)
              : perf_event_open(&event->attr, at.pid, at.cpu, at.group, at.flags);
    if (counter.fd >= 0) {
        counters->user_only |= !asked.exclude_kernel && event->attr.exclude_kernel;
        track_apart(counters, &counter, at);
        if (leads)
            map_set(&opener->leader_fds, slot, counter.fd);
        return adopt(counters, counter);
    }
    int number = errno;
    if (is_out_of_reach(counters->target, number))
        map_set(&opener->forbidden, counter.tid, 0);
    else if (number != ESRCH && (number != ENODEV || first))
        return refused(counters, event,
                       &(struct refusal){number, &event->attr, counter.tid, !leads});
    event->attr = asked; // what this thread would not have, the next may
    return NULL;
}

static struct error *open_event(struct opener *opener, u32 index)
{
    struct counters *counters = opener->counters;
    const struct target *target = counters->target;
    struct event *event = &counters->events->items[index];
    if (event->leader == index)
        map_clear(&opener->leader_fds);
    else if (event->uncore != counters->events->items[event->leader].uncore)
        return error_remedy(error_new("%s cannot be in a group with %s", event->name,
                                      counters->events->items[event->leader].name),
                            "One counts for a whole package and the other does not.");
    prepare_attr(counters, event, event->leader == index);

    autovec int_vec cpus = {0};
    choose_cpus(counters, event, &cpus);
    vec_each (cpu, &cpus) {
        if (target->kind == TARGET_CPUS || event->uncore || counters->options.whole_cpus) {
            TRY(open_counter(opener, (struct counter){-1, index, *cpu, -1, -1, 0}));
            continue;
        }
        vec_each (thread, &target->threads)
            TRY(open_counter(opener,
                             (struct counter){-1, index, *cpu, thread->pid, thread->tid, 0}));
    }
    return NULL;
}

// Closes the counters of this event and all later ones.
static void close_from(struct counters *counters, u32 event)
{
    while (counters->count && vec_last(counters)->event >= event)
        counter_close(vec_pop(counters));
}

// Takes an event that has no counters out of its group. If it led, the next member takes over.
static void leave_group(struct event_list *events, u32 index)
{
    for (size_t i = index + 1; i < events->count && events->items[i].leader == index; i++)
        events->items[i].leader = index + 1;
}

static void break_up_group(struct counters *counters, u32 leader)
{
    struct event_list *events = counters->events;
    note_detail(counters->options.notes, "the group of %s does not fit, so it is broken up",
                events->items[leader].name);
    close_from(counters, leader);
    size_t size = event_group_size(events, leader), kept = topdown_inseparable(events, leader);
    for (size_t i = leader + (kept < size ? kept : 1); i < leader + size; i++)
        events->items[i].leader = i;
}

// When counting, the rest goes on without an event that the machine lacks. But a breakpoint or a
// group that cannot be had is the user's to correct.
static bool can_do_without(const struct counters *counters, u32 index, int number)
{
    const struct event *event = &counters->events->items[index];
    if (counters->options.sampling || event->attr.type == PERF_TYPE_BREAKPOINT)
        return false;
    if (number == EINVAL && event->leader != index)
        return perf_event_probe(event->attr.type, event->attr.config) != 0;
    return refusal_means_unsupported(number);
}

static struct error *open_events(struct counters *counters)
{
    scoped(opener_deinit) struct opener opener = {.counters = counters};
    struct event_list *events = counters->events;
    for (u32 index = 0; index < events->count;) {
        struct event *event = &events->items[index];
        struct error *error = event->tool || event->unsupported ? NULL : open_event(&opener, index);
        if (error && event->weak_group && event->leader != index) {
            error_free(error);
            index = event->leader;
            break_up_group(counters, index);
            continue;
        }
        if (error && !can_do_without(counters, index, error->number))
            return error;
        if (error) {
            note_detail(counters->options.notes, "%s", error->cause);
            if (event->is_default)
                error_free(error);
            else
                counters->absence = error_first(counters->absence, error);
            close_from(counters, index);
            event->unsupported = true;
        }
        if (event->tool || event->unsupported)
            leave_group(events, index);
        index++;
    }
    if (opener.forbidden.count)
        note_warning(counters->options.notes, "%zu threads may not be traced and are left out",
                     opener.forbidden.count);
    return NULL;
}

struct error *counters_open_like(struct counters *counters, const struct counter *models,
                                 size_t count, struct target_thread thread)
{
    scoped(opener_deinit) struct opener opener = {.counters = counters, .is_settled = true};
    uprobe_guard_thread(&counters->guard, counters->events, thread, counters->options.notes);
    for (size_t i = 0; i < count; i++) {
        u32 index = models[i].event;
        if (counters->events->items[index].leader == index)
            map_remove(&opener.leader_fds, pair_key(models[i].cpu, thread.tid));
        TRY(open_counter(&opener,
                         (struct counter){-1, index, models[i].cpu, thread.pid, thread.tid, 0}));
    }
    return NULL;
}

static void guard_uprobes(struct counters *counters)
{
    bool inherits = !counters->options.no_inherit;
    vec_each (event, counters->events)
        inherits |= event->terms.inherit == CHOICE_YES;
    uprobe_guard_close(&counters->guard);
    if (!inherits)
        return;
    uprobe_guard_init(&counters->guard, counters->events);
    vec_each (thread, &counters->target->threads)
        uprobe_guard_thread(&counters->guard, counters->events, *thread, counters->options.notes);
}

// Mostly no thread starts meanwhile, and one pass is all. Where exact attachment cannot be
// afforded, all that is left is to try for such a quiet moment.
static struct error *attach(struct counters *counters)
{
    for (int tries = 1;; tries++) {
        target_rescan(counters->target);
        counters_make_room(counters, 0);
        guard_uprobes(counters);
        TRY(open_events(counters));
        if (!attach_can_race(counters))
            return NULL;
        attach_await_forks(counters->target);
        size_t newcomers = target_rescan(counters->target);
        counters->target_forks |= newcomers > 0;
        bool is_done = !newcomers;
        TRY(is_done ? NULL : attach_exactly(counters, &is_done));
        if (!is_done && tries == ATTACH_TRIES)
            attach_give_up(counters, newcomers);
        if (is_done || tries == ATTACH_TRIES)
            return NULL;
        close_from(counters, 0);
    }
}

struct error *counters_open(struct counters *counters, struct event_list *events,
                            struct target *target, struct counter_options options)
{
    *counters = (struct counters){.events = events, .target = target, .options = options};
    TRY(assign_cgroups(events, target));
    TRY(attach(counters));
    if (!options.no_inherit)
        target_tie_lifelines(target);
    bool expected = false;
    vec_each (event, events)
        expected |= !event->tool && !event->unsupported;
    if (counters->count || !expected)
        return NULL;
    if (target->kind == TARGET_CPUS)
        return error_remedy(error_new("none of the events exists on the chosen CPUs"),
                            "Leave out -C, or see the PMU's cpus or cpumask file in sysfs.");
    return error_remedy(error_new("the target ended before it could be measured"),
                        "To measure something short, run it as the command.");
}

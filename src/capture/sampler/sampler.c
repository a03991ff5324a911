#include "capture/sampler/sampler.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parallel.h"
#include "capture/copier.h"
#include "capture/sampler/tickers.h"
#include "host/permissions.h"
#include "host/pid_namespace.h"
#include "host/tasks.h"

#include "sampler.bpf.h"
#include "sampler_old.bpf.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

enum {
    BYTES_A_SECOND = 600 * MIB, // on each CPU, which takes up to a seventh of its time
    ALLOWANCE_MIN = 8 * KIB,
    // The kernel times the interrupts of hardware counters. When they take long on average, it
    // lowers perf_event_max_sample_rate for the whole machine, and leaves it so. This is about 10
    // µs.
    HARDWARE_ALLOWANCE_MAX = 64 * KIB,
    LATE_MILLISECONDS = 50,
    BURST_RINGS = 6, // as many bytes as so many rings hold
};

// ---- Loading

static bool is_traced(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_TRACEPOINT;
}

static bool is_probe(const struct event *event)
{
    return is_traced(&event->attr) || (event->pmu && ends_with(event->pmu, "probe"));
}

// A tracepoint's program cannot drop a sample for one tracer alone, and a group's readings would be
// of all tasks. What BPF writes for waits is of the target's already.
bool sampler_can_filter(const struct event_list *events, const struct target *target)
{
    vec_each (event, events) {
        bool is_for_waits = attr_is_written_by_bpf(&event->attr) && event->always_on;
        if (!is_for_waits && (is_probe(event) || attr_is_written_by_bpf(&event->attr) ||
                              event->uncore || event->attr.type == PERF_TYPE_BREAKPOINT ||
                              event->sample_read || event->terms.inherit || event->cgroup))
            return false;
    }
    return sampler_can_recognise(target);
}

static struct error *open_program(struct bpf *bpf, bool is_old)
{
    return is_old ? bpf_open(bpf, sampler_old_bpf, sizeof sampler_old_bpf - 1)
                  : bpf_open(bpf, sampler_bpf, sizeof sampler_bpf - 1);
}

static void choose_program(struct sampler *sampler, const char *name, bool is_needed)
{
    bpf_program__set_autoload(bpf_program_named(&sampler->bpf, name), is_needed);
}

static void size_map(struct sampler *sampler, const char *name, u32 entries)
{
    bpf_map__set_max_entries(bpf_map_named(&sampler->bpf, name), entries);
}

struct error *sampler_open(struct sampler *sampler, const struct event_list *events,
                           const struct target *target, struct sampler_uses uses)
{
    sampler->is_old = bpf_kernel_is_old();
    TRY(open_program(&sampler->bpf, sampler->is_old));
    sampler->copies_stacks = uses.copies_stacks;
    sampler->filters = uses.filters;
    sampler->ticker = uses.ticker ? (u32)(uses.ticker - events->items) : NO_ID;
    sampler->call_exits = sampler->wakeups = NO_ID;
    bool traces = false, probes = false, samples = false, counts = false;
    vec_each (event, events) {
        if (!uses.copies_stacks || event->terms.call_graph == CALL_GRAPH_NO ||
            (uses.ticker && event->family == uses.ticker->family))
            continue;
        if (attr_is_written_by_bpf(&event->attr) && streq(event->name, "raw_syscalls:sys_exit")) {
            sampler->call_exits = event - events->items;
            continue;
        }
        if (attr_is_written_by_bpf(&event->attr) && event->always_on) {
            sampler->wakeups = event - events->items;
            continue;
        }
        traces |= is_traced(&event->attr);
        probes |= is_probe(event);
        samples |= !is_probe(event);
        counts |= !is_probe(event) && !event_interrupts(event);
    }
    bool calls = sampler->call_exits != NO_ID;
    bool follows = (probes || calls || uses.ticker || uses.filters) && target->kind != TARGET_CPUS;
    choose_program(sampler, "on_bare_sample", uses.filters);
    choose_program(sampler, "on_sample", samples);
    choose_program(sampler, "on_each_sample", counts);
    choose_program(sampler, "on_tracepoint", traces && !uses.chooses_calls);
    choose_program(sampler, "on_call_entry", traces && uses.chooses_calls);
    choose_program(sampler, "on_probe", probes);
    choose_program(sampler, "on_call_exit", calls);
    choose_program(sampler, "on_waker", sampler->wakeups != NO_ID);
    choose_program(sampler, "on_tick", uses.ticker);
    choose_program(sampler, "on_timer_end", false);  // see sampler_load_later()
    choose_program(sampler, "on_stack_sent", false); // see sampler_load_sequel()
    choose_program(sampler, "on_waker_sent", false); // likewise
    choose_program(sampler, "on_fork", follows);
    choose_program(sampler, "on_exec", follows);
    choose_program(sampler, "on_exit", follows);
    struct map_sizes sizes =
        capacity_maps(MAX(libbpf_num_possible_cpus(), 1), target->threads.count);
    sampler->tables.slot_count = uses.copies_stacks ? sizes.stack_slots : STACK_WAYS;
    sampler->tables.plan_count = sampler->is_old ? 0 : uses.copies_stacks ? sizes.plans : 1;
    size_map(sampler, "followed", follows ? sizes.followed : 1);
    size_map(sampler, "stack_sets", sampler->tables.slot_count / STACK_WAYS);
    if (sampler->tables.plan_count)
        size_map(sampler, "plans", sampler->tables.plan_count);
    int failure = -bpf_map__set_initial_value(bpf_map_named(&sampler->bpf, ".rodata"),
                                              &uses.ticks_have_stacks, sizeof(bool));
    return failure ? error_errno(failure, "cannot set up the BPF program") : NULL;
}

// NULL if it cannot be mapped.
static void *share_map(const struct sampler *sampler, const char *name, size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, sampler_map_fd(sampler, name), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

struct error *sampler_load(struct sampler *sampler, struct notes *notes)
{
    TRY(bpf_load(&sampler->bpf, notes));
    struct copier_tables *tables = &sampler->tables;
    if (!(tables->slots =
              share_map(sampler, "stack_sets", tables->slot_count * sizeof *tables->slots)) ||
        (tables->plan_count &&
         !(tables->plans =
               share_map(sampler, "plans", tables->plan_count * sizeof *tables->plans))) ||
        !(sampler->state = share_map(sampler, "state", sizeof *sampler->state)))
        return error_errno(errno, "cannot share memory with the BPF program");
    sampler->state->stack_sets = tables->slot_count / STACK_WAYS;
    // A probe of user code or of a call's exit can be interrupted, so that one copy starts in the
    // middle of another.
    sampler->state->may_recall =
        sampler_program_fd(sampler, "on_probe") < 0 && sampler->call_exits == NO_ID;
    return NULL;
}

// A second copy of the object, which uses the first one's maps.
static struct error *load_another(struct bpf *copy, const struct bpf *original, const char *name,
                                  struct notes *notes)
{
    TRY(open_program(copy, bpf_kernel_is_old()));
    struct bpf_program *program;
    bpf_object__for_each_program(program, copy->object)
        bpf_program__set_autoload(program, streq(bpf_program__name(program), name));
    struct bpf_map *map;
    bpf_object__for_each_map(map, copy->object)
    {
        struct bpf_map *first = bpf_map_named(original, bpf_map__name(map));
        size_t size = 0;
        const void *constants = bpf_map__initial_value(first, &size);
        int failure = -(constants ? bpf_map__set_initial_value(map, constants, size)
                                  : bpf_map__reuse_fd(map, bpf_map__fd(first)));
        if (failure)
            return error_errno(failure, "cannot share the maps of the BPF program");
    }
    return bpf_load(copy, notes);
}

static struct error *load_sequel(struct sampler *sampler, struct bpf *sequel, const char *name,
                                 const char *map, u32 index)
{
    TRY(load_another(sequel, &sampler->bpf, name, NULL));
    int fd = bpf_program__fd(bpf_program_named(sequel, name));
    return bpf_map_update_elem(sampler_map_fd(sampler, map), &index, &fd, BPF_ANY) == 0
               ? NULL
               : error_errno(errno, "cannot connect the BPF programs");
}

struct error *sampler_load_sequel(struct sampler *sampler)
{
    if (sampler->sequel.object)
        return NULL;
    TRY(load_sequel(sampler, &sampler->sequel, "on_stack_sent", "sequel", 0));
    return sampler->wakeups == NO_ID ? NULL
                                     : load_sequel(sampler, &sampler->waker_sequel, "on_waker_sent",
                                                   "waker_sequels", WAKER_SEQUEL_PYTHON);
}

static struct error *load_and_attach(struct late_program *late)
{
    TRY(load_another(&late->bpf, late->first, late->name, late->notes));
    return bpf_attach_raw(&late->bpf, late->name, late->tracepoint);
}

static void *load_unless_closed(void *argument)
{
    struct late_program *late = argument;
    if (poll(&(struct pollfd){late->closing, POLLIN}, 1, LATE_MILLISECONDS) != 0)
        return NULL;
    struct error *error = load_and_attach(late);
    if (error)
        note_detail(late->notes, "doing without %s: %s", late->name, error->cause);
    error_free(error);
    return NULL;
}

struct error *sampler_load_later(struct sampler *sampler, const char *name, const char *tracepoint,
                                 struct notes *notes)
{
    struct late_program *late = &sampler->late;
    *late = (struct late_program){name, tracepoint, &sampler->bpf, notes, eventfd(0, EFD_CLOEXEC)};
    int failure = late->closing < 0 ? errno : thread_start(&late->thread, load_unless_closed, late);
    if (!failure)
        return NULL;
    close_fd(&late->closing);
    late->name = NULL;
    return error_errno(failure, "cannot start a thread");
}

void sampler_close(struct sampler *sampler)
{
    struct late_program *late = &sampler->late;
    if (late->name) {
        eventfd_write(late->closing, 1);
        pthread_join(late->thread, NULL);
        close_fd(&late->closing);
        bpf_close(&late->bpf);
    }
    if (sampler->state)
        munmap(sampler->state, sizeof *sampler->state);
    const struct copier_tables *tables = &sampler->tables;
    if (tables->slots)
        munmap(tables->slots, tables->slot_count * sizeof *tables->slots);
    if (tables->plans)
        munmap(tables->plans, tables->plan_count * sizeof *tables->plans);
    bpf_close(&sampler->sequel);
    bpf_close(&sampler->waker_sequel);
    bpf_close(&sampler->bpf);
    *sampler = (struct sampler){0};
}

// ---- Following the target

static struct error *enter_threads(struct sampler *sampler, const struct target *target)
{
    u8 following = target->kind == TARGET_COMMAND ? FOLLOW_FROM_EXEC : FOLLOW_NOW;
    int map = sampler_map_fd(sampler, "followed");
    vec_each (thread, &target->threads)
        if (bpf_map_update_elem(map, &(u64){thread->tid}, &following, BPF_ANY) != 0)
            return error_errno(errno, "cannot tell BPF which tasks to follow");
    // One that had announced its exit before it was entered would keep its entry for ever.
    vec_each (thread, &target->threads)
        if (target->kind == TARGET_TASKS && !thread_is_alive(thread->tid))
            bpf_map_delete_elem(map, &(u64){thread->tid});
    return NULL;
}

static struct error *follow_target(struct sampler *sampler, const struct counters *counters)
{
    enum {
        SCANS_MAX = 8
    };
    struct sampler_state *state = sampler->state;
    if ((state->all_tasks = sampler_program_fd(sampler, "on_fork") < 0))
        return NULL;
    struct stat space;
    if (in_own_pid_namespace(&space)) {
        state->pid_device = major(space.st_dev) << 20 | minor(space.st_dev); // the kernel's form
        state->pid_inode = space.st_ino;
    }
    TRY(bpf_attach_raw(&sampler->bpf, "on_exit", "sched_process_exit"));
    TRY(bpf_attach_raw(&sampler->bpf, "on_exec", "sched_process_exec"));
    bool inherits = false;
    vec_each (event, counters->events)
        inherits |= event->attr.inherit;
    TRY(inherits ? bpf_attach_raw(&sampler->bpf, "on_fork", "sched_process_fork") : NULL);
    // A task that starts before its parent has been entered shows in the next scan.
    int scans = 0;
    do
        TRY(enter_threads(sampler, counters->target));
    while (inherits && ++scans < SCANS_MAX && target_rescan(counters->target));
    return NULL;
}

// ---- Copying stacks

static struct error *open_outlet(struct sampler *sampler, struct ring *ring, int clock)
{
    struct perf_event_attr attr = piece_event_attr(clock);
    int fd = perf_event_open(&attr, -1, ring->cpu, -1, 0);
    if (fd >= 0)
        vec_push(&sampler->bpf.fds, fd);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0 ||
        ioctl(fd, PERF_EVENT_IOC_ID, &ring->piece_id) != 0 ||
        bpf_map_update_elem(sampler_map_fd(sampler, "outlets"), &ring->cpu, &fd, BPF_ANY) != 0)
        return error_errno(errno, "cannot let BPF write to the buffer of CPU %d", ring->cpu);
    return NULL;
}

static bool set_program(const struct sampler *sampler, int event_fd, const char *name)
{
    int fd = sampler_program_fd(sampler, name);
    errno = EINVAL;
    return fd >= 0 && ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, fd) == 0;
}

// A sample can stand for skipped ones if it has a period of its own to say so.
static bool may_skip(const struct event *event)
{
    return event->attr.freq || event_interrupts(event);
}

// Only the kernel knows which kind of program a probe takes. All the counters of a tracepoint or
// probe share one list of programs, which may have ours already.
static bool attach_to(const struct sampler *sampler, int fd, const struct event *event)
{
    if (!is_probe(event))
        return set_program(sampler, fd, may_skip(event) ? "on_sample" : "on_each_sample");
    bool chooses_calls = sampler_program_fd(sampler, "on_call_entry") >= 0;
    return set_program(sampler, fd, chooses_calls ? "on_call_entry" : "on_tracepoint") ||
           errno == EEXIST || set_program(sampler, fd, "on_probe") || errno == EEXIST;
}

// Since Linux 6.10 a child's copy of a counter shares its program, and takes that off the
// tracepoint when the child ends. So the program is given to an idle twin of the counter, which
// none inherits.
static bool attach_to_twin(struct sampler *sampler, const struct counter *counter,
                           const struct event *event)
{
    struct perf_event_attr idle = {
        .type = event->attr.type, .size = sizeof idle, .config = event->attr.config, .disabled = 1};
    int twin = perf_event_open(&idle, counter->tid, counter->cpu, -1, 0);
    if (twin < 0)
        return false;
    vec_push(&sampler->bpf.fds, twin);
    return attach_to(sampler, twin, event);
}

static bool is_timed_by_kernel(const struct event *event)
{
    return event_interrupts(event) && !attr_is_clock(&event->attr);
}

// How many bytes of stack are copied for a sample of these configured events, on average.
static u32 allowance_of(const struct event_list *events)
{
    u64 rate = 0, most = UINT32_MAX / 2;
    vec_each (event, events) {
        const struct perf_event_attr *attr = &event->attr;
        if (!attr_needs_copier(attr) || is_probe(event) || !may_skip(event))
            continue;
        rate += attr->freq            ? attr->sample_freq
                : attr_is_clock(attr) ? SECOND / MAX(attr->sample_period, 1)
                                      : 0;
        if (is_timed_by_kernel(event))
            most = HARDWARE_ALLOWANCE_MAX;
    }
    return MIN(MAX(BYTES_A_SECOND / MAX(rate, 1), ALLOWANCE_MIN), most);
}

static struct error *copy_stacks(struct sampler *sampler, const struct counters *counters,
                                 struct rings *rings)
{
    const struct event_list *events = counters->events;
    sampler->state->copy_max = rings->size / 2 + rings->size / 16;
    sampler->state->allowance = allowance_of(events);
    sampler->state->burst = MIN(rings->size, 16 * MIB) * BURST_RINGS;
    vec_each (event, events)
        if (attr_needs_copier(&event->attr) && is_timed_by_kernel(event))
            sampler->state->burst = 0;
    vec_each (ring, &rings->list)
        if (int_vec_has(&counters->target->cpus, ring->cpu))
            TRY(open_outlet(sampler, ring, events->items[0].attr.clockid));
    const struct event *twinned = NULL;
    vec_each (counter, counters) {
        const struct event *event = &events->items[counter->event];
        if (!attr_needs_copier(&event->attr) || event == twinned ||
            counter->event == sampler->call_exits || counter->event == sampler->wakeups ||
            sampler_ticks(sampler, events, counter->event))
            continue;
        bool needs_twin = is_traced(&event->attr) && event->attr.inherit && counter->tid >= 0;
        if (needs_twin && attach_to_twin(sampler, counter, event))
            twinned = event;
        else if (needs_twin ? errno != ESRCH : !attach_to(sampler, counter->fd, event))
            return error_errno(errno, "cannot attach BPF to %s", event->name);
    }
    return sampler->call_exits != NO_ID &&
                   attr_needs_copier(&events->items[sampler->call_exits].attr)
               ? bpf_attach_raw(&sampler->bpf, "on_call_exit", "sys_exit")
               : NULL;
}

// The others have a program already, or write no samples.
static struct error *filter_bare_samples(struct sampler *sampler, const struct counters *counters)
{
    sampler->state->filters = true;
    vec_each (counter, counters) {
        const struct event *event = &counters->events->items[counter->event];
        const struct perf_event_attr *attr = &event->attr;
        if (!attr_needs_copier(attr) && !attr_is_written_by_bpf(attr) &&
            !sampler_ticks(sampler, counters->events, counter->event) &&
            !set_program(sampler, counter->fd, "on_bare_sample"))
            return error_errno(errno, "cannot attach BPF to %s", event->name);
    }
    return NULL;
}

struct error *sampler_attach(struct sampler *sampler, struct counters *counters,
                             struct rings *rings)
{
    TRY(follow_target(sampler, counters));
    TRY(sampler->filters ? filter_bare_samples(sampler, counters) : NULL);
    TRY(sampler->copies_stacks ? copy_stacks(sampler, counters, rings) : NULL);
    return sampler->ticker != NO_ID ? tickers_attach(sampler, counters, rings) : NULL;
}

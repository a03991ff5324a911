#include "capture/copier.h"

#include "host/permissions.h"
#include "host/pid_namespace.h"

#include "copier.bpf.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    BYTES_A_SECOND = 600 * MIB, // on each CPU, which takes up to a seventh of its time
    ALLOWANCE_LEAST = 64 * KIB,
    WASTE_TOLERATED = 32 * KIB,
    FOLLOWED_MOST = 32768,
    GAPS_REMEMBERED = 4096,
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

static struct bpf_program *program(const struct copier *copier, const char *name)
{
    return bpf_program_named(&copier->bpf, name);
}

static int map_fd(const struct copier *copier, const char *name)
{
    return bpf_map__fd(bpf_map_named(&copier->bpf, name));
}

struct error *copier_open(struct copier *copier, const struct event_list *events)
{
    TRY(bpf_open(&copier->bpf, copier_bpf, sizeof copier_bpf - 1));
    bool traces = false, probes = false;
    vec_each (event, events) {
        if (event->terms.call_graph == CALL_GRAPH_NO)
            continue;
        traces |= is_traced(&event->attr);
        probes |= is_probe(event);
    }
    bpf_program__set_autoload(program(copier, "on_tracepoint"), traces);
    bpf_program__set_autoload(program(copier, "on_probe"), probes);
    bpf_program__set_autoload(program(copier, "on_fork"), probes);
    bpf_map__set_max_entries(bpf_map_named(&copier->bpf, "followed"), probes ? FOLLOWED_MOST : 1);
    return NULL;
}

struct error *copier_load(struct copier *copier, struct notes *notes)
{
    TRY(bpf_load(&copier->bpf, notes));
    void *state = mmap(NULL, sizeof *copier->state, PROT_READ | PROT_WRITE, MAP_SHARED,
                       map_fd(copier, "state"), 0);
    if (state == MAP_FAILED)
        return error_errno(errno, "cannot share memory with the BPF program");
    copier->state = state;
    copier->state->may_recall = !bpf_program__autoload(program(copier, "on_probe"));
    return NULL;
}

void copier_close(struct copier *copier)
{
    if (copier->state)
        munmap(take(copier->state), sizeof *copier->state);
    bpf_close(&copier->bpf);
    map_deinit(&copier->bridged);
}

// ---- Attaching

static struct error *open_outlet(struct copier *copier, struct ring *ring, int clock)
{
    struct perf_event_attr attr = piece_event_attr(clock);
    int fd = perf_event_open(&attr, -1, ring->cpu, -1, 0);
    if (fd >= 0)
        vec_push(&copier->bpf.fds, fd);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0 ||
        ioctl(fd, PERF_EVENT_IOC_ID, &ring->piece_id) != 0 ||
        bpf_map_update_elem(map_fd(copier, "outlets"), &ring->cpu, &fd, BPF_ANY) != 0)
        return error_errno(errno, "cannot let BPF write to the buffer of CPU %d", ring->cpu);
    return NULL;
}

// A tracepoint's program runs for every task, so it has to be told which ones are ours.
static struct error *follow_target(struct copier *copier, const struct counters *counters)
{
    struct copier_state *state = copier->state;
    if ((state->all_tasks = counters->target->kind == TARGET_CPUS))
        return NULL;
    struct stat space;
    if (in_own_pid_namespace(&space)) {
        state->pid_device = major(space.st_dev) << 20 | minor(space.st_dev); // the kernel's form
        state->pid_inode = space.st_ino;
    }
    vec_each (thread, &counters->target->threads)
        if (bpf_map_update_elem(map_fd(copier, "followed"), &(u64){thread->tid}, &(u8){1}, 0) != 0)
            return error_errno(errno, "cannot tell BPF which tasks to follow");
    return bpf_attach_raw(&copier->bpf, "on_fork", "sched_process_fork");
}

static bool set_program(const struct copier *copier, const struct counter *counter,
                        const char *name)
{
    int fd = bpf_program__fd(program(copier, name));
    return fd >= 0 && ioctl(counter->fd, PERF_EVENT_IOC_SET_BPF, fd) == 0;
}

// Only the kernel knows which kind of program an event takes. All the counters of a tracepoint or
// probe share one list of programs, which may have ours already.
static bool attach_to(const struct copier *copier, const struct counter *counter)
{
    return set_program(copier, counter, "on_sample") ||
           set_program(copier, counter, "on_tracepoint") || errno == EEXIST ||
           set_program(copier, counter, "on_probe") || errno == EEXIST;
}

// Since Linux 6.10 a child's copy of a counter shares its program, and takes that off the
// tracepoint when the child ends. So the program is given to an idle twin of the counter, which
// none inherits.
static bool attach_to_twin(struct copier *copier, const struct counter *counter,
                           const struct perf_event_attr *attr)
{
    struct perf_event_attr idle = {
        .type = attr->type, .size = sizeof idle, .config = attr->config, .disabled = 1};
    struct counter twin = {.fd = perf_event_open(&idle, counter->tid, counter->cpu, -1, 0)};
    if (twin.fd < 0)
        return false;
    vec_push(&copier->bpf.fds, twin.fd);
    return attach_to(copier, &twin);
}

// A user who chose a period counts on every sample.
static u32 allowance_for(const struct event_list *events)
{
    u64 rate = 0;
    vec_each (event, events) {
        if (!attr_needs_copier(&event->attr) || is_probe(event))
            continue;
        if (!event->attr.freq)
            return UINT32_MAX;
        rate += event->attr.sample_freq;
    }
    return MAX(BYTES_A_SECOND / MAX(rate, 1), ALLOWANCE_LEAST);
}

struct error *copier_attach(struct copier *copier, const struct counters *counters,
                            struct rings *rings)
{
    const struct event_list *events = counters->events;
    copier->state->most = rings->size / 2 + rings->size / 16;
    copier->state->allowance = allowance_for(events);
    vec_each (ring, &rings->list)
        if (int_vec_has(&counters->target->cpus, ring->cpu))
            TRY(open_outlet(copier, ring, events->items[0].attr.clockid));
    if (bpf_program__autoload(program(copier, "on_fork")))
        TRY(follow_target(copier, counters));
    const struct event *twinned = NULL;
    vec_each (counter, counters) {
        const struct event *event = &events->items[counter->event];
        if (!attr_needs_copier(&event->attr) || event == twinned)
            continue;
        bool needs_twin = is_traced(&event->attr) && event->attr.inherit && counter->tid >= 0;
        if (needs_twin && attach_to_twin(copier, counter, &event->attr))
            twinned = event;
        else if (needs_twin ? errno != ESRCH : !attach_to(copier, counter))
            return error_errno(errno, "cannot attach BPF to %s", event->name);
    }
    return NULL;
}

// ---- Learning

void copier_learn(struct copier *copier, const struct stack_copy *copy, u64 root)
{
    struct stack_slot *slot = &copier->state->slots[copy->thread % COPIER_THREADS];
    if (slot->thread != copy->thread)
        return;
    if (!root) {
        slot->top = slot->reach = 0;
        slot->deepest = MAX(slot->deepest, copy->size);
        return;
    }
    u64 used = root - copy->start, top = root + COPIER_PAGE;
    if (root < copy->start || used > copy->size)
        return;
    slot->deepest = MAX(slot->deepest, used);
    bool has_moved = slot->reach || (slot->top && slot->top - root > WASTE_TOLERATED);
    if (has_moved) { // it runs on many stacks, so only their depth can be foreseen
        slot->reach = MIN(4 * (u64)slot->deepest + WASTE_TOLERATED, copier->state->most);
        slot->top = 0;
    } else if (slot->end > root + WASTE_TOLERATED) {
        slot->top = MAX(slot->top, top);
    }
}

void copier_bridge_gap(struct copier *copier, pid_t tid, u64 gap, u64 end)
{
    if (copier->bridged.count >= GAPS_REMEMBERED)
        map_clear(&copier->bridged);
    u32 fresh = copier->bridged.count;
    if (map_intern(&copier->bridged, pair_key(tid, gap / COPIER_PAGE), fresh) != fresh)
        return;
    char byte;
    for (struct iovec there = {(void *)gap, 1}; (u64)there.iov_base < end;
         there.iov_base += COPIER_PAGE)
        if (process_vm_readv(tid, &(struct iovec){&byte, 1}, 1, &there, 1, 0) != 1)
            break;
}
